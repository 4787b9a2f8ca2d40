"""Measures what asynchrony, broadcasts, the Python bridge and replay are there to gain."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

import gymnasium
import numpy as np
from clusters import Cluster
from hosts import Hosts
from runs import ROOT, Run, pin, print_heading, print_row, train, train_with, verdict
from scale import measure, sleepers

# What was measured, the figure, and the target with its verdict.
Row = tuple[str, str, str]
# Where the target is to take no longer than the same work, timings may differ by a tenth.
NOISE = 1.1


def rate(runs: Sequence[Run]) -> float:
    return float(median(run.result["env_steps"] / run.result["seconds"] for run in runs))


def a3c_async(programs: Path, repeats: int) -> Iterator[Row]:
    settings = {
        "env.id": "Acrobot-v1",
        "algorithm.name": "a3c",
        "algorithm.fragment_steps": 64,
        "model.activation": "relu",
        "workers.count": 1,
        "workers.envs": 32,
        "stop.env_steps": 1_500_000,
    }
    off, on = (
        [train_with(programs, settings | {"workers.sample_async": flag}, 2) for _ in range(repeats)]
        for flag in (False, True)
    )
    sampling = off[0].total("seconds_env") + off[0].total("seconds_inference")
    gradients = off[0].total("seconds_prepare") + off[0].total("seconds_gradients")
    share = sampling / (sampling + gradients)
    gain = rate(on) / rate(off)
    yield (
        f"A3C with `sample_async` against without; sampling is {share:.0%} of the work",
        f"{gain:.2f}x",
        verdict("1.4x", gain >= 1.4),
    )


def run_cluster(
    programs: Path, nodes: int, settings: Mapping[str, object], hosts: Hosts | None = None
) -> Run:
    roles = {"head": ["coordinator", "learner"]} | {f"worker-{i}": ["worker"] for i in range(nodes)}
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(programs / "faulty_troupe", Path(folder), roles, settings, hosts) as cluster,
    ):
        for name in roles:
            cluster.start(name)
        if cluster.exit_status("head", 600) != 0:
            raise RuntimeError(cluster.log("head"))
        return Run(cluster.result(), cluster.lines("metrics.jsonl"))


def slow_link(programs: Path, repeats: int) -> Iterator[Row]:
    hosts = Hosts(["head", *(f"worker-{i}" for i in range(4))])
    hosts.throttle("worker-0", megabits=100)
    settings = sleepers("a3c", 0.001) | {
        "algorithm.fragment_steps": 20,
        "model.hidden": [256, 256],
        "model.shared": True,
        "workers.count": 1,
        "stop.seconds": 2,
    }
    eager, waiting = (
        rate(
            [
                run_cluster(programs, 4, settings | {"weights.wait_seconds": wait}, hosts)
                for _ in range(repeats)
            ]
        )
        for wait in (0, 1e6)
    )
    yield (
        "A3C not waiting for weights against waiting; 0.27 MB to 4 nodes, one of them behind 100 Mbit/s",
        f"{eager / waiting:.2f}x",
        verdict("2x", eager / waiting >= 2),
    )


def many_workers(programs: Path, repeats: int) -> Iterator[Row]:
    one, many = (
        median(
            measure(programs, nodes, workers, sleepers("impala", 0.001), 3).steps_a_second
            for _ in range(repeats)
        )
        for nodes, workers in [(1, 1), (8, 64)]
    )
    share = many / (64 * one)
    yield (
        "64 workers on 8 nodes against 1; a step sleeps 1 ms",
        f"{share:.0%} of linear",
        verdict("90%", share >= 0.9),
    )


def large_weights(programs: Path, repeats: int) -> Iterator[Row]:
    settings = sleepers("a2c", 0) | {
        "algorithm.fragment_steps": 1,
        "model.hidden": [16384, 760],
        "model.shared": True,
        "workers.count": 4,
        "stop.updates": 2 + 2 * repeats,
        "report.every_env_steps": 1,
    }
    run = run_cluster(programs, 4, settings)
    versions = run.result["updates"]
    transfers = run.total("weights_transfers") / versions
    size = int(run.total("weights_bytes_sent") / run.total("weights_transfers"))
    yield (
        f"Times that {size / 1e6:.0f} MB of weights are serialised for 16 workers on 4 nodes",
        f"{transfers:g}",
        verdict("4", transfers <= 4),
    )
    weights = np.ones(size, np.uint8)
    copy = median(seconds_for(weights.copy) for _ in range(repeats))
    # The first versions are made while the workers, on the same cores, are still starting.
    held = median(
        (after["seconds_publish"] - before["seconds_publish"]) / (after["updates"] - before["updates"])
        for before, after in pairwise(run.reports[1:-1])
        if after["updates"] > before["updates"]
    )
    yield (
        "The learner's time for that, against one copy by NumPy",
        f"{held * 1e3:.1f} ms, {held / copy:.2f}x",
        verdict("1x, within noise", held <= copy * NOISE),
    )


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def python_bridge(programs: Path, repeats: int) -> Iterator[Row]:
    steps, count = 1000, 64
    envs = gymnasium.make_vec("CartPole-v1", count, vectorization_mode="sync")
    envs.reset(seed=1)
    actions = np.random.default_rng(1).integers(2, size=(steps, count))
    # It does not learn, so that its episodes are as short as those of the random actions.
    settings = {
        "env.id": "gymnasium:CartPole-v1",
        "algorithm.name": "a2c",
        "algorithm.learning_rate": 0,
        "workers.envs": count,
        "stop.env_steps": steps * count,
    }

    def rate_alone() -> float:
        """The call after an episode's end only resets that environment, which is no step."""
        start = time.perf_counter()
        ended = [envs.step(row)[2] for row in actions]
        seconds = time.perf_counter() - start
        return (steps * count - int(np.sum(ended))) / seconds

    def rate_bridged() -> float:
        run = train_with(programs, settings, 1)
        return run.total("env_steps") / (run.total("seconds_env") + run.total("seconds_inference"))

    # On one core and in turn, since a shared host's cores differ, and change from second to second.
    allowed = os.sched_getaffinity(0)
    pin(1)
    pairs = [(rate_bridged(), rate_alone()) for _ in range(3 * repeats)]
    os.sched_setaffinity(0, allowed)
    sampled = median(bridged for bridged, _ in pairs)
    share = median(bridged / alone for bridged, alone in pairs)
    yield (
        "A worker acting in 64 of Gymnasium's CartPoles, against `SyncVectorEnv` only stepping them",
        f"{sampled:,.0f} steps/s, {share:.0%}",
        verdict("80%", share >= 0.8),
    )


def filled(
    programs: Path, settings: Mapping[str, object], steps: int, capacity: int, updates: int = 0
) -> Run:
    """DQN that samples so many steps, and makes its updates on the last of them."""
    replay = {
        "algorithm.name": "dqn",
        "algorithm.warmup_steps": steps - updates,
        "algorithm.updates_per_step": 1,
        "replay.capacity": capacity,
        "replay.checkpoint": False,
        "stop.env_steps": steps,
    }
    return train_with(programs, {**replay, **settings})


def replay_memory(programs: Path, _repeats: int) -> Iterator[Row]:
    frames = {
        "env.id": "test:sleep",
        "env.args.side": 84,
        "env.frame_stack": 4,
        "algorithm.fragment_steps": 8,
    }
    cases: list[tuple[str, Mapping[str, object], int, int]] = [
        ("CartPole", {"env.id": "CartPole-v1", "algorithm.fragment_steps": 64}, 4_000_000, 16),
        (
            "stacks of four 84 x 84 frames",
            frames | {"model.conv_channels": [1], "model.conv_kernels": [8], "model.conv_strides": [8]},
            60_000,
            84 * 84,
        ),
    ]
    for name, settings, steps, frame_bytes in cases:
        # An action, a reward and a flag for the episode's end come with each frame.
        raw = steps * (frame_bytes + 9) / 1e6
        ratio = (
            filled(programs, settings, steps, steps).megabytes
            - filled(programs, settings, steps, 1).megabytes
        ) / raw
        yield f"Replay's memory against the raw bytes: {name}", f"{ratio:.2f}x", verdict("1.2x", ratio <= 1.2)


def tenfold(programs: Path, repeats: int) -> Iterator[Row]:
    def ppo(steps: int, workers: int) -> Run:
        settings = {"env.id": "Pendulum-v1", "algorithm.name": "ppo", "workers.count": workers}
        return train_with(programs, settings | {"stop.env_steps": steps}, 1)

    def dqn(steps: int) -> Run:
        settings = {"env.id": "CartPole-v1", "replay.selector": "prioritized", "algorithm.fragment_steps": 64}
        return filled(programs, settings, steps, steps, steps // 100)

    growths: dict[str, Callable[[int], Run]] = {
        "steps of PPO": lambda size: ppo(51_200 * size, 1),
        "workers and steps of PPO": lambda size: ppo(51_200 * size, 5 * size),
        "buffer, steps and updates of prioritised DQN": lambda size: dqn(200_000 * size),
    }
    for what, grown in growths.items():
        pairs = [(grown(1), grown(10)) for _ in range(repeats)]
        seconds = median(large.result["seconds"] / small.result["seconds"] for small, large in pairs)
        memory = median(large.megabytes / small.megabytes for small, large in pairs)
        measured = f"{seconds:.1f}x the time, {memory:.2f}x the memory"
        yield (
            f"Ten times the {what}",
            measured,
            verdict("10x, within noise", max(seconds, memory) <= 10 * NOISE),
        )


def large_ids(programs: Path, repeats: int) -> Iterator[Row]:
    def steps_a_second(algorithm: str, ids: int) -> float:
        task = {
            "env.factory": "tasks:Catalogue",
            "env.python_path": str(ROOT / "tests/bench"),
            "env.args.ids": ids,
        }
        settings = {"config_version": 3, "algorithm.name": algorithm, "stop.env_steps": 100_000}
        return rate([train_with(programs, task | settings, 1)])

    for name in ("ppo", "dqn"):
        ratio = median(steps_a_second(name, 50) / steps_a_second(name, 50_000) for _ in range(repeats))
        what = f"A step of {name.upper()} that observes `Discrete(50_000)`, against `Discrete(50)`"
        yield what, f"{ratio:.2f}x", verdict("2x", ratio <= 2)


def python_algorithm(programs: Path, repeats: int) -> Iterator[Row]:
    def steps_a_second(name: str, **more: str) -> float:
        settings = {"config_version": 3, "env.id": "Pendulum-v1", "stop.env_steps": 500_000}
        return rate([train_with(programs, settings | {"algorithm.name": name} | more, 1)])

    examples = {"env.python_path": str(ROOT / "examples/python")}
    ratio = median(
        steps_a_second("ppo") / steps_a_second("gentle_ppo:Gentle", **examples) for _ in range(repeats)
    )
    yield (
        "The training time of `examples/python/gentle_ppo.py`, against PPO's",
        f"{ratio:.2f}x",
        verdict("1.1x", ratio <= NOISE),
    )


def atari(programs: Path, _repeats: int) -> Iterator[Row]:
    steps = rate(
        [train(programs, ROOT / "examples/qbert_a3c.toml", ["stop.env_steps=40_000", "config_version=1"], 2)]
    )
    yield "`qbert_a3c` on two cores; a step is 4 frames", f"{4 * steps:,.0f} frames/s", ""


FEATURES = {
    measurement.__name__: measurement
    for measurement in (
        a3c_async,
        slow_link,
        many_workers,
        large_weights,
        python_bridge,
        replay_memory,
        tenfold,
        large_ids,
        python_algorithm,
        atari,
    )
}


def print_features(programs: Path, names: Sequence[str], repeats: int) -> None:
    print()
    print_heading("Name", "What", "Measured", "Target")
    for name in names:
        for row in FEATURES[name](programs, repeats):
            print_row(f"`{name}`", *row)
