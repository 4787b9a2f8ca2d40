"""An exported policy acts as `troupe act` does."""

import json
import os
import subprocess
import sys
import tomllib

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

NESTED = {"env__id": "", "env__factory": "odd_envs:Bandit", "env__python": sys.executable}
# Each has an example, changes to it, and the bounds and shape of an observation.
CASES = {
    "discrete": ("cartpole_ppo", {"model__shared": "true"}, (-1, 1, [4])),
    "dueling": ("cartpole_dqn", {"stop__updates": 1}, (-1, 1, [4])),
    "atoms": ("cartpole_rainbow", {}, (-1, 1, [4])),
    "atoms, not dueling": ("cartpole_dqn", {"model__atoms": 5, "algorithm__dueling": "false"}, (-1, 1, [4])),
    "normalised": ("pendulum_ppo", {"model__normalize_observations": "true"}, (-40, 40, [3])),
    "squashed": ("pendulum_sac", {"stop__updates": 500}, (-3, 3, [3])),
    "masked": ("tictactoe_ppo", {}, (0, 3, [9])),
    "nested": ("cartpole_ppo", NESTED | {"model__normalize_observations": "true"}, (0, 2, [7])),
    "convolutional": ("catch_ppo", {"stop__updates": 1000}, (0, 256, [2, 11, 11])),
    "recurrent": ("stateless_cartpole_ppo", {}, (-1, 1, [2])),
    "layer norm": ("catch_ppo", {"stop__updates": 1000, "model__layer_norm": "true"}, (0, 256, [2, 11, 11])),
    "several choices": (
        "cartpole_a2c",
        NESTED | {"env__factory": "odd_envs:Picture", "model__lstm": 8},
        (0, 256, [3, 8, 9]),
    ),
}
ROWS = 200


def server(troupe):
    """`./run arm` has one for aarch64."""
    arm = os.environ.get("TROUPE_ARM")
    return ["qemu-aarch64", f"{arm}/serve_policy"] if arm else [troupe.bin / "serve_policy"]


@pytest.mark.parametrize("case", CASES)
def test_exports_give_the_same_actions(troupe, tmp_path, case):
    example, settings, (low, high, shape) = CASES[case]
    if "env__factory" in settings:
        settings = settings | {"env__python_path": troupe.root / "tests/net/python"}
    troupe.train(example, tmp_path / "run", **{"stop__updates": 100, **settings})
    which = ["--policy", "learner"] if case == "masked" else []
    for name in ["onnx", "safetensors"]:
        troupe("export", tmp_path / "run", "--format", name, "-o", tmp_path / f"policy é.{name}", *which)
    onnx.checker.check_model(onnx.load(tmp_path / "policy é.onnx"), full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "policy é.onnx")
    inputs = {given.name: given for given in session.get_inputs()}

    rng = np.random.default_rng(1)
    observations = rng.uniform(low, high, [ROWS, *shape]) if low else rng.integers(low, high, [ROWS, *shape])
    if high == 256:
        observations *= rng.random(observations.shape) < 0.05
    if case == "nested":
        observations[:, 0] = rng.integers(-1, 2, ROWS)
    batch = {"obs": observations.astype(np.uint8 if high == 256 else np.float32)}
    if "mask" in inputs:
        batch["mask"] = rng.random([ROWS, inputs["mask"].shape[1]]) < 0.5
        batch["mask"][:, 1] |= ~batch["mask"].any(axis=1)
    if "state" in inputs:
        batch["state"] = rng.uniform(-1, 1, [ROWS, inputs["state"].shape[1]]).astype(np.float32)
    requests = [{name: rows[row].tolist() for name, rows in batch.items()} for row in range(ROWS)]
    replies = troupe.act(
        tmp_path / "run", *(request | ({"policy": which[1]} if which else {}) for request in requests)
    )
    expected = np.array([reply["action"] for reply in replies])
    assert len(np.unique(expected, axis=0)) > 1

    actions, *state = session.run(None, batch)
    np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-5, strict=False)
    assert actions.shape == expected.shape
    assert bool(state) == (case in ["recurrent", "several choices"])
    if state:
        np.testing.assert_allclose(state[0], [reply["state"] for reply in replies], rtol=0, atol=1e-5)

    if state:
        # The example program carries its own state from line to line, as in one episode.
        batch["state"][0] = 0
        for row in range(ROWS):
            action, carried = session.run(None, {name: rows[row : row + 1] for name, rows in batch.items()})
            expected[row], batch["state"][(row + 1) % ROWS] = action[0], carried[0]
        del batch["state"]
    lines = "".join(
        " ".join(map(repr, np.hstack([np.ravel(rows[row]) for rows in batch.values()]).tolist())) + "\n"
        for row in range(ROWS)
    )
    served = subprocess.run(
        [*server(troupe), tmp_path / "policy é.safetensors"], input=lines, capture_output=True, text=True
    )
    np.testing.assert_allclose(np.loadtxt(served.stdout.splitlines()), expected.squeeze(), rtol=0, atol=1e-5)


def test_the_safetensors_file_describes_itself_and_nothing_is_replaced(troupe, trained, tmp_path):
    run, file = trained("pendulum_sac"), tmp_path / "new folder/policy.safetensors"
    troupe("export", run, "-o", file)
    with safe_open(file, "numpy") as opened:
        description = json.loads(opened.metadata()["policy"])
        assert set(opened.keys()) == {
            f"{network}.{layer}.{part}"
            for network in ["policy", "q1", "q2"]
            for layer in range(3)
            for part in ["weight", "bias"]
        } | {"filter/count", "filter/mean", "filter/squares", "filter/epsilon"}
    assert (description["squashed"], description["action"]) == (
        True,
        {"kind": "box", "low": -2, "high": 2, "size": 1},
    )
    assert "add --force" in troupe("export", run, "-o", file, status=2).stderr
    assert "give --format" in troupe("export", run, "-o", tmp_path / "policy.bin", status=2).stderr
    assert (
        '"learner", "opponent"'
        in troupe("export", trained("tictactoe_ppo"), "-o", tmp_path / "x.onnx", status=2).stderr
    )


@pytest.mark.parametrize("name", ["cartpole_dqn", "pendulum_sac", "pendulum_ppo"])
def test_an_export_says_where_it_is_from_and_starts_a_run(troupe, tmp_path, name):
    result = troupe.train(name, tmp_path / "run", stop__updates=30, model__hidden="[7]")
    for ending in ["safetensors", "onnx"]:
        troupe("export", tmp_path / "run", "-o", tmp_path / f"policy.{ending}")
    with safe_open(tmp_path / "policy.safetensors", "numpy") as file:
        notes = file.metadata()
    assert (notes["run"], int(notes["updates"])) == (str(tmp_path / "run"), result["updates"])
    in_onnx = onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_modelmeta().custom_metadata_map
    assert in_onnx["env_steps"] == notes["env_steps"] == str(result["env_steps"])

    saved = tomllib.loads((tmp_path / "run/config.toml").read_text())
    config = tmp_path / "next.toml"
    config.write_text(
        f'env.id = "{saved["env"]["id"]}"\nalgorithm.name = "{saved["algorithm"]["name"]}"\nseed = 9'
    )
    still = {
        "algorithm__learning_rate": 0,
        "stop__updates": 1,
        "model__from": tmp_path / "policy.safetensors",
    }
    troupe("train", config, "--out", tmp_path / "next", **still)
    troupe("export", tmp_path / "next", "-o", tmp_path / "next.safetensors")
    now, then = (load_file(tmp_path / f"{one}.safetensors") for one in ["next", "policy"])
    fresh = ("filter/", "critic.", "q1.", "q2.")
    assert all((now[key] == then[key]).all() for key in then if not key.startswith(fresh))
    assert now["filter/count"] > then["filter/count"]
    assert (
        "its networks are not this run's"
        in troupe("check", config, **still, model__hidden="[8]", status=2).stderr
    )
