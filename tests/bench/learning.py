"""Trains on the defaults alone, and scores each run's last policy. It goes on from where it was stopped."""

import hashlib
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from runs import ROOT, chosen, command_for, evaluate, parser, print_heading, print_row, verdict

EPISODES = 50


@dataclass
class Target:
    text: str
    met: Callable[[Sequence[float]], bool]


def in_the_median(least: float) -> Target:
    return Target(f"{least:,g}", lambda scores: median(scores) >= least)


def on_most(least: float, runs: int, lowest: float | None = None) -> Target:
    return Target(
        f"{least:g} on {runs}" + ("" if lowest is None else f", none below {lowest:g}"),
        lambda scores: (
            sum(score >= least for score in scores) >= runs and (lowest is None or min(scores) >= lowest)
        ),
    )


@dataclass
class Row:
    algorithm: str
    env: str
    steps: int
    target: Target
    published: str = ""
    seeds: int = 3
    env_settings: Mapping[str, object] = field(default_factory=dict)
    """What makes the task the standard one."""
    example: str | None = None
    """A tuned config, in place of the defaults."""

    def config(self, folder: Path) -> Path:
        if self.example:
            return ROOT / f"examples/{self.example}.toml"
        settings = {"env.id": self.env, "algorithm.name": self.algorithm, "stop.env_steps": self.steps}
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in {**settings, **self.env_settings}.items()]
        file = folder / "short.toml"
        file.write_text("".join(lines))
        return file


ATARI = {
    "env.atari.episodic_life": True,
    "env.atari.fire_reset": True,
    "env.frame_stack": 4,
    "env.clip_rewards": 1,
}
MINATAR, NOT_STICKY = "gymnasium:MinAtar/Breakout-v1", {"env.args.sticky_action_prob": 0}
K, M = 1000, 1_000_000
SOLVED_CARTPOLE, SOLVED_PENDULUM = in_the_median(475), in_the_median(-200)

ROWS = {
    "ppo_halfcheetah": Row("ppo", "gymnasium:HalfCheetah-v4", M, in_the_median(2000), "1,443"),
    "ppo_halfcheetah_tuned": Row(
        "ppo", "gymnasium:HalfCheetah-v4", M, in_the_median(5000), "5,819", example="halfcheetah_ppo"
    ),
    "ppo_hopper": Row("ppo", "gymnasium:Hopper-v4", M, in_the_median(2400), "2,383"),
    "ppo_walker": Row("ppo", "gymnasium:Walker2d-v4", M, in_the_median(3000), "2,288"),
    "ppo_lunar": Row("ppo", "gymnasium:LunarLander-v3", M, in_the_median(240), "242"),
    "ppo_mountain_car": Row("ppo", "MountainCar-v0", M, in_the_median(-120), "-110"),
    **{
        f"{name}_cartpole": Row(name, "CartPole-v1", 5 * M, on_most(475, 19, 300), "500", seeds=20)
        for name in ("impala", "appo", "a2c", "a3c")
    },
    "dqn_cartpole": Row("dqn", "CartPole-v1", 200 * K, on_most(475, 9), "500", seeds=10),
    "apex_cartpole": Row("apex", "CartPole-v1", 500 * K, on_most(475, 9), "500", seeds=10),
    "dqn_mountain_car": Row("dqn", "MountainCar-v0", 300 * K, in_the_median(-120), "-101"),
    "dqn_lunar": Row("dqn", "gymnasium:LunarLander-v3", 500 * K, in_the_median(200)),
    "sac_mountain_car": Row("sac", "MountainCarContinuous-v0", 100 * K, in_the_median(90)),
    "td3_pendulum": Row("td3", "Pendulum-v1", 30 * K, SOLVED_PENDULUM),
    "tqc_pendulum": Row("tqc", "Pendulum-v1", 20 * K, SOLVED_PENDULUM),
    **{
        f"{name}_{task}": Row(name, env, steps, target)
        for name, steps in [("sac", 200 * K), ("rainbow", 200 * K), ("pqn", M)]
        for task, env, target in [
            ("cartpole", "CartPole-v1", SOLVED_CARTPOLE),
            ("acrobot", "Acrobot-v1", in_the_median(-90)),
        ]
    },
    "rainbow_lunar": Row("rainbow", "gymnasium:LunarLander-v3", 300 * K, in_the_median(200)),
    # Ten times the steps that solving takes. The rows above do that for the other algorithms.
    "ppo_long": Row("ppo", "CartPole-v1", 2 * M, SOLVED_CARTPOLE),
    "dqn_long": Row("dqn", "CartPole-v1", M, SOLVED_CARTPOLE),
    "apex_long": Row("apex", "CartPole-v1", 2 * M, SOLVED_CARTPOLE),
    "sac_long": Row("sac", "Pendulum-v1", 100 * K, SOLVED_PENDULUM),
    "td3_long": Row("td3", "Pendulum-v1", 100 * K, SOLVED_PENDULUM),
    "tqc_long": Row("tqc", "Pendulum-v1", 100 * K, SOLVED_PENDULUM),
    "rainbow_long": Row("rainbow", "CartPole-v1", 500 * K, SOLVED_CARTPOLE),
    "pqn_long": Row("pqn", "CartPole-v1", 5 * M, SOLVED_CARTPOLE),
    "td3_halfcheetah": Row("td3", "gymnasium:HalfCheetah-v4", 200 * K, in_the_median(5000), seeds=1),
    "tqc_halfcheetah": Row("tqc", "gymnasium:HalfCheetah-v4", 150 * K, in_the_median(6000), seeds=1),
    "sac_halfcheetah": Row("sac", "gymnasium:HalfCheetah-v4", 150 * K, in_the_median(6000), "9,635 at 1M", 1),
    "ppo_minatar": Row("ppo", MINATAR, 10 * M, in_the_median(28), "28", 1, NOT_STICKY),
    "pqn_minatar": Row("pqn", MINATAR, 10 * M, in_the_median(28), "", 1, NOT_STICKY),
    "ppo_breakout": Row("ppo", "gymnasium:BreakoutNoFrameskip-v4", M, in_the_median(15), "", 1, ATARI),
}


@dataclass
class Outcome:
    score: float
    warnings: list[str]


def run(programs: Path, row: Row, seed: int, config: Path, folder: Path) -> Outcome:
    kept, log = folder / "score.json", folder.with_suffix(".log")
    if not kept.exists():
        with log.open("a") as output:
            command = [*command_for(programs, config, [f"seed={seed}"], folder), "--resume"]
            if subprocess.run(command, stdout=subprocess.DEVNULL, stderr=output, check=False).returncode != 0:
                sys.exit(f"{row.algorithm} on {row.env} failed; see {log}")
        partial = kept.with_suffix(".partial")
        partial.write_text(json.dumps(evaluate(programs, folder, EPISODES)))
        partial.replace(kept)
    warnings = [line for line in log.read_text().splitlines() if line.startswith("warning: ")]
    return Outcome(json.loads(kept.read_text())["episode_return"], warnings)


def folder_for(programs: Path, row: Row, parent: Path) -> Path:
    """It is named after the resolved config, so that other defaults start other runs."""
    parent.mkdir(parents=True, exist_ok=True)
    checked = subprocess.check_output([programs / "troupe", "check", row.config(parent)], text=True)
    settings = [line for line in checked.splitlines() if not line.startswith("#")]
    folder = parent / hashlib.sha256("\n".join(settings).encode()).hexdigest()[:8]
    folder.mkdir(exist_ok=True)
    return folder


def main() -> int:
    arguments = parser(__doc__, ROWS)
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/learning", help="where the runs are kept")
    arguments.add_argument("--jobs", type=int, default=1, help="runs at a time")
    given = arguments.parse_args()
    status = 0
    with ThreadPoolExecutor(given.jobs) as pool:
        started = {}
        for name in chosen(given.names, ROWS):
            row = ROWS[name]
            folder = folder_for(given.bin, row, given.out / name)
            config = row.config(folder)
            started[name] = [
                pool.submit(run, given.bin, row, seed, config, folder / str(seed))
                for seed in range(1, row.seeds + 1)
            ]
        print_heading("Row", "Task", "Steps", "Median", "By seed", "Published", "Target")
        for name, futures in started.items():
            row, outcomes = ROWS[name], [future.result() for future in futures]
            scores = [outcome.score for outcome in outcomes]
            print_row(
                f"`{name}`",
                row.env.removeprefix("gymnasium:"),
                f"{row.steps // M}M" if row.steps >= M else f"{row.steps // K}k",
                f"{median(scores):,.0f}",
                "; ".join(f"{score:,.0f}" for score in scores),
                row.published,
                verdict(row.target.text, row.target.met(scores)),
            )
            for seed, outcome in enumerate(outcomes, 1):
                for warning in outcome.warnings:
                    print(f"{name}, seed {seed}: {warning}", file=sys.stderr)
            status |= not row.target.met(scores)
    return status


if __name__ == "__main__":
    sys.exit(main())
