"""Trains each example on seeds 1 to 5. At least 4 must reach the target within the budget."""

import sys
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
    quick: bool = True
    score: str = "episode_return"
    unit: str = "env_steps"

    def met_by(self, run: Run) -> bool:
        return bool(run.result[self.score] >= self.target and run.result[self.unit] <= self.budget)


SCENARIOS = {
    "cartpole_ppo": Scenario(450, 200_000),
    "pendulum_ppo": Scenario(-200, 400_000),
    "cartpole_dqn": Scenario(450, 200_000),
}


def play(programs: Path, name: str, seed: int, out: Path | None = None) -> Run:
    return train(programs, ROOT / f"examples/{name}.toml", [f"seed={seed}"], out=out)


def main() -> int:
    given = parser(__doc__, SCENARIOS).parse_args()
    print_heading("Scenario", "Target", "Budget", "Passed", "Used, by seed", "Median time")
    status = 0
    for name in chosen(given.names, SCENARIOS):
        scenario = SCENARIOS[name]
        runs = [play(given.bin, name, seed) for seed in SEEDS]
        passed = sum(map(scenario.met_by, runs))
        print_row(
            f"`{name}`",
            f"{scenario.target:g}",
            f"{scenario.budget // 1000}k {scenario.unit.replace('_', ' ')}",
            f"{passed} of {len(runs)}",
            ", ".join(
                f"{run.result[scenario.unit] / 1000:.0f}k" if scenario.met_by(run) else "missed"
                for run in runs
            ),
            f"{median(run.result['seconds'] for run in runs):.1f} s",
        )
        status |= passed < MUST_PASS
    return status


if __name__ == "__main__":
    sys.exit(main())
