"""Trains in batched simulators: what a step costs, mjlab's own count, a student, and a legged robot."""

import json
import os
import shutil
import subprocess
import sys
import timeit
from argparse import Namespace
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from statistics import mean, median
from unittest import mock

import numpy as np
from robot_tasks import Idle
from runs import (
    ROOT,
    chosen,
    command_for,
    evaluate,
    parser,
    pin,
    print_heading,
    print_row,
    reports_of,
    verdict,
    write_config,
)

EPISODES = 50
ROBOTS = 256  # EnvPool takes over 50 MB for each.
HERE = Path(__file__).parent
# What was measured, its target, and whether that is met.
Outcome = tuple[str, str, bool]


def trained(
    given: Namespace, name: str, settings: Mapping[str, object], *overrides: str, cores: int | None = 1
) -> Path:
    """It goes on from where it was stopped."""
    folder: Path = given.out / name
    config = write_config(folder.with_suffix(".toml"), {"env.python_path": [str(HERE)], **settings})
    with folder.with_suffix(".log").open("a") as log:
        command = [*command_for(given.bin, config, overrides, folder), "--resume"]
        subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=log, check=True, preexec_fn=lambda: pin(cores)
        )
    return folder


def batched_copies(given: Namespace) -> Outcome:
    settings = {"env.factory": "robot_tasks:Idle", "algorithm.name": "ppo", "algorithm.epochs": 1}
    settings |= {"model.hidden": [8], "stop.env_steps": 3_000_000, "report.every_env_steps": 250_000}
    env, times = Idle(), []
    for _ in range(7):
        shutil.rmtree(given.out / "batched_copies", ignore_errors=True)
        last = reports_of(trained(given, "batched_copies", settings, cores=None))
        seconds, steps = (last[-1][key] - last[1][key] for key in ("seconds_env", "env_steps"))
        times.append(seconds / steps * env.num_envs)
    added = median(times)
    copying = min(timeit.repeat(lambda: np.hstack([*env.shown.values()]), number=100)) / 100
    text = f"{1000 * added:.3f} ms a step ({1000 * min(times):.3f} to {1000 * max(times):.3f}); "
    text += f"copying its arrays takes {1000 * copying:.3f}"
    return text, "0.4 ms, or twice that", added <= max(4e-4, 2 * copying)


def mjlab_count(given: Namespace) -> Outcome:
    count = given.out / "mjlab.jsonl"
    shutil.rmtree(given.out / "mjlab", ignore_errors=True)
    count.unlink(missing_ok=True)
    arguments = {"task": "Mjlab-Velocity-Flat-Unitree-G1", "num_envs": 64, "count": str(count)}
    settings = {
        "env.factory": "robot_tasks:mjlab",
        **{f"env.args.{key}": one for key, one in arguments.items()},
    }
    settings |= {"algorithm.name": "ppo", "stop.env_steps": 16_000, "stop.window": 100_000}
    result = json.loads((trained(given, "mjlab", settings) / "result.json").read_text())
    lines = [json.loads(line) for line in count.read_text().splitlines()]
    # Training begins with the last reset of them all.
    own = [total for line in lines[len(lines) - lines[::-1].index("all") :] for total in line]
    text = (
        f"{result['updates']} updates, and {result['episodes']} episodes of {result['episode_return']:.5f}; "
        f"mjlab counted {len(own)} of {mean(own):.5f}; times made: {lines.count('made')}"
    )
    is_same = len(own) == result["episodes"] and abs(mean(own) - result["episode_return"]) < 1e-4
    return text, "the same", is_same and lines.count("made") == 1


def distillation(given: Namespace) -> Outcome:
    task = {"env.id": "envpool:CheetahRun-v1", "env.args.num_threads": 1}
    teacher = trained(given, "teacher", task | {"algorithm.name": "ppo", "stop.env_steps": 2_000_000})
    student = task | {
        "algorithm.name": "distill",
        "algorithm.teacher": str(teacher),
        "stop.env_steps": 500_000,
    }
    student["model.policy_inputs"] = ["position"]
    best, scores = evaluate(given.bin, teacher, EPISODES)["episode_return"], {}
    for name, settings in {"one frame": {}, "four frames": {"env.history.position": 4}}.items():
        runs = [
            trained(given, f"student, {name}, {seed}", student | settings, f"seed={seed}")
            for seed in (1, 2, 3)
        ]
        scores[name] = [evaluate(given.bin, run, EPISODES)["episode_return"] for run in runs]
    listed = (f"with {name} {', '.join(f'{one:.0f}' for one in own)}" for name, own in scores.items())
    return (
        f"teacher {best:.0f}; students {'; '.join(listed)}",
        "85%",
        max(map(median, scores.values())) >= 0.85 * best,
    )


def legged_robot(given: Namespace) -> Outcome:
    settings = {
        "env.id": "envpool:Go1JoystickFlatTerrain-v1",
        "env.args.num_threads": len(os.sched_getaffinity(0)),
        "workers.envs": ROBOTS,
    }
    settings |= {
        "env.wrappers": ["robot_tasks:Timed"],
        "algorithm.name": "ppo",
        "stop.env_steps": given.steps,
    }
    # rsl_rl's usual round, whatever the length of the run.
    settings |= {"algorithm.fragment_steps": 24, "algorithm.minibatch_size": 24 * ROBOTS // 4}
    # Only the simulator, whose time does not count, has more than one thread.
    with mock.patch.dict(os.environ, TROUPE_CORES="1"):
        run = trained(given, f"legged_robot_{given.steps}", settings, cores=None)
    reports = reports_of(run)
    # The first report has the making of the pool.
    outside = [
        (now["seconds"] - before["seconds"]) / steps - now["log/simulator_seconds"] / ROBOTS
        for before, now in pairwise(reports)
        if (steps := now["env_steps"] - before["env_steps"]) > 0 and now.get("log/simulator_seconds")
    ]
    score, seconds = evaluate(given.bin, run, EPISODES)["episode_return"], mean(outside) * given.steps
    if not (kept := run.with_suffix(".rsl_rl.json")).exists():
        command = [sys.executable, str(HERE / "rsl_peer.py"), str(run / "config.toml"), str(EPISODES)]
        with kept.with_suffix(".log").open("w") as log:
            kept.write_bytes(subprocess.check_output(command, stderr=log, preexec_fn=lambda: pin(1)))
    peer = json.loads(kept.read_text())
    theirs = peer["seconds"] - peer["simulator_seconds"]
    text = f"{score:.1f}, with {seconds:,.0f} s outside the simulator; "
    text += f"rsl_rl {peer['episode_return']:.1f}, with {theirs:,.0f} s"
    return text, "no lower, in a third of the time", score >= peer["episode_return"] and seconds <= theirs / 3


ROWS: dict[str, Callable[[Namespace], Outcome]] = {
    row.__name__: row for row in (batched_copies, mjlab_count, distillation, legged_robot)
}


def main() -> int:
    arguments = parser(__doc__, ROWS)
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/robots", help="where the runs are kept")
    arguments.add_argument("--steps", type=int, default=20_000_000, help="the legged robot's")
    given = arguments.parse_args()
    given.out = given.out.absolute()
    given.out.mkdir(parents=True, exist_ok=True)
    os.environ |= {"TROUPE_PYTHON": sys.executable, "WANDB_MODE": "disabled"}
    print_heading("Row", "Measured", "Target")
    status = 0
    for name in chosen(given.names, ROWS):
        text, target, met = ROWS[name](given)
        print_row(f"`{name}`", text, verdict(target, met))
        status |= not met
    return status


if __name__ == "__main__":
    sys.exit(main())
