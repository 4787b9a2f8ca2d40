"""Where the time of several learners goes, over links with delay and a limited rate."""

import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from clusters import Cluster
from hosts import Hosts
from runs import print_heading, print_row, verdict

NAMES = ["head", *(f"learner-{i}" for i in range(1, 8))]
WEIGHTS = 134_915
MEGABITS, DELAY_SECONDS = 1000, 0.001
MEASURED_SECONDS = 12


@dataclass
class Reading:
    seconds: float
    updates: float
    bytes_sent: int
    threads: dict[str, tuple[float, float]]
    """The seconds that each has been on a core, and has waited for one."""


def read(cluster: Cluster, node: str) -> Reading:
    """Just after a report, which has the updates."""
    reports = len(cluster.lines("metrics.jsonl"))
    (*_, last) = cluster.wait("a report", lambda: cluster.lines("metrics.jsonl")[reports:])
    process = Path(f"/proc/{cluster.pid(node)}")
    threads = {}
    for task in process.glob("task/*"):
        running, waiting, _ = (task / "schedstat").read_text().split()
        threads[task.name] = (int(running) / 1e9, int(waiting) / 1e9)
    sent = int((process / "net/dev").read_text().partition("eth0:")[2].split()[8])
    return Reading(time.monotonic(), last["updates"], sent, threads)


def measure(programs: Path, hosts: Hosts, learners: int, minibatch: int) -> list[str]:
    """Of the last learner. The first also samples, and sends each batch to the others."""
    roles = {name: ["learner"] for name in NAMES[:learners]} | {"head": ["coordinator", "learner", "worker"]}
    settings = {
        "env.id": "CartPole-v1",
        "model.hidden": [256, 256],
        "algorithm.name": "ppo",
        "algorithm.epochs": 20,
        "algorithm.fragment_steps": 256,
        "algorithm.minibatch_size": minibatch,
        "workers.envs": 16,
        "workers.count": 1,
        "learners.threads": 1,
        "report.every_seconds": 0.2,
        "cluster.encrypt": False,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(programs / "troupe", Path(folder), roles, settings, hosts) as cluster,
    ):
        cluster.config.write_text(
            re.sub(r"(address = .*)", r'\1\nbind = "127.0.0.1:7002"', cluster.config.read_text())
        )
        for name in roles:
            relay = [sys.executable, Path(__file__).with_name("delay_relay.py"), 7001, 7002, DELAY_SECONDS]
            cluster.spawn(f"relay of {name}", [*hosts.prefix(name), *relay], {})
            cluster.start(name)
        cluster.wait("it updates", lambda: cluster.sample("updates") > 3)
        before = read(cluster, NAMES[learners - 1])
        time.sleep(MEASURED_SECONDS)
        after = read(cluster, NAMES[learners - 1])

    updates = after.updates - before.updates
    spent = sorted(
        (on - before.threads[task][0], off - before.threads[task][1])
        for task, (on, off) in after.threads.items()
        if task in before.threads
    )
    (own, for_a_core), whole = spent[-1], after.seconds - before.seconds
    others = sum(on for on, _ in spent[:-1])
    cells = [
        f"{1e3 * seconds / updates:.1f}"
        for seconds in [whole, own, for_a_core, whole - own - for_a_core, others]
    ]
    sent = (after.bytes_sent - before.bytes_sent) / updates / (4 * WEIGHTS)
    return [*cells, f"{sent:.2f}", verdict("2", sent <= 2) if learners == 8 else ""]


def print_learners(programs: Path) -> None:
    hosts = Hosts(NAMES)
    for name in NAMES:
        hosts.throttle(name, MEGABITS)
    print()
    print_heading(
        "Minibatch",
        "Learners",
        "Update, ms",
        "Own work",
        "Waiting for a core",
        "Waiting for the others",
        "Its other threads",
        "Gradients sent",
        "Target",
    )
    for minibatch in [4096, 64]:
        for learners in [1, 2, 4, 8]:
            print_row(minibatch, learners, *measure(programs, hosts, learners, minibatch))
