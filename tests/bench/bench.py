"""Times each workload on both backends, against the floor that its arithmetic sets on one core."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from runs import ROOT, Run, chosen, parser, print_heading, print_row, train


@dataclass
class Workload:
    gigaflop: float
    updates: int
    score: str
    least_score: float


WORKLOADS = {
    "ppo_pendulum": Workload(37, 2368, "evaluation_return", -250),
}


def fma_peak(programs: Path) -> tuple[float, str]:
    """The best of several, since a busy host only ever lowers it, and a low peak flatters the result."""
    readings = [subprocess.check_output([programs / "fma_peak"], text=True).split() for _ in range(10)]
    return max((float(rate), instructions) for rate, instructions in readings)


def middle(runs: list[Run], figure: Callable[[Run], float]) -> float:
    return median(map(figure, runs))


def main() -> int:
    arguments = parser(__doc__, WORKLOADS)
    arguments.add_argument("--repeats", type=int, default=5, help="runs for each median, on seeds from 1")
    arguments.add_argument("--cores", type=int, default=1)
    given = arguments.parse_args()

    peak, instructions = fma_peak(given.bin)
    print(f"One core peaks at {peak} GFLOP/s ({instructions}).", end=" ")
    print(f"Medians of {given.repeats} runs on {given.cores} core(s).\n")
    print_heading(
        "Workload", "Backend", "Training", "Floors", "Against fused", "Whole process", "Memory", "Return"
    )
    status = 0
    for name in chosen(given.names, WORKLOADS):
        workload = WORKLOADS[name]
        fused_seconds = 0.0
        for backend in ["fused", "torch"]:
            settings = [[f"model.backend={backend}", f"seed={seed + 1}"] for seed in range(given.repeats)]
            runs = [train(given.bin, ROOT / f"tests/bench/{name}.toml", one, given.cores) for one in settings]
            seconds = middle(runs, lambda run: run.result["seconds"])
            fused_seconds = fused_seconds or seconds
            score = median(run.result[workload.score] for run in runs)
            print_row(
                f"`{name}`",
                backend,
                f"{seconds:.2f} s",
                f"{seconds / (workload.gigaflop / peak):.2f}",
                f"{seconds / fused_seconds:.1f}x",
                f"{middle(runs, lambda run: run.process_seconds):.2f} s",
                f"{middle(runs, lambda run: run.megabytes):.0f} MB",
                f"{score:.0f}",
            )
            if score <= workload.least_score or any(
                run.result["updates"] != workload.updates for run in runs
            ):
                print(
                    f"{name} on {backend} does not count: it skipped updates or did not learn",
                    file=sys.stderr,
                )
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
