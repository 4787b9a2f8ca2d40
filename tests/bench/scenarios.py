"""Trains each example on seeds 1 to 5. At least 4 must reach the target within the budget."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from runs import ROOT, Run, chosen, parser, print_heading, print_row, train

SEEDS = range(1, 6)
MUST_PASS = 4


@dataclass
class Scenario:
    target: float
    budget: int
    score: str = "episode_return"
    unit: str = "env_steps"
    must_beat: str | None = None
    command: str = "train"


@dataclass
class Attempt:
    run: Run
    met: bool
    score: float
    used: int
    rival_score: float | None


SCENARIOS = {
    "cartpole_ppo": Scenario(450, 200_000),
    "pendulum_ppo": Scenario(-200, 400_000),
    "cartpole_dqn": Scenario(450, 200_000),
    "cartpole_a2c": Scenario(450, 500_000),
    "cartpole_a3c": Scenario(450, 1_000_000),
    "cartpole_impala": Scenario(450, 1_000_000),
    "cartpole_appo": Scenario(450, 1_000_000),
    "cartpole_apex": Scenario(400, 500_000),
    "pendulum_sac": Scenario(-200, 20_000),
    "multi_cartpole_ppo": Scenario(900, 400_000),
    "multi_cartpole_dqn": Scenario(600, 300_000),
    "multi_pendulum_sac": Scenario(-450, 30_000),
    "stateless_cartpole_ppo": Scenario(350, 1_000_000),
    "pendulum_cql": Scenario(-300, 30_000, "evaluation_return", "updates", must_beat="pendulum_bc"),
    "cartpole_bc": Scenario(450, 5_000, "evaluation_return", "updates"),
    "cluster_impala": Scenario(450, 1_000_000, command="cluster"),
    "cluster_central_impala": Scenario(0.9, 500_000, command="cluster"),
    "gymnasium_cartpole_ppo": Scenario(450, 200_000),
    "catch_ppo": Scenario(0.9, 200_000),
    "catch_impala": Scenario(0.9, 500_000),
    "tictactoe_ppo": Scenario(0.8, 307_200, "learner/episode_return"),
}


def attempt(programs: Path, name: str, settings: Sequence[str], out: Path | None = None) -> Attempt:
    """A rival with the same teacher and seed learns from the same data."""
    scenario = SCENARIOS[name]
    run = train(programs, ROOT / f"examples/{name}.toml", settings, out=out, verb=scenario.command)
    score, used = run.result[scenario.score], run.result[scenario.unit]
    met = score >= scenario.target and used <= scenario.budget
    rival_score = None
    if scenario.must_beat:
        rival_score = train(programs, ROOT / f"examples/{scenario.must_beat}.toml", settings).result[
            scenario.score
        ]
        met = met and score > rival_score
    return Attempt(run, met, score, used, rival_score)


def describe(scenario: Scenario, one: Attempt) -> str:
    """Where the return stops the run, the steps that it took; elsewhere, the score."""
    if scenario.score == "episode_return":
        return f"{one.used / 1000:.0f}k" if one.met else "missed"
    return f"{one.score:.3g}" + ("" if one.rival_score is None else f" ({one.rival_score:.0f})")


def main() -> int:
    given = parser(__doc__, SCENARIOS).parse_args()
    print_heading("Scenario", "Target", "Budget", "Passed", "Steps or score, by seed", "Median time")
    status = 0
    for name in chosen(given.names, SCENARIOS):
        scenario = SCENARIOS[name]
        attempts = [attempt(given.bin, name, [f"seed={seed}"]) for seed in SEEDS]
        passed = sum(one.met for one in attempts)
        print_row(
            f"`{name}`",
            f"{scenario.target:g}",
            f"{scenario.budget // 1000}k {scenario.unit.removeprefix('env_')}",
            f"{passed} of {len(attempts)}",
            ", ".join(describe(scenario, one) for one in attempts),
            f"{median(one.run.result['seconds'] for one in attempts):.1f} s",
        )
        status |= passed < MUST_PASS
    return status


if __name__ == "__main__":
    sys.exit(main())
