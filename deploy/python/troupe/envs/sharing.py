"""Finds what an environment's copies change in common, which makes it matter how they share processes."""

import io
import os
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, islice
from operator import length_hint
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .games import layers
from .generators import Global

SOUND_PACKAGES = (
    "gymnasium",
    "pettingzoo",
    "ale_py",
    "builtins",
    "typing",
    "abc",
    __name__.partition(".")[0],
)
GPU_FILES = ("/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/dxg")
# In requests. After a trial, the values are looked at only as that count doubles.
WATCHED_EVERY = 64
# How far each shared value is looked into.
DEEPEST, MOST_ITEMS, MOST_VALUES, LARGEST_ARRAY = 4, 200, 2000, 100_000


def held_by_process() -> str:
    """What a second process would wait for, or take another of."""
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if os.readlink(f"/proc/self/fd/{descriptor}").startswith(GPU_FILES):
                return "memory on a GPU"
            if b" WRITE " in Path(f"/proc/self/fdinfo/{descriptor}").read_bytes():
                return "a lock on a file"
    return ""


def peak_bytes() -> int:
    """Of this process alone. What `getrusage` gives starts at the peak of the program that started it."""
    return 1024 * int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0])


def is_users(module: ModuleType) -> bool:
    """Whether it is neither Python's own nor installed."""
    file = vars(module).get("__file__")
    return (
        isinstance(file, str)
        and "-packages/" not in file
        and not file.startswith(sysconfig.get_path("stdlib"))
    )


class SharedValues:
    """The variables of the user's modules, those of the environment's classes and their modules, and
    whatever two copies both hold."""

    def __init__(self, envs: Sequence[Any]) -> None:
        modules = {
            name: vars(one)
            for name, one in list(sys.modules.items())
            if isinstance(one, ModuleType) and is_users(one)
        }
        classes = {kind for layer in layers(envs[0]) for kind in type(layer).__mro__}
        classes = {kind for kind in classes if kind.__module__.partition(".")[0] not in SOUND_PACKAGES}
        # A pickled class has globals that are in no module.
        for kind in classes:
            for method in vars(kind).values():
                if isinstance(method, FunctionType) and method.__module__ == kind.__module__:
                    modules[kind.__module__] = method.__globals__
        self.modules = {
            name: space for name, space in modules.items() if name.partition(".")[0] not in SOUND_PACKAGES
        }
        self.watched = {*self.modules, *(kind.__module__ for kind in classes)}
        classes |= {
            one
            for space in self.modules.values()
            for one in list(space.values())
            if isinstance(one, type) and one.__module__ in self.watched
        }
        self.classes = sorted(classes, key=lambda kind: kind.__qualname__)
        self.held: dict[str, Any] = {}
        self.values_left = 0
        self.before: dict[str, Any] = {}
        self.start_again(envs)

    def start_again(self, envs: Sequence[Any]) -> None:
        def attributes(env: Any) -> dict[str, Any]:
            return {
                name: value for layer in layers(env) for name, value in getattr(layer, "__dict__", {}).items()
            }

        theirs = {id(value) for env in envs[1:2] for value in attributes(env).values()}
        self.held = {name: value for name, value in attributes(envs[0]).items() if id(value) in theirs}
        self.before = self.contents()

    def changed(self) -> str:
        """The name of one that has."""
        return next(
            (name for name, content in self.contents().items() if self.before.get(name) != content), ""
        )

    def contents(self) -> dict[str, Any]:
        spaces: list[tuple[str, Mapping[str, Any]]] = [
            (kind.__qualname__, vars(kind)) for kind in self.classes
        ]
        found = {}
        for owner, space in [*spaces, *self.modules.items(), ("self", self.held)]:
            for name, value in list(space.items()):
                if not str(name).startswith("__"):
                    self.values_left = MOST_VALUES
                    found[f"{owner}.{name}"] = self.content_of(value, DEEPEST)
        return found

    def content_of(self, value: Any, depth: int) -> Any:
        self.values_left -= 1
        if value is None or isinstance(value, int | float | str | bytes | np.generic):
            return value if value == value else "NaN"
        if depth == 0 or self.values_left < 0 or isinstance(value, ModuleType | type | random.SystemRandom):
            return None
        if isinstance(value, np.ndarray):
            return value.shape, value.flat[:LARGEST_ARRAY].tobytes()
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return self.content_of(
                value.bit_generator.state if isinstance(value, np.random.Generator) else value.get_state(),
                DEEPEST,
            )
        if isinstance(value, random.Random):
            return value.getstate()
        if isinstance(value, dict | list | tuple | set | deque):
            items = value.values() if isinstance(value, dict) else value
            return len(value), [self.content_of(item, depth - 1) for item in list(islice(items, MOST_ITEMS))]
        if isinstance(value, FunctionType):
            own = value.__module__ in self.watched
            return (
                self.content_of([value.__defaults__, vars(value), *cells_of(value)], depth) if own else None
            )
        if type(value).__module__ in self.watched or isinstance(value, SimpleNamespace):
            return self.content_of(getattr(value, "__dict__", None), depth)
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            # One that does not show how far it has come counts as moving.
            return repr(value) if isinstance(value, count) else length_hint(value) or object()
        return None


def cells_of(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


class SharedFiles:
    """Those that two copies overwrite. Copies in one process take turns at them, and in two would collide."""

    def __init__(self, copy_at_work: Callable[[], int]) -> None:
        self.copy_at_work = copy_at_work
        self.writers: dict[str, int] = {}
        self.found = ""
        sys.addaudithook(self.hear)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path, flags = os.fsdecode(arguments[0]), arguments[2]
        overwrites = flags & (os.O_WRONLY | os.O_RDWR) and not flags & (os.O_APPEND | os.O_EXCL)
        if (
            overwrites
            and path != os.devnull
            and self.writers.setdefault(path, self.copy_at_work()) != self.copy_at_work()
        ):
            self.found = f"the file {path}"


class Watch:
    """It begins once the first copy has been made."""

    def __init__(self, first: Any, in_trial: bool, copy_at_work: Callable[[], int]) -> None:
        self.values = SharedValues([first])
        self.files = SharedFiles(copy_at_work) if in_trial else None
        self.generators_before = self.generators_now()
        self.found = ""

    @staticmethod
    def generators_now() -> Any:
        state: Any = np.random.get_state(legacy=False)
        return random.getstate(), repr(state["state"])

    def after_making(self) -> None:
        self.found = self.values.changed()
        if self.generators_now() != self.generators_before:
            self.found = "the global generator that they draw from as they are made"

    def sees_change(self, requests: int, generators: Sequence[Global]) -> bool:
        if self.found or requests % WATCHED_EVERY:
            return bool(self.found)
        if any(one.was_shared() for one in generators):
            self.found = "a global generator"
        elif self.files or requests.bit_count() == 1:
            self.found = self.values.changed() or (self.files.found if self.files else "")
        return bool(self.found)

    def remark(self) -> bytes:
        return self.found[:200].encode(errors="replace") if self.files else b""
