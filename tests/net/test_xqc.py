"""XQC beside a PyTorch version of it."""

import os
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

ROWS = 100


def test_an_update_is_that_of_the_published_recipe(troupe, make_config, train, tmp_path):
    config = make_config(
        "xqc",
        env__id='"gymnasium:Reacher-v5"',
        env__trial="false",
        model__hidden=[48, 32],
        model__normalize_observations="false",
        algorithm__batch_size=ROWS,
        algorithm__warmup_steps=200,
        algorithm__learning_rate=0.01,
        algorithm__adam_epsilon=1e-4,
        algorithm__initial_temperature=0.2,
        algorithm__narrowing_updates=0,
        stop__updates=20,
    )
    train(config)
    (checkpoint,) = tmp_path.glob("run/checkpoints/*")
    saved = load_file(checkpoint / "weights.safetensors")
    weights = {name.removeprefix("agent/model/"): x for name, x in saved.items() if "/model/" in name}
    rng = np.random.default_rng(1)
    given = {
        **{f"weights/{name}": x for name, x in weights.items()},
        **{f"targets/{name}": x + 0.05 * rng.normal(size=x.shape) for name, x in weights.items()},
        "batch/obs": rng.normal(size=(ROWS, 10)),
        "batch/next_obs": rng.normal(0.5, 2, size=(ROWS, 10)),
        "batch/action": rng.uniform(-1, 1, (ROWS, 2)),
        "batch/reward": 2 * rng.normal(size=ROWS),
        "batch/discount": 0.99 * (rng.random(ROWS) > 0.2),
    }
    given = {name: x.astype(np.float32) for name, x in given.items()}
    save_file(given, "given")
    subprocess.run([troupe.bin / "one_gradient", config, "given", "ours"], check=True)
    ours = load_file("ours")
    np.savez("given.npz", **given, noise=ours["noise"])
    reference = Path(__file__).parent / "python/xqc_reference.py"
    subprocess.run(
        [os.environ.get("PYTORCH_PYTHON", "python3"), reference, "given.npz", "theirs.npz"], check=True
    )
    theirs = np.load("theirs.npz")

    assert {f"stepped/{name}" for name in weights} <= theirs.keys()
    for name, expected in theirs.items():
        # Adam magnifies the rounding of a gradient that is truly 0, as that of a bias before batch norm is.
        least = 0.1 if name.startswith("stepped/") else 0.01
        assert np.abs(ours[name] - expected).max() < 1e-4 * max(np.abs(expected).max(), least), name
