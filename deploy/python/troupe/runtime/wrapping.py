"""The wrappers that a policy was trained behind."""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .. import paths
from ..envs.atari import preprocessed
from ..envs.inspection import kinds_in
from ..envs.making import wrapped

ATARI = "gymnasium.wrappers:AtariPreprocessing"


def names_of(settings: Mapping[str, Any]) -> list[str]:
    """From a config's `[env]` table."""
    named = [one["name"] if isinstance(one, Mapping) else one for one in settings.get("wrappers", [])]
    return [ATARI, *named] if settings.get("atari", False) is not False else named


def missing_from(env: Any, names: Sequence[str]) -> list[str]:
    """A wrapper is known by the name of its class, so one that a function makes is always missing."""
    classes = kinds_in(env)
    return [name for name in names if name.replace(":", ".").rpartition(".")[2] not in classes]


def apply(env: Any, settings: Mapping[str, Any]) -> Any:
    before = list(sys.path)
    sys.path[:0] = map(paths.with_raw_bytes, settings.get("python_path", []))
    try:
        if settings.get("atari", False) is not False:
            # As in an evaluation, an episode is a whole game.
            options = settings["atari"] if isinstance(settings["atari"], Mapping) else {}
            env = preprocessed(env, {**options, "episodic_life": False})
        return functools.reduce(wrapped, settings.get("wrappers", []), env)
    finally:
        sys.path[:] = before
