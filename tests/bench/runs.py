"""What the benchmark and scenario commands share."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent.parent
EVALUATION_SEED = 1000
PINNED = "config_version = 1\n"
"""Keeps a benchmark's work the same when the defaults change."""


@dataclass
class Run:
    result: dict[str, Any]
    reports: list[dict[str, Any]]
    process_seconds: float = 0
    megabytes: float = 0
    evaluation: dict[str, Any] = field(default_factory=dict)

    def total(self, name: str) -> float:
        """A metric that counts from the start of the run."""
        return float(self.result.get(name, 0))

    @property
    def update_seconds(self) -> float:
        return (self.total("seconds_gradients") + self.total("seconds_apply")) / self.total("updates")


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
    if unknown := [name for name in names if not fnmatch.filter(everything, name)]:
        sys.exit(f"there is no {unknown[0]}; there are {', '.join(everything)}")
    return [one for name in names for one in fnmatch.filter(everything, name)] or everything


def pin(cores: int | None) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def fma_peak(programs: Path) -> tuple[float, str]:
    """The best of several, since a busy host only ever lowers it, and a low peak flatters the result."""
    readings = [subprocess.check_output([programs / "fma_peak"], text=True).split() for _ in range(10)]
    return max((float(rate), instructions) for rate, instructions in readings)


def command_for(
    programs: Path,
    config: Path,
    settings: Sequence[str],
    folder: Path,
    verb: str = "train",
    program: str = "troupe",
) -> list[str]:
    overrides = [f"--set={setting}" for setting in settings]
    return [str(programs / program), verb, str(config), "--out", str(folder), *overrides]


def reports_of(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def evaluate(
    programs: Path, folder: Path, episodes: int, actions: str = "greedy", settings: Sequence[str] = ()
) -> dict[str, Any]:
    """The last policy's episodes, from starts that no run has trained on."""
    command = [str(programs / "troupe"), "eval", str(folder), f"--episodes={episodes}"]
    command += [f"--set={setting}" for setting in settings]
    return dict(
        json.loads(subprocess.check_output([*command, f"--actions={actions}", f"--seed={EVALUATION_SEED}"]))
    )


def train(
    programs: Path,
    config: Path,
    settings: Sequence[str],
    cores: int | None = None,
    out: Path | None = None,
    verb: str = "train",
    program: str = "troupe",
    episodes: int = 0,
    actions: str = "greedy",
    exact_memory: bool = False,
) -> Run:
    """Runs the ordinary command, on so many cores if that is given, and then evaluates any episodes.

    A child's peak memory starts at its parent's, so an exact reading needs the small GNU time between them.
    """
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        folder = out or Path(scratch)
        meter = ["time", "--format=%M"] if exact_memory else []
        start = time.perf_counter()
        process = subprocess.Popen(
            [*meter, *command_for(programs, config, settings, folder, verb, program)],
            stdout=subprocess.DEVNULL,
            stderr=log,
            preexec_fn=lambda: pin(cores),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if process.returncode != 0:
            sys.exit(f"{config} failed:\n{log.read()}")
        kilobytes = int(log.read().split()[-1]) if exact_memory else usage.ru_maxrss
        result = json.loads((folder / "result.json").read_text())
        evaluation = evaluate(programs, folder, episodes, actions) if episodes else {}
        return Run(result, reports_of(folder), seconds, kilobytes * 1024 / 1e6, evaluation)


def write_config(file: Path, settings: Mapping[str, object]) -> Path:
    file.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return file


def train_with(programs: Path, settings: Mapping[str, object], cores: int | None = None) -> Run:
    """From settings alone, which may name the tests' environment. The rest are pinned."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        pinned = write_config(Path(config.name), {"config_version": 1, **settings})
        return train(programs, pinned, [], cores, program="faulty_troupe")


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")
