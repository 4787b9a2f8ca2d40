"""Runs real clusters for the tests and the fault suite."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from hosts import Hosts

T = TypeVar("T")
SECRET = "a secret that only the tests know"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# Below the ports that the system gives to outgoing connections, and different in each process.
PORTS = iter(random.Random().sample(range(10_000, 30_000), 5_000))


def free_address() -> str:
    for port in PORTS:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return f"127.0.0.1:{port}"
    raise RuntimeError("no port is free")


def state_of(process: Path) -> str:
    try:
        return (process / "stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def own_megabytes(pid: int) -> float:
    """0 once it has ended. It leaves out libraries' pages, which come and go, and could hide a leak."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024 / 1e6
    return 0


def has_grown(first: float, last: float) -> bool:
    """Of megabytes. The allocator keeps a few that were freed, for each thread that a process has had."""
    return last > 1.05 * first + 3


def is_running(pid: int) -> bool:
    return state_of(Path(f"/proc/{pid}")) != "Z"


class Cluster:
    """A config with its run folder, and the processes that were started from it."""

    def __init__(
        self,
        program: Path,
        folder: Path,
        roles: Mapping[str, Sequence[str]],
        settings: Mapping[str, object],
        hosts: Hosts | None = None,
    ) -> None:
        """With `hosts`, each node has the one of its name. Otherwise all are on loopback."""
        folder.mkdir(parents=True, exist_ok=True)
        self.program = program
        self.folder = folder
        self.run = folder / "the run"
        self.config = folder / "cluster.toml"
        self.hosts = hosts
        self.http = f"{hosts.address('head')}:9464" if hosts else free_address()
        self.addresses = {name: f"{hosts.address(name)}:7001" if hosts else free_address() for name in roles}
        self.environment = {**os.environ, "TROUPE_SECRET": SECRET, "TROUPE_FAULTS": str(folder)}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.started: list[subprocess.Popen[bytes]] = []
        self.while_waiting: Callable[[], None] = lambda: None
        lines = [
            f"{key} = {json.dumps(value)}" for key, value in {**settings, "cluster.http": self.http}.items()
        ]
        for name, own in roles.items():
            lines += ["[[nodes]]", f'name = "{name}"', f'address = "{self.addresses[name]}"']
            lines += [f"roles = {json.dumps(list(own))}"]
        self.config.write_text("\n".join(lines) + "\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.started:
            process.kill()
            process.wait()

    def launch(
        self, label: str, words: Sequence[object], prefix: Sequence[str] = (), **variables: str
    ) -> None:
        self.spawn(label, [*prefix, self.program, *words, self.config, "--out", self.run], variables)

    def join(self, name: str, *words: object, cwd: Path | None = None, **variables: str) -> None:
        prefix = self.hosts.prefix(name) if self.hosts else []
        command = [*prefix, self.program, "join", self.addresses["head"], "--name", name, *words]
        self.spawn(name, command, variables, cwd)

    def ask(self, *words: object, **variables: str) -> "subprocess.CompletedProcess[str]":
        """Runs a command to its end, with the secret."""
        command = [str(self.program), *map(str, words)]
        return subprocess.run(
            command, env=self.environment | variables, capture_output=True, text=True, timeout=120
        )

    def spawn(
        self, label: str, command: Sequence[object], variables: dict[str, str], cwd: Path | None = None
    ) -> None:
        with (self.folder / f"{label}.log").open("ab") as log:
            process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=self.environment | variables, cwd=cwd
            )
        self.processes[label] = process
        self.started.append(process)

    def start(self, name: str, *words: object, prefix: Sequence[str] = (), **variables: str) -> None:
        prefix = [*(self.hosts.prefix(name) if self.hosts else []), *prefix]
        self.launch(name, ["node", "--name", name, "--resume", *words], prefix, **variables)

    def supervise(self, *words: object) -> None:
        del self.environment["TROUPE_SECRET"]
        self.launch("cluster", ["cluster", *words])

    def pid(self, name: str) -> int:
        if name in self.processes:
            return self.processes[name].pid

        def written() -> str | None:
            with suppress(FileNotFoundError):
                return (self.run / "nodes" / f"{name}.pid").read_text()
            return None

        return int(self.wait(f"{name} has a pid", written))

    def log(self, label: str) -> str:
        return (self.folder / f"{label}.log").read_text(errors="replace")

    def get(self, path: str) -> tuple[int, str]:
        """Status 0 is for no answer."""
        try:
            with DIRECT.open(f"http://{self.http}{path}", timeout=2) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def samples(self) -> dict[str, float]:
        found = re.findall(r"^troupe_(.*) (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        return {name: float(value) for name, value in found}

    def sample(self, name: str) -> float:
        return self.samples().get(name, 0)

    def wait(self, what: str, condition: Callable[[], T | None], seconds: float = 120) -> T:
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            if time.monotonic() > deadline:
                logs = "".join(f"\n--- {label}\n{self.log(label)[-3000:]}" for label in self.processes)
                raise TimeoutError(f"still not true after {seconds} s: {what}{logs}")
            self.while_waiting()
            time.sleep(0.05)
        return found

    def wait_for_steps(self, more: int = 1) -> None:
        """Until the count has risen by this much, over one unbroken stretch of training."""
        lowest = float("inf")

        def risen() -> bool:
            nonlocal lowest
            steps = self.samples().get("env_steps", lowest)
            lowest = min(lowest, steps)
            return steps - lowest >= more

        self.wait(f"{more} more steps", risen)

    def wait_until_up(self, *names: str) -> None:
        def all_up() -> bool:
            samples = self.samples()
            return all(samples.get(f'node_up{{node="{name}"}}') for name in names or self.addresses)

        self.wait("the nodes are up", all_up)

    def exit_status(self, label: str, seconds: float = 120) -> int:
        self.wait(f"{label} has exited", lambda: self.processes[label].poll() is not None, seconds)
        return self.processes[label].returncode

    def result(self) -> dict[str, Any]:
        return dict(json.loads((self.run / "result.json").read_text()))

    def lines(self, name: str) -> list[dict[str, Any]]:
        file = self.run / name
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []

    @contextmanager
    def frozen(self, *names: str) -> Iterator[None]:
        pids = [self.pid(name) for name in names]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        threads = [thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()]
        self.wait("they have stopped", lambda: all(state_of(thread) in "TZ" for thread in threads))
        yield
        for pid in pids:
            os.kill(pid, signal.SIGCONT)

    @contextmanager
    def without_checkpoints(self) -> Iterator[None]:
        """A file stands where their folder was."""
        folder, aside = self.run / "checkpoints", self.run / "checkpoints aside"
        with self.frozen("head"):
            folder.rename(aside)
            folder.touch()
        yield
        with self.frozen("head"):
            folder.unlink()
            aside.rename(folder)

    def saved_steps(self) -> int:
        """In the newest checkpoint."""
        while folders := sorted(path for path in self.run.glob("checkpoints/*") if path.name.isdigit()):
            try:
                return int(json.loads((folders[-1] / "progress.json").read_text())["tally"]["env_steps"])
            except FileNotFoundError:
                continue
        return 0
