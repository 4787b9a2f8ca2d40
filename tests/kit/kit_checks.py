"""What the GPU kit checks. Each check returns a line for the report, or raises `Failure`."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

TORCH_VERSION = "2.11"
MOST_LEARNING_SECONDS = 170


class Failure(Exception):
    pass


class Kit:
    """The unpacked archive."""

    def __init__(self, folder: Path, rehearsal: bool) -> None:
        self.folder = folder
        self.rehearsal = rehearsal
        self.device = "cpu" if rehearsal else "cuda:0"
        self.deadline = 0.0
        self.gpus = 0
        self.variables: dict[str, str] = {}

    def run(self, *command: object, **variables: str) -> str:
        words = [str(word) for word in command]
        try:
            done = subprocess.run(
                words,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=max(self.deadline - time.monotonic(), 0),
            )
        except subprocess.TimeoutExpired as late:
            said = (late.stdout or b"")[-3000:] + (late.stderr or b"")[-1000:]
            raise Failure(f"The time ran out: {' '.join(words)}\n{said.decode(errors='replace')}") from None
        except OSError as error:
            raise Failure(f"{error}. If programs may not run from there, set TMPDIR.") from None
        if done.returncode != 0:
            said_text = done.stdout[:12_000] + done.stderr[-4000:]
            raise Failure(f"Status {done.returncode}: {' '.join(words)}\n{said_text}")
        return done.stdout

    def plain_torch(self, *words: object) -> Any:
        return json.loads(self.run(sys.executable, self.folder / "plain_torch.py", *words))

    def train(self, config: Path, settings: Sequence[str]) -> list[dict[str, Any]]:
        """Returns its reports, and last its result."""
        out = Path(tempfile.mkdtemp(dir=self.folder)) / "run"
        given = [
            f"learners.device={self.device}",
            *(["model.backend=torch"] if self.rehearsal else []),
            *settings,
        ]
        words = ["train", config, "--out", out, *(f"--set={one}" for one in given)]
        result = self.run(self.folder / "bin/troupe", *words, **self.variables)
        return [json.loads(line) for line in [*(out / "metrics.jsonl").read_text().splitlines(), result]]

    def describe_machine(self) -> str:
        found = self.plain_torch("machine")
        if not found["version"].startswith(TORCH_VERSION + ".") or not found["cuda"]:
            raise Failure(f"The kit needs PyTorch {TORCH_VERSION} for CUDA, and this is {found['version']}.")
        self.gpus = len(found["gpus"])
        if self.gpus == 0 and not self.rehearsal:
            raise Failure("PyTorch finds no GPU.")
        torch = Path(found["folder"])
        libraries = [self.folder / "lib", torch / "lib", *torch.parent.glob("nvidia/*/lib")]
        self.variables = {
            "LD_LIBRARY_PATH": ":".join(
                filter(None, [*map(str, libraries), os.environ.get("LD_LIBRARY_PATH")])
            ),
            "TROUPE_TORCH_MODULE": str(self.folder / "lib/libtroupe_torch.so"),
        }
        troupe = self.run(self.folder / "bin/troupe", "--version", **self.variables).strip()
        gpus = ", ".join(found["gpus"]) or "no GPU"
        return f"{troupe}; PyTorch {found['version']}; {gpus}; {len(os.sched_getaffinity(0))} cores"

    def compare_with_cpu(self) -> str:
        real = {} if self.rehearsal else {"TROUPE_TEST_DEVICE": "cuda"}
        words = ["--source-file=*/device_test.cpp", "--no-colors"]
        printed = self.run(self.folder / "bin/device_tests", *words, **self.variables, **real)
        cases, assertions = (int(count) for count in re.findall(r"\| +(\d+) passed", printed))
        if cases == 0:
            raise Failure("No test ran.")
        return f"{cases} tests with {assertions:,} assertions"


@dataclass
class Learning:
    """An example that must reach its `stop.episode_return`."""

    example: str
    learners: int = 1
    central: bool = False

    @property
    def title(self) -> str:
        learners = " with two learners" if self.learners == 2 else ""
        return f"`{self.example}` learns{learners}{' through central inference' if self.central else ''}"

    def on(self, kit: Kit) -> Callable[[], str]:
        return partial(self.check, kit)

    def check(self, kit: Kit) -> str:
        settings = [f"learners.count={self.learners}"]
        if kit.gpus >= self.learners and not kit.rehearsal:
            settings += ["learners.device=cuda"]
        if self.central:
            settings += ["workers.inference=central", f"workers.device={kit.device}"]
        # Any one seed may miss.
        for seed in [1, 2]:
            seconds = max(min(kit.deadline - time.monotonic() - 15, MOST_LEARNING_SECONDS), 1)
            given = [*settings, f"seed={seed}", f"stop.seconds={seconds}"]
            result = kit.train(kit.folder / f"configs/{self.example}.toml", given)[-1]
            if result["stopped_by"] == "seconds":
                raise Failure(
                    f"Too slow to tell: after {seconds:.0f} s, {result['env_steps']:,} steps and "
                    f"{result['updates']:,} "
                    f"updates, seed {seed} had a return of {result['episode_return']}."
                )
            if result["stopped_by"] == "episode_return":
                return f"{result['episode_return']:.4g} after {result['env_steps']:,} steps of seed {seed}"
        raise Failure(f"Two seeds missed the target. The second ended at {result['episode_return']}.")


@dataclass
class Workload:
    """A benchmark's updates, on random numbers in its spaces."""

    name: str
    warmup: int
    updates: int
    rehearsed_updates: int

    def on(self, kit: Kit) -> Callable[[], str]:
        return partial(self.check, kit)

    def check(self, kit: Kit) -> str:
        updates = self.rehearsed_updates if kit.rehearsal else self.updates
        config = kit.folder / f"configs/{self.name}.toml"
        tables = tomllib.loads(config.read_text())
        settings = [
            f"{table}.{key}={json.dumps(value)}"
            for table in tables.keys() - {"config_version", "env", "stop"}
            for key, value in tables[table].items()
        ]
        settings += [f"config_version={tables['config_version']}"]
        settings += [f"plugins={kit.folder / 'lib/libshapes_env.so'}", f"env.id={self.name}"]
        settings += [f"stop.updates={self.warmup + updates}", "report.every_env_steps=1"]
        (kit.folder / "empty.toml").touch()
        reports = [
            one for one in kit.train(kit.folder / "empty.toml", settings) if one["updates"] >= self.warmup
        ]
        first, last = reports[0], reports[-1]
        if last["updates"] == first["updates"]:
            raise Failure("No report came between the warm-up and the end.")
        seconds = sum(
            last[f"seconds_{part}"] - first[f"seconds_{part}"] for part in ["prepare", "gradients", "apply"]
        )
        ours = seconds / (last["updates"] - first["updates"])
        theirs = kit.plain_torch(config, kit.device, updates)
        times = f"{1000 * ours:.3g} ms, and {1000 * theirs:.3g} ms in plain PyTorch"
        return f"{times}: {theirs / ours:.2f} times its speed"


# The longest come first.
LEARNING = [
    Learning("multi_pendulum_sac"),
    Learning("pendulum_sac", learners=2),
    Learning("multi_cartpole_dqn", learners=2),
    Learning("cartpole_dqn"),
    Learning("stateless_cartpole_ppo"),
    Learning("catch_ppo", central=True),
    Learning("cartpole_impala", central=True),
]
WORKLOADS = [Workload("ppo_breakout", 16, 320, 16), Workload("sac_halfcheetah", 200, 2000, 400)]
