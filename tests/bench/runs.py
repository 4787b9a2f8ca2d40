"""What the benchmark and scenario commands share."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent.parent


@dataclass
class Run:
    result: dict[str, Any]
    reports: list[dict[str, Any]]
    process_seconds: float = 0
    megabytes: float = 0

    def total(self, name: str) -> float:
        """A metric that counts from the start of the run."""
        return float(self.result.get(name, 0))


def parser(description: str | None, names: Iterable[str] = ()) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    if names:
        made.add_argument(
            "names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)} (default: all)"
        )
    made.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="the folder of the built programs")
    return made


def chosen(names: Sequence[str], known: Iterable[str]) -> list[str]:
    everything = list(known)
    if unknown := [name for name in names if name not in everything]:
        sys.exit(f"there is no {unknown[0]}; there are {', '.join(everything)}")
    return list(names) or everything


def pin(cores: int | None) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def train(
    programs: Path,
    config: Path,
    settings: Sequence[str],
    cores: int | None = None,
    out: Path | None = None,
    verb: str = "train",
    program: str = "troupe",
) -> Run:
    """Runs the ordinary command, on so many cores if that is given."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        folder = out or Path(scratch)
        command = [str(programs / program), verb, str(config), "--out", str(folder)]
        start = time.perf_counter()
        process = subprocess.Popen(
            command + [f"--set={setting}" for setting in settings],
            stdout=subprocess.DEVNULL,
            stderr=log,
            preexec_fn=lambda: pin(cores),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            log.seek(0)
            sys.exit(f"{config} failed:\n{log.read()}")
        reports = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        return Run(
            json.loads((folder / "result.json").read_text()), reports, seconds, usage.ru_maxrss * 1024 / 1e6
        )


def train_with(programs: Path, settings: Mapping[str, object], cores: int | None = None) -> Run:
    """From settings alone, which may name the tests' environment."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        config.writelines(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        config.flush()
        return train(programs, Path(config.name), [], cores, program="faulty_troupe")


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")
