"""Trains each example for its whole budget on seeds 1 to 5. Four last policies must reach the target."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from runs import ROOT, Run, chosen, evaluate, parser, print_heading, print_row, train

SEEDS = range(1, 6)
MUST_PASS = 4
EPISODES = 100


@dataclass
class Scenario:
    target: float
    budget: int
    brief: int
    """The budget that the tests give it; with none, they only see that it runs."""
    unit: str = "env_steps"
    must_beat: str | None = None
    margin: float = 0
    """By how much it must beat that."""
    command: str = "train"
    policy: str | None = None
    """The one that is scored, while all explore: its opponent is a random player only then."""


@dataclass
class Attempt:
    run: Run
    met: bool
    score: float
    rival_score: float | None


SCENARIOS = {
    "cartpole_ppo": Scenario(450, 200_000, 150_000),
    "pendulum_ppo": Scenario(-200, 400_000, 200_000),
    "cartpole_dqn": Scenario(450, 200_000, 80_000),
    "cartpole_a2c": Scenario(450, 500_000, 500_000),
    "cartpole_a3c": Scenario(450, 1_000_000, 1_000_000),
    "cartpole_impala": Scenario(450, 1_000_000, 1_000_000),
    "cartpole_appo": Scenario(450, 1_000_000, 500_000),
    "cartpole_apex": Scenario(400, 500_000, 200_000),
    "pendulum_sac": Scenario(-200, 20_000, 10_000),
    "pendulum_td3": Scenario(-200, 30_000, 15_000),
    "pendulum_tqc": Scenario(-200, 20_000, 10_000),
    "pendulum_xqc": Scenario(-200, 8_000, 6_000),
    "cartpole_sac": Scenario(450, 100_000, 60_000),
    "cartpole_rainbow": Scenario(450, 100_000, 60_000),
    "cartpole_pqn": Scenario(450, 1_000_000, 500_000),
    "multi_cartpole_ppo": Scenario(900, 400_000, 200_000),
    "multi_cartpole_dqn": Scenario(600, 300_000, 40_000),
    "multi_pendulum_sac": Scenario(-450, 30_000, 8_000),
    "stateless_cartpole_ppo": Scenario(350, 1_000_000, 200_000),
    "stateless_cartpole_dqn": Scenario(350, 300_000, 0),
    "bit_flip_dqn": Scenario(-6, 100_000, 60_000),
    "couriers_mappo": Scenario(10, 300_000, 300_000),
    "mixed_cartpole_ppo": Scenario(900, 300_000, 200_000),
    "pendulum_cql": Scenario(-300, 10_000, 10_000, "updates", must_beat="pendulum_bc"),
    "pendulum_iql": Scenario(-200, 30_000, 30_000, "updates"),
    "pendulum_marwil": Scenario(-300, 10_000, 10_000, "updates", must_beat="pendulum_bc", margin=200),
    "cartpole_cql": Scenario(450, 10_000, 5_000, "updates"),
    "cartpole_iql": Scenario(450, 10_000, 5_000, "updates"),
    "cartpole_bc": Scenario(450, 5_000, 5_000, "updates"),
    "cluster_impala": Scenario(450, 1_000_000, 1_000_000, command="cluster"),
    "cluster_central_impala": Scenario(0.9, 500_000, 500_000, command="cluster"),
    "gymnasium_cartpole_ppo": Scenario(450, 200_000, 150_000),
    "catch_ppo": Scenario(0.9, 200_000, 150_000),
    "catch_impala": Scenario(0.9, 500_000, 500_000),
    "tictactoe_ppo": Scenario(0.8, 307_200, 307_200, policy="learner"),
}


def example(name: str) -> Path:
    return ROOT / f"examples/{name}.toml"


def last_score(
    programs: Path, config: Path, scenario: Scenario, settings: Sequence[str]
) -> tuple[Run, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run = train(programs, config, settings, out=folder, verb=scenario.command)
        if scenario.policy:
            return run, evaluate(programs, folder, 10 * EPISODES, "explore")["policy_returns"][
                scenario.policy
            ]
        return run, evaluate(programs, folder, EPISODES)["episode_return"]


def attempt(
    programs: Path, name: str, settings: Sequence[str], budget: int, config: Path | None = None
) -> Attempt:
    """No return stops the run. A rival with the same teacher and seed learns from the same data."""
    scenario = SCENARIOS[name]
    whole = [f"stop.{scenario.unit}={budget}"]
    if scenario.unit == "env_steps":
        whole.append("stop.episode_return=1e30")
    run, score = last_score(programs, config or example(name), scenario, [*whole, *settings])
    rival = (
        last_score(programs, example(scenario.must_beat), scenario, settings)[1]
        if scenario.must_beat
        else None
    )
    return Attempt(
        run, score >= scenario.target and (rival is None or score > rival + scenario.margin), score, rival
    )


def describe(one: Attempt) -> str:
    return f"{one.score:.{2 if abs(one.score) < 10 else 0}f}" + (
        "" if one.rival_score is None else f" ({one.rival_score:.0f})"
    )


def main() -> int:
    given = parser(__doc__, SCENARIOS).parse_args()
    print_heading("Scenario", "Target", "Budget", "Passed", "Score, by seed", "Median time")
    status = 0
    for name in chosen(given.names, SCENARIOS):
        scenario = SCENARIOS[name]
        attempts = [attempt(given.bin, name, [f"seed={seed}"], scenario.budget) for seed in SEEDS]
        passed = sum(one.met for one in attempts)
        print_row(
            f"`{name}`",
            f"{scenario.target:g}",
            f"{scenario.budget // 1000}k {scenario.unit.removeprefix('env_')}",
            f"{passed} of {len(attempts)}",
            ", ".join(describe(one) for one in attempts),
            f"{median(one.run.result['seconds'] for one in attempts):.1f} s",
        )
        status |= passed < MUST_PASS
    return status


if __name__ == "__main__":
    sys.exit(main())
