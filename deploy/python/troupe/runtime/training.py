"""Training and sweeps, which the `troupe` program carries out."""

import functools
import hashlib
import json
import operator
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
import tomllib
from tqdm.auto import tqdm

from .. import pickled
from ..authoring.algorithm import Algorithm
from ..sweeps.trials import as_overrides, as_toml, write_whole
from . import _native
from .author import author_of, name_of
from .command import Listener, call

Environment = str | Callable[..., Any]
Report = dict[str, Any]
Callback = Callable[[Report], object]
Method = str | type[Algorithm]
FilePath = str | os.PathLike[str]
# Their environments can be made by id in another process.
REGISTERING = ("ale_py.", "minigrid.", "highway_env.", "minatar.")
# Below these steps, reports come often enough to draw a curve.
SHORT_RUN = 500_000


@dataclass(frozen=True)
class Run:
    """A run folder. `troupe.load` takes its last policy from `folder`, or `folder / "best"`."""

    folder: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder).expanduser())

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, as the run resolved it."""
        tables = tomllib.loads((self.folder / "config.toml").read_text())
        return {key: table for key, table in tables.items() if key not in ("derived", "record")}

    @property
    def result(self) -> Report:
        """How it ended, with the last value of each metric."""
        return dict(json.loads((self.folder / "result.json").read_text()))

    @property
    def metrics(self) -> list[Report]:
        """Every report, oldest first, but for any line that a crash has torn."""
        reports = []
        for line in (self.folder / "metrics.jsonl").read_bytes().splitlines():
            with suppress(ValueError):
                reports.append(json.loads(line))
        return reports

    def video(self, file: FilePath, episodes: int = 1, *, trust: bool = False) -> Path:
        """Films up to three episodes of the last policy, as .mp4 or .gif, in place of any such file.

        A run that names code needs `trust` once, unless you started it.
        """
        flags = ["--trust"] if trust else []
        call("eval", self.folder, f"--video={os.fspath(file)}", f"--episodes={episodes}", "--force", *flags)
        return Path(file)


def name_or_callable(env: Environment) -> Environment:
    if not isinstance(env, str):
        if not callable(env):
            raise TypeError(
                f"give an id, or a callable that makes the environment, not a {type(env).__name__}"
            )
        return env
    if env in _native.environments() or env.startswith(("gymnasium:", "envpool:")):
        return env
    return functools.partial(gymnasium.make, env) if env in own_registrations() else f"gymnasium:{env}"


def in_this_process(name: Any) -> Any:
    """Another process cannot import a notebook, so what is named there is taken as a callable."""
    if isinstance(name, str) and name.startswith("__main__:"):
        return operator.attrgetter(name.partition(":")[2])(sys.modules["__main__"])
    return name


@functools.cache
def gymnasiums_own_ids() -> frozenset[str]:
    code = "import gymnasium; print(*gymnasium.registry)"
    return frozenset(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def own_registrations() -> dict[str, Any]:
    """Those that the training process would not find by their ids."""
    return {
        name: replace(spec, entry_point=in_this_process(spec.entry_point))
        for name, spec in gymnasium.registry.items()
        if name not in gymnasiums_own_ids() and not str(spec.entry_point).startswith(REGISTERING)
    }


def with_registrations(make: Callable[..., Any]) -> Callable[..., Any]:
    registrations = own_registrations()

    def registering(**arguments: Any) -> Any:
        gymnasium.registry.update(registrations)
        return make(**arguments)

    return registering if registrations else make


def new_folder(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    return Path(
        "runs", Path(tempfile.mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-", dir="runs")).name
    )


def folder_for(out: FilePath | None, name: str) -> Path:
    if out is not None and re.match(r"[A-Za-z][\w+-]+:/", os.fspath(out)):
        raise ValueError(
            f"{out} is a URL, and Troupe takes only local paths; give a folder where it is mounted"
        )
    return new_folder(name) if out is None else Path(out).expanduser()


def differs_from_kept(folder: Path, name: str, code: bytes) -> bool:
    kept = pickled.file_in(folder, name)
    return kept.exists() and pickled.essence(kept.read_bytes()) != pickled.essence(code)


def as_name(algorithm: Method | None) -> str | None:
    return algorithm if algorithm is None or isinstance(algorithm, str) else name_of(algorithm)


def settings_and_code(
    env: Environment | None, algorithm: Method | None, steps: int | None, settings: Mapping[str, Any] | None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Callables are pickled, under the names of `pickled.KEYS`."""
    given: dict[str, Any] = {"algorithm.name": as_name(algorithm), "stop.env_steps": steps}
    env, code = None if env is None else name_or_callable(env), {}
    if isinstance(env, str):
        given |= {"env.id": env, "env.factory": ""}
    elif env is not None:
        given |= {"env.id": "", "env.factory": pickled.FACTORY}
        code["environment"] = cloudpickle.dumps(with_registrations(env))
    chosen = {key: value for key, value in given.items() if value is not None} | dict(settings or {})
    if callable(encoder := in_this_process(chosen.get("model.torch"))):
        chosen["model.torch"], code["encoder"] = pickled.ENCODER, cloudpickle.dumps(encoder)
    return chosen, code


@contextmanager
def prepared(
    chosen: Mapping[str, Any],
    code: Mapping[str, bytes],
    config: FilePath | None,
    folder: Path,
    goes_on: bool = False,
) -> Iterator[list[str]]:
    """The program's arguments. It copies the code into the folder once that is its own."""
    if config is None and not goes_on and not {"env.id", "env.factory", "offline.path"} & chosen.keys():
        raise TypeError("give an environment or a config, or the folder of a run to resume")
    with tempfile.TemporaryDirectory() as scratch:
        for name, contents in code.items():
            pickled.file_in(Path(scratch), name).write_bytes(contents)
        if config is None and not goes_on:
            # Without restarts, the environment's first exception is raised at once.
            config = Path(scratch, "settings.toml")
            text = 'algorithm.name = "auto"\nworkers.max_restarts = 0\n'
            if (steps := chosen.get("stop.env_steps")) and steps < SHORT_RUN:
                text += f"report.every_env_steps = {max(int(steps) // 50, 1)}\n"
            config.write_text(text)
            if code or chosen.get("model.torch"):
                chosen = {"env.python_path": ".", **chosen}
        try:
            yield [
                *([os.fspath(config)] if config else []),
                *as_overrides(chosen),
                f"--out={folder}",
                f"--code={scratch}",
            ]
        except BaseException:
            with suppress(OSError):
                folder.rmdir()
            raise


class Printer(Listener):
    def show(self, text: str) -> None:
        print(text)


class Follower(Listener):
    """Passes a run's progress to the bar and the callbacks. A teacher's run may come before it."""

    def __init__(self, folder: Path, bar: Any, callbacks: Mapping[str, Callback | None]) -> None:
        self.folder, self.bar, self.callbacks = folder, bar, callbacks
        self.wants_episodes = callbacks["episode"] is not None
        self.has_begun = False

    def show(self, text: str) -> None:
        self.bar.write(text, file=sys.stderr)

    def on_event(self, kind: str, content: Any) -> None:
        if kind == "run":
            self.has_begun = Path(content).resolve() == self.folder.resolve()
        if kind == "run" or not self.has_begun:
            return
        if kind != "episode":
            self.bar.set_postfix({"return": content["episode_return"]}, refresh=False)
            self.bar.update(min(content["env_steps"], self.bar.total or content["env_steps"]) - self.bar.n)
        if (
            self.going
            and (callback := self.callbacks.get(kind))
            and (verdict := callback(content)) is not None
        ):
            self.going = bool(verdict)


def train(
    env: Environment | None = None,
    algorithm: Method | None = None,
    *,
    steps: int | None = None,
    config: FilePath | None = None,
    settings: Mapping[str, Any] | None = None,
    out: FilePath | None = None,
    resume: bool = False,
    callback: Callback | None = None,
    on_episode: Callback | None = None,
    progress: bool = True,
    trust: bool = False,
) -> Run:
    """Trains a policy and returns its run. `algorithm` is a name, or a class that derives from
    `troupe.Algorithm`; without one, "auto" chooses.

    `env` is an id, or a callable that makes an environment or a batched simulator. `settings` are options by
    their dotted keys, and go over any `config` file; None takes one away, and `model.torch` may be a
    callable.
    `callback` gets each report, and `on_episode` each training episode's `episode_return`, `episode_length`
    and `env_steps`. Either stops the run by returning False.

    With `resume`, the run in `out` goes on with all that is not given anew. If it names code, and you did not
    start it, it needs `trust` once.

    Raises ValueError for a wrong setting, and TrainingError if the run fails. Ctrl-C saves a checkpoint, and
    raises KeyboardInterrupt.
    """
    if resume and out is None:
        raise TypeError("resume needs out, the folder of the run")
    algorithm = in_this_process(algorithm)
    chosen, code = settings_and_code(env, algorithm, steps, settings)
    folder = folder_for(out, re.split(r"[:.]", chosen.get("algorithm.name") or "run")[-1])
    holds_run = (folder / "metrics.jsonl").exists()
    if holds_run and not resume:
        raise ValueError(f"{folder} already holds a run; pass resume=True to go on with it, or another out")
    if holds_run and "environment" in code and differs_from_kept(folder, "environment", code["environment"]):
        chosen.setdefault(
            "env.revision", hashlib.sha256(pickled.essence(code["environment"])).hexdigest()[:12]
        )
    flags = [flag for flag, wanted in {"--resume": resume, "--trust": trust}.items() if wanted]
    goes_on = holds_run and (folder / "config.toml").exists()
    with tqdm(total=steps, unit="step", unit_scale=True, disable=not progress) as bar:
        follower = Follower(folder, bar, {"report": callback, "episode": on_episode})
        with prepared(chosen, code, config, folder, goes_on) as words, author_of(algorithm) as author:
            try:
                call("train", *words, *flags, listener=follower, author=author)
            except KeyboardInterrupt as interrupt:
                if follower.has_begun:
                    interrupt.add_note(f"To go on: troupe.train(out={os.fspath(folder)!r}, resume=True)")
                raise
        run = Run(folder)
        if not follower.going and (result := run.result)["stopped_by"] == "signal":
            write_whole(folder / "result.json", json.dumps(result | {"stopped_by": "callback"}) + "\n")
    return run


def sweep(
    env: Environment | None = None,
    algorithm: Method | None = None,
    *,
    steps: int | None = None,
    config: FilePath | None = None,
    settings: Mapping[str, Any] | None = None,
    out: FilePath | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    search: Mapping[str, str] | None = None,
    trials: int | None = None,
    seeds: int = 3,
    resume: bool = False,
) -> list[dict[str, Any]]:
    """Trains each combination of `vary` on several seeds, or has Optuna choose `trials` from ranges such as
    `search={"algorithm.learning_rate": "log(1e-5, 1e-2)"}`. `algorithm.name` may vary over classes too.
    The other arguments are as for `train`.

    Returns the settings from the best to the worst, each with its `return`, `low`, `high` and `runs`. The
    same call with the same `out` goes on from what is there. A callable that may not be the same is refused
    then, unless `resume` says that it is.
    """
    vary = dict(vary or {})
    if rivals := [in_this_process(one) for one in vary.get("algorithm.name", [])]:
        vary["algorithm.name"] = list(map(as_name, rivals))
    options = [f"--vary={key}={as_toml(list(values))}" for key, values in vary.items()]
    options += [f"--search={key}={text}" for key, text in (search or {}).items()]
    options += [f"--seeds={seeds}", *([f"--trials={trials}"] if trials else [])]
    algorithm = in_this_process(algorithm)
    chosen, code = settings_and_code(env, algorithm, steps, settings)
    folder = folder_for(out, "sweep")
    has_begun = (folder / "sweep.json").exists()
    if has_begun and not resume and any(differs_from_kept(folder, *one) for one in code.items()):
        raise ValueError(
            f"{folder} holds a sweep of a callable that may differ; choose another out, or if it is the "
            "same, pass resume=True"
        )
    with prepared(chosen, code, config, folder) as words, author_of(algorithm, *rivals) as author:
        return list(json.loads(call("sweep", *words, *options, listener=Printer(), author=author) or "[]"))
