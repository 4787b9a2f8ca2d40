"""What each worker and node costs the coordinator, the replay shard and the learner."""

import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from clusters import Cluster
from runs import print_heading, print_row

ESSENTIAL = {"head": ["coordinator"], "replay": ["replay"], "learner": ["learner"]}
FRAGMENT_STEPS = 50


@dataclass
class Load:
    steps_a_second: float
    busy: dict[str, float]
    """The share of one core, by node."""
    megabytes: dict[str, float]


def sleepers(algorithm: str, step_seconds: float) -> dict[str, object]:
    return {
        "env.id": "test:sleep",
        "env.args.seconds": step_seconds,
        "algorithm.name": algorithm,
        "algorithm.fragment_steps": FRAGMENT_STEPS,
        "workers.envs": 1,
        "report.every_env_steps": 10**9,
        "report.every_seconds": 1,
        "stop.seconds": 1000,
    }


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def measure(programs: Path, nodes: int, workers: int, settings: Mapping[str, object], seconds: int) -> Load:
    """Each node has a process to itself. The start is left out."""
    roles = ESSENTIAL | {f"worker-{i}": ["worker"] for i in range(nodes)}
    given = {**settings, "workers.count": workers // nodes}
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(programs / "faulty_troupe", Path(folder), roles, given) as cluster,
    ):
        for name in roles:
            cluster.start(name)

        def reading(reports: int) -> tuple[float, dict[str, float], dict[str, float]]:
            cluster.wait("a report", lambda: len(cluster.lines("metrics.jsonl")) >= reports)
            used = {node: cpu_seconds(cluster.pid(node)) for node in ESSENTIAL}
            return time.monotonic(), used, cluster.lines("metrics.jsonl")[reports - 1]

        (start, before, first), (end, after, last) = reading(2), reading(2 + seconds)
        samples = cluster.samples()
        return Load(
            (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"]),
            {node: (after[node] - before[node]) / (end - start) for node in ESSENTIAL},
            {node: samples[f'node_memory_bytes{{node="{node}"}}'] / 1e6 for node in ESSENTIAL},
        )


def print_scale(programs: Path) -> None:
    step_seconds = 0.01
    print()
    print_heading(
        "Algorithm",
        "Workers",
        "Nodes",
        "Steps/s",
        "Of ideal",
        "Coordinator",
        "Shard",
        "Learner",
        "Most memory",
    )
    sizes = [(1, 1), (16, 8), (64, 8), (256, 8), (256, 32)]
    for algorithm, workers, nodes in [
        *(("impala", *size) for size in sizes),
        ("a2c", 64, 8),
        ("a2c", 256, 8),
    ]:
        load = measure(programs, nodes, workers, sleepers(algorithm, step_seconds), 12)
        print_row(
            algorithm,
            workers,
            nodes,
            f"{load.steps_a_second:,.0f}",
            f"{load.steps_a_second * step_seconds / workers:.0%}",
            *(f"{load.busy[node]:.2%}" for node in ESSENTIAL),
            f"{max(load.megabytes.values()):.0f} MB",
        )
