"""Times each workload against the floor that its arithmetic sets, libtorch and Stable-Baselines3."""

import json
import os
import subprocess
import time
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from runs import ROOT, Run, fma_peak, pin, print_heading, print_row, train, verdict

MOST_SLOWDOWN = 1.05
"""Against a baseline, on one core."""


@dataclass
class Workload:
    config: str
    gigaflop: float | None = None
    most_floors: tuple[float | None, float | None] = (None, None)
    """On one core, and on two."""
    updates: int | None = None
    least_score: float | None = None
    """Of the last policy, by evaluation."""
    actions: str = "greedy"
    threads: bool = True
    """Whether a second core goes to the learner, and not to the workers."""
    peer: bool = True
    most_megabytes: float = 250
    whole_process: bool = False
    least_against_peer: tuple[float | None, float | None] = (None, None)
    update: tuple[float, float] | None = None
    """The GFLOP in one update, and the most floors that it may take on one core."""
    most_bare_loops: float | None = None
    """Against a Python loop that only steps the environments."""
    splits_envs: bool = False
    """Whether each core has a worker, with its share of the environments."""


def score(run: Run) -> float:
    return float(run.evaluation["episode_return"])


WORKLOADS = {
    "ppo_pendulum": Workload(
        "tests/bench/ppo_pendulum.toml",
        37,
        (1.5, 1.3),
        2368,
        -250,
        most_megabytes=25,
    ),
    "sac_pendulum": Workload(
        "tests/bench/sac_pendulum.toml",
        140,
        (1.4, 1.5),
        9900,
        -250,
    ),
    "sac_halfcheetah": Workload(
        "tests/bench/sac_halfcheetah.toml",
        0.59 * 2000,
        (1.3, 0.9),
        2000,
    ),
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
    "cartpole_ppo": Workload(
        "tests/bench/cartpole_ppo.toml", least_score=450, whole_process=True, least_against_peer=(None, 20)
    ),
    "ppo_breakout": Workload(
        "tests/bench/ppo_breakout.toml",
        updates=64,
        splits_envs=True,
        least_against_peer=(2.5, 4.6),
        update=(12.7, 1.35),
    ),
    # So early, greedy actions are no guide. An untrained policy that explores scores about -180.
    "ppo_lunar": Workload(
        "tests/bench/ppo_lunar.toml",
        updates=1024,
        least_score=-100,
        actions="explore",
        splits_envs=True,
        least_against_peer=(None, 8),
        most_bare_loops=1.1,
    ),
    "ppo_lstm": Workload("tests/bench/ppo_lstm.toml", updates=944, least_score=100, peer=False),
}


@dataclass
class Method:
    programs: Path
    repeats: int
    slow_repeats: int
    peer_python: Path | None
    baseline: Path | None


def run_troupe(programs: Path, workload: Workload, seed: int, cores: int, backend: str = "auto") -> Run:
    settings = [f"model.backend={backend}", f"learners.threads={cores if workload.threads else 1}"]
    if workload.splits_envs:
        envs = tomllib.loads((ROOT / workload.config).read_text())["workers"]["envs"]
        settings += [f"workers.count={cores}", f"workers.envs={envs // cores}"]
    episodes = 0 if workload.least_score is None else 100
    return train(
        programs,
        ROOT / workload.config,
        [*settings, f"seed={seed + 1}"],
        cores,
        episodes=episodes,
        actions=workload.actions,
        exact_memory=True,
    )


def run_script(python: Path, script: str, workload: Workload, seed: int) -> bytes:
    command = [python, Path(__file__).with_name(script), ROOT / workload.config, str(seed + 1)]
    return subprocess.check_output(list(map(str, command)), preexec_fn=lambda: pin(1))


def run_peer(python: Path, workload: Workload, seed: int) -> dict[str, float]:
    start = time.perf_counter()
    outcome = json.loads(run_script(python, "peer.py", workload, seed))
    return {**outcome, "process_seconds": time.perf_counter() - start}


def run_bare_loop(workload: Workload, seed: int) -> float:
    return float(run_script(Path(os.environ.get("TROUPE_PYTHON", "python3")), "bare_loop.py", workload, seed))


def seconds_of(runs: Sequence[Run], workload: Workload) -> float:
    return float(
        median(run.process_seconds if workload.whole_process else run.result["seconds"] for run in runs)
    )


def counts(runs: Sequence[Run], workload: Workload) -> bool:
    whole = all(run.result["updates"] >= (workload.updates or 0) for run in runs)
    return whole and (workload.least_score is None or median(map(score, runs)) >= workload.least_score)


def print_workload(method: Method, name: str, peak: float) -> bool:
    workload = WORKLOADS[name]
    # In turn, so that a slow spell of the host falls on all of them.
    by_cores: list[list[Run]] = [[], []]
    baseline: list[Run] = []
    peer: list[dict[str, float]] = []
    bare: list[float] = []
    for seed in range(method.repeats):
        for cores, runs in enumerate(by_cores, 1):
            runs.append(run_troupe(method.programs, workload, seed, cores))
        if method.peer_python and workload.peer and seed < method.slow_repeats:
            peer.append(run_peer(method.peer_python, workload, seed))
        if method.baseline:
            baseline.append(run_troupe(method.baseline, workload, seed, 1))
        if workload.most_bare_loops:
            bare.append(run_bare_loop(workload, seed))
    torch = [run_troupe(method.programs, workload, seed, 1, "torch") for seed in range(method.slow_repeats)]
    peer_seconds = median(run["seconds"] for run in peer) if peer else None
    learns = workload.least_score is not None
    peer_score = f" ({median(run['score'] for run in peer):.0f})" if peer and learns else ""
    for cores, runs in enumerate(by_cores, 1):
        seconds = seconds_of(runs, workload)
        floors = seconds * peak / workload.gigaflop if workload.gigaflop else None
        most_floors = workload.most_floors[cores - 1]
        if workload.update:
            floors = median(run.update_seconds for run in runs) * peak / workload.update[0]
            most_floors = workload.update[1] if cores == 1 else None
        against_baseline = seconds_of(baseline, workload) / seconds if baseline and cores == 1 else None
        megabytes = median(run.megabytes for run in runs)
        process = median(run.process_seconds for run in runs)
        targets = []
        if floors and most_floors:
            targets.append(verdict(f"{most_floors:.3g} floors", floors <= most_floors))
        if peer_seconds and (least := workload.least_against_peer[cores - 1]):
            targets.append(verdict(f"{least}x SB3", peer_seconds / seconds >= least))
        if against_baseline:
            least = 1 / MOST_SLOWDOWN
            targets.append(verdict(f"{least:.2g}x the baseline", against_baseline >= least))
        if most := workload.most_bare_loops:
            loops = seconds * cores / median(bare)
            targets.append(verdict(f"{loops:.2f} bare loops, of {most}", loops <= most))
        if megabytes > workload.most_megabytes:
            targets.append(verdict(f"{workload.most_megabytes} MB", False))
        print_row(
            f"`{name}`",
            cores,
            f"{seconds:.3g} s",
            f"{process:.3g} s",
            f"{megabytes:.0f} MB",
            f"{median(map(score, runs)):.0f}" if learns else "",
            f"{floors:.2f}" if floors else "",
            f"{against_baseline:.2f}x" if against_baseline else "",
            f"{seconds_of(torch, workload) / seconds:.1f}x" if torch else "",
            f"{peer_seconds / seconds:.1f}x{peer_score}" if peer_seconds else "",
            f"{median(run['process_seconds'] for run in peer) / process:.1f}x" if peer else "",
            "; ".join(targets)
            if counts(runs, workload)
            else "does not count: it skipped updates or did not learn",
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
        "Whole process",
        "Memory",
        "Return",
        "Floors",
        "Against the baseline",
        "Against `torch`",
        "Against SB3 (its return)",
        "Against its whole process",
        "Target",
    )
    sound = [print_workload(method, name, peak) for name in names]
    return all(sound)
