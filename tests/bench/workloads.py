"""Times each workload against the floor that its arithmetic sets, libtorch and Stable-Baselines3."""

import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from runs import ROOT, Run, pin, print_heading, print_row, train, verdict

MOST_MEGABYTES = 250
CARTPOLE_SPEEDUP = 20


@dataclass
class Workload:
    config: str
    gigaflop: float | None = None
    most_floors: tuple[float | None, float | None] = (None, None)
    """On one core, and on two."""
    updates: int | None = None
    score: Callable[[Run], float] = lambda run: max(
        line.get("episode_return") or -1e9 for line in run.reports
    )
    least_score: float = float("-inf")
    threads: bool = True
    """Whether a second core goes to the learner, and not to the workers."""
    peer: bool = True


def evaluation(run: Run) -> float:
    return float(run.result["evaluation_return"])


WORKLOADS = {
    "ppo_pendulum": Workload("tests/bench/ppo_pendulum.toml", 37, (2.0, 1.3), 2368, evaluation, -250),
    "sac_pendulum": Workload("tests/bench/sac_pendulum.toml", 140, (1.9, 1.5), 9900, evaluation, -250),
    "sac_halfcheetah": Workload("tests/bench/sac_halfcheetah.toml", 0.59 * 2000, (1.5, 0.9), 2000),
    # The target is 30% of the peak of both cores.
    "impala_cartpole": Workload(
        "tests/bench/impala_cartpole.toml",
        720,
        (None, 1 / 0.6),
        6250,
        least_score=450,
        threads=False,
        peer=False,
    ),
    "cartpole_ppo": Workload("examples/cartpole_ppo.toml", least_score=450),
}


@dataclass
class Method:
    programs: Path
    repeats: int
    slow_repeats: int
    peer_python: Path | None


def fma_peak(programs: Path) -> tuple[float, str]:
    """The best of several, since a busy host only ever lowers it, and a low peak flatters the result."""
    readings = [subprocess.check_output([programs / "fma_peak"], text=True).split() for _ in range(10)]
    return max((float(rate), instructions) for rate, instructions in readings)


def run_troupe(method: Method, workload: Workload, backend: str, cores: int) -> list[Run]:
    settings = [f"model.backend={backend}", f"learners.threads={cores if workload.threads else 1}"]
    repeats = method.repeats if backend == "fused" else method.slow_repeats
    return [
        train(method.programs, ROOT / workload.config, [*settings, f"seed={seed + 1}"], cores)
        for seed in range(repeats)
    ]


def run_peer(method: Method, workload: Workload) -> list[dict[str, float]]:
    if not method.peer_python or not workload.peer:
        return []
    command = [str(method.peer_python), str(Path(__file__).with_name("peer.py")), str(ROOT / workload.config)]
    return [
        json.loads(subprocess.check_output([*command, str(seed + 1)], preexec_fn=lambda: pin(1)))
        for seed in range(method.slow_repeats)
    ]


def seconds_of(runs: Sequence[Run], workload: Workload) -> float:
    """Without a floor, the whole process is timed."""
    return float(median(run.result["seconds"] if workload.gigaflop else run.process_seconds for run in runs))


def counts(runs: Sequence[Run], workload: Workload) -> bool:
    whole = all(run.result["updates"] >= (workload.updates or 0) for run in runs)
    return whole and median(map(workload.score, runs)) >= workload.least_score


def print_workload(method: Method, name: str, peak: float) -> bool:
    workload = WORKLOADS[name]
    by_cores = [run_troupe(method, workload, "fused", cores) for cores in (1, 2)]
    torch = run_troupe(method, workload, "torch", 1)
    peer = run_peer(method, workload)
    peer_seconds = median(run["seconds"] for run in peer) if peer else None
    learns = workload.least_score > float("-inf")
    peer_score = f" ({median(run['score'] for run in peer):.0f})" if peer and learns else ""
    for cores, runs in enumerate(by_cores, 1):
        seconds = seconds_of(runs, workload)
        floors = seconds * peak / workload.gigaflop if workload.gigaflop else None
        megabytes = median(run.megabytes for run in runs)
        small = megabytes <= MOST_MEGABYTES
        target = ""
        if floors and (most := workload.most_floors[cores - 1]):
            target = verdict(f"{most:.3g} floors", floors <= most and small)
        elif not floors and cores == 2 and peer_seconds:
            target = verdict(f"{CARTPOLE_SPEEDUP}x", peer_seconds / seconds >= CARTPOLE_SPEEDUP and small)
        print_row(
            f"`{name}`",
            cores,
            f"{seconds:.3g} s",
            f"{megabytes:.0f} MB",
            f"{median(map(workload.score, runs)):.0f}" if learns else "",
            f"{floors:.2f}" if floors else "",
            f"{seconds_of(torch, workload) / seconds:.1f}x" if torch else "",
            f"{peer_seconds / seconds:.1f}x{peer_score}" if peer_seconds else "",
            target if counts(runs, workload) else "does not count: it skipped updates or did not learn",
        )
    return all(counts(runs, workload) for runs in by_cores)


def print_workloads(method: Method, names: Sequence[str]) -> bool:
    """False if a run does not count."""
    peak, instructions = fma_peak(method.programs)
    print(f"One core peaks at {peak} GFLOP/s ({instructions}).\n")
    print_heading(
        "Workload",
        "Cores",
        "Time",
        "Memory",
        "Return",
        "Floors",
        "Against `torch`",
        "Against SB3 (its return)",
        "Target",
    )
    sound = [print_workload(method, name, peak) for name in names]
    return all(sound)
