"""The runs of a sweep, each of which is a `troupe train` and a `troupe eval`."""

import hashlib
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Settings = Mapping[str, Any]
EVALUATION_SEED = 1_000_000
# Student's t at 97.5%, from one degree of freedom on.
T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


class Refusal(Exception):
    """The sweep as it was asked for cannot be run."""


def as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_toml(str(key))} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    if hasattr(value, "tolist"):
        return as_toml(value.tolist())
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if not isinstance(value, int | float):
        raise TypeError(
            f"a setting cannot be {value!r:.80}; give a number, a flag, a string, a list or a dict"
        )
    return str(value).lower()


def write_whole(file: Path, contents: str | bytes) -> None:
    """A reader sees all of it or none."""
    partial = file.with_name(f"{file.name}.{uuid.uuid4().hex}.partial")
    partial.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    partial.replace(file)


def as_overrides(settings: Settings) -> list[str]:
    """None takes a setting away."""
    return [f"--set={key}={'' if value is None else as_toml(value)}" for key, value in settings.items()]


def summary(returns: Sequence[float]) -> dict[str, float | None]:
    """The mean with its 95% confidence interval, which one run cannot give."""
    mean = statistics.fmean(returns) if returns else None
    if mean is None or len(returns) == 1:
        return {"return": mean, "low": mean, "high": mean}
    freedom = len(returns) - 1
    t = T[freedom - 1] if freedom <= len(T) else 1.96 + 2.37 / freedom + 2.82 / freedom**2
    margin = t * statistics.stdev(returns) / len(returns) ** 0.5
    return {"return": mean, "low": mean - margin, "high": mean + margin}


def from_toml(text: str) -> Any:
    return importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli").loads(text)


def without_comments(config: str) -> str:
    return "".join(line for line in config.splitlines(keepends=True) if not line.startswith("#"))


class Runner:
    """A run's folder is named after its settings and seed, so a second sweep finds what was done."""

    def __init__(self, task: Mapping[str, Any]) -> None:
        self.task, self.out = task, Path(task["out"])
        self.seeds = range(task["first_seed"], task["first_seed"] + task["seeds"])
        self.common = [task["config"], *(f"--set={one}" for one in task["overrides"])]
        self.code = [f"--code={Path(file).parent}" for file in task["pickles"].values() if file]
        self.code += ["--trust"] if task["trust"] else []
        self.cores = task["cores"]

    def share_cores(self, runs: int) -> None:
        """Among those of the runs that will be under way at once."""
        self.cores = max(self.task["cores"] // max(min(self.task["jobs"], runs), 1), 1)

    def troupe(self, *words: object, log: Any = subprocess.PIPE) -> "subprocess.CompletedProcess[str]":
        command = [self.task["program"], *map(str, words), f"--parent={os.getpid()}"]
        return subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=log,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            env={**os.environ, "TROUPE_CORES": str(self.cores)},
        )

    def resolved(self, settings: Settings) -> str:
        return without_comments(self.checked(*self.common, *as_overrides(settings)))

    def resolved_again(self, config: str) -> str:
        """One that an earlier release resolved, with the options that have come since."""
        with tempfile.NamedTemporaryFile("w", suffix=".toml", encoding="utf-8") as file:
            file.write(config)
            file.flush()
            return without_comments(self.checked(file.name))

    def checked(self, *words: str) -> str:
        done = self.troupe("check", *words, *self.code)
        if done.returncode != 0:
            raise Refusal(done.stderr.strip().removeprefix("troupe: "))
        return done.stdout

    def records(self, settings: Settings) -> list[tuple[str, str]]:
        """The name and the checksum of any class that is the algorithm."""
        printed = self.checked(*self.common, *as_overrides(settings))
        return re.findall(r"^# record of (.+): (\w+)$", printed, re.MULTILINE)

    def folder(self, settings: Settings, seed: int) -> Path:
        name = hashlib.sha256(os.fsencode(as_toml(dict(sorted(settings.items()))))).hexdigest()[:10]
        return self.out / name / f"seed-{seed}"

    def own_mirror(self, settings: Settings, folder: Path) -> Settings:
        """Runs cannot share a place, so each has its folder's name within the sweep's."""
        try:
            place = from_toml(self.resolved(settings))["checkpoint"].get("mirror")
        except Refusal:
            return {}  # The run fails too, and its log says why.
        if not place:
            return {}
        start = place if place.endswith((":", "/")) else place + "/"
        return {"checkpoint.mirror": start + folder.relative_to(self.out).as_posix()}

    def score(self, settings: Settings, seed: int) -> float | None:
        """None if the run failed, and then its log says why."""
        folder = self.folder(settings, seed)
        kept, log_file = folder / "evaluation.json", folder / "log.txt"
        if not kept.exists():
            folder.mkdir(parents=True, exist_ok=True)
            overrides = as_overrides({**settings, "seed": seed, **self.own_mirror(settings, folder)})
            with log_file.open("a") as log:
                done = self.troupe(
                    "train", *self.common, *self.code, *overrides, "--out", folder, "--resume", log=log
                )
                if done.returncode == 0:
                    options = [f"--episodes={self.task['episodes']}", f"--seed={EVALUATION_SEED}"]
                    done = self.troupe("eval", folder, *options, "--trust", log=log)
            if done.returncode != 0:
                print(f"warning: {as_toml(settings)} failed on seed {seed}; see {log_file}", file=sys.stderr)
                return None
            write_whole(kept, done.stdout)
        score = float(json.loads(kept.read_text())["episode_return"])
        print(f"{as_toml(settings)}, seed {seed}: return {score:.4g}", file=sys.stderr)
        return score

    def entry(self, settings: Settings, scores: Sequence[float | None]) -> dict[str, Any]:
        finished = {seed: score for seed, score in zip(self.seeds, scores, strict=False) if score is not None}
        return {
            "settings": settings,
            **summary(list(finished.values())),
            "runs": [str(self.folder(settings, seed)) for seed in finished],
            "failed": len(scores) - len(finished),
            "stopped_early": len(scores) < len(self.seeds),
        }
