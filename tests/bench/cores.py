"""Times whole runs on one core and on two, and updates on one thread, on two, and as projected to many."""

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from networks import NETWORKS, network_settings
from runs import Run, print_heading, print_row, train, verdict, write_config

HERE = Path(__file__).parent
PROJECTED_THREADS = 16
ATARI = {"env.atari": True, "env.args.frameskip": 1, "env.frame_stack": 4}
# The start of a run of the usual length, on the defaults that go with that length.
RUNS: dict[str, tuple[str, str, int, int, Mapping[str, object]]] = {
    "PPO on Ant": ("ppo", "Ant-v4", 1_000_000, 4800, {}),
    "TQC on Swimmer": ("tqc", "Swimmer-v4", 100_000, 5000, {}),
    "PPO on Pong": ("ppo", "ALE/Pong-v5", 1_000_000, 96, ATARI),
}


def in_turn(programs: Path, config: Path, settings: Sequence[str], repeats: int) -> list[tuple[Run, Run]]:
    """On one core and on two, which must learn the same."""
    pairs = [
        (train(programs, config, settings, 1), train(programs, config, settings, 2)) for _ in range(repeats)
    ]
    if len({run.result["weights_hash"] for pair in pairs for run in pair}) > 1:
        raise SystemExit(f"{config} gave other weights on two cores than on one")
    return pairs


def print_runs(programs: Path, folder: Path, repeats: int) -> None:
    print_heading("On the defaults", "One core", "Two", "Times as fast", "Target")
    for name, (algorithm, env, steps, updates, more) in RUNS.items():
        settings = {
            "algorithm.name": algorithm,
            "env.id": f"gymnasium:{env}",
            "stop.env_steps": steps,
            **more,
        }
        config = write_config(folder / "run.toml", settings)
        pairs = in_turn(programs, config, [f"stop.updates={updates}"], repeats)
        one, two = (median(pair[i].total("seconds") for pair in pairs) for i in (0, 1))
        print_row(name, f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}", verdict("1.7", one / two >= 1.7))
    for name in ("cartpole_ppo", "cartpole_dqn", "pendulum_sac"):
        pairs = in_turn(programs, HERE.parent.parent / "examples" / f"{name}.toml", [], 3 * repeats)
        one, two = (median(pair[i].total("seconds") for pair in pairs) for i in (0, 1))
        print_row(f"`{name}`", f"{one:.2f} s", f"{two:.2f} s", f"{one / two:.2f}", verdict("1", one >= two))


def print_threads(programs: Path, python: Path, folder: Path, repeats: int) -> None:
    print_heading(
        "An update of", "One thread", "Two are as fast", "Target", "Serial", "On 16, projected", "Target"
    )
    configs = {
        name: (write_config(folder / f"{name}.toml", network_settings(python, name)), network.updates)
        for name, network in NETWORKS.items()
    }
    for name, (config, updates) in (
        configs | {"sac_halfcheetah": (HERE / "sac_halfcheetah.toml", 1000)}
    ).items():
        pairs = in_turn(programs, config, [f"stop.updates={updates}"], repeats)
        one, two = (median(pair[i].update_seconds for pair in pairs) for i in (0, 1))
        command = [programs / "project_threads", config, updates, PROJECTED_THREADS]
        projection = json.loads(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))
        many, target = projection["times_as_fast"], 6 if name in ("residual", "sac_halfcheetah") else 12
        print_row(
            f"`{name}`",
            f"{one * 1e3:.3g} ms",
            f"{one / two:.2f}",
            verdict("1.85", one / two >= 1.85),
            f"{projection['serial']:.1%}",
            f"{many:.1f}",
            verdict(str(target), many >= target),
        )


def print_cores(programs: Path, python: Path, names: Sequence[str], repeats: int) -> None:
    """`python` has PyTorch."""
    with tempfile.TemporaryDirectory() as folder:
        if "cores" in names:
            print()
            print_runs(programs, Path(folder), repeats)
        if "threads" in names:
            print()
            print_threads(programs, python, Path(folder), repeats)
