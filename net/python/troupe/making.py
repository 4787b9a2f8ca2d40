"""Makes an environment from a config's `[env]` table."""

import functools
import importlib
import importlib.util
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from .errors import Misfit


def from_factory(name: str, arguments: Mapping[str, Any]) -> Any:
    module, _, attributes = name.partition(":")
    loaded = importlib.import_module(module)
    try:
        factory: Any = functools.reduce(getattr, attributes.split("."), loaded)
    except AttributeError:
        raise Misfit(f"the module {module} has no {attributes!r}") from None
    return factory(**arguments)


def from_registry(name: str, arguments: Mapping[str, Any], atari: bool) -> Any:
    # Importing it is what registers its games.
    unknown = name not in gymnasium.registry and importlib.util.find_spec("ale_py")
    if atari or unknown or name.startswith("ALE/") or "NoFrameskip" in name:
        ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    try:
        return gymnasium.make(name, **{"disable_env_checker": True, **arguments})
    except gymnasium.error.UnregisteredEnv as error:
        raise Misfit(str(error)) from None


def make(settings: Mapping[str, Any]) -> Any:
    arguments, atari = dict(settings["args"]), settings["atari"]
    if settings["factory"]:
        env = from_factory(settings["factory"], arguments)
    else:
        if atari:
            arguments = {"frameskip": 1, "obs_type": "ram", **arguments}
        elif settings["time_limit"]:
            arguments = {"max_episode_steps": settings["time_limit"], **arguments}
        env = from_registry(settings["id"], arguments, atari)
        if atari:
            # The preprocessing fetches the frames that it needs, and takes only their size from here.
            env.observation_space = gymnasium.spaces.Box(0, 255, env.unwrapped.ale.getScreenDims(), np.uint8)
    if atari:
        importlib.import_module("cv2").setNumThreads(1)
        env = gymnasium.wrappers.AtariPreprocessing(env)
    return env
