"""What the benchmark and scenario commands share."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent.parent


@dataclass
class Run:
    result: dict[str, Any]
    process_seconds: float
    megabytes: float


def parser(description: str | None, names: Iterable[str]) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)} (default: all)")
    made.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="the folder of the built programs")
    return made


def chosen(names: Sequence[str], known: Iterable[str]) -> list[str]:
    everything = list(known)
    if unknown := [name for name in names if name not in everything]:
        sys.exit(f"there is no {unknown[0]}; there are {', '.join(everything)}")
    return list(names) or everything


def train(
    programs: Path,
    config: Path,
    settings: Sequence[str],
    cores: int | None = None,
    out: Path | None = None,
    verb: str = "train",
) -> Run:
    """Runs the ordinary command, on so many cores if that is given."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        folder = out or Path(scratch)
        command = [str(programs / "troupe"), verb, str(config), "--out", str(folder)]
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        start = time.perf_counter()
        process = subprocess.Popen(
            command + [f"--set={setting}" for setting in settings],
            stdout=subprocess.DEVNULL,
            stderr=log,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            log.seek(0)
            sys.exit(f"{config} failed:\n{log.read()}")
        return Run(json.loads((folder / "result.json").read_text()), seconds, usage.ru_maxrss * 1024 / 1e6)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")
