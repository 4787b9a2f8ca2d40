"""Makes an environment from a config's `[env]` table."""

import functools
import importlib
import importlib.util
import traceback
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from .. import pickled
from ..errors import Misfit
from ..paths import named
from .atari import preprocessed
from .dm import from_dm
from .pools import EnvPool, pool_named, seedable
from .simulators import as_vector, ready_for

if gymnasium.__version__.startswith("0."):
    raise Misfit(f"Troupe needs Gymnasium 1.0 or later, and this Python has {gymnasium.__version__}")

# Those that importing registers, by how their ids start.
REGISTERED_BY = {"MiniGrid-": "minigrid", "BabyAI-": "minigrid", "highway-": "highway_env"}


def from_registry(name: str, arguments: Mapping[str, Any], atari: bool) -> Any:
    if name not in gymnasium.registry:
        for start, module in REGISTERED_BY.items():
            if name.startswith(start):
                importlib.import_module(module)
        if (
            name.rpartition(":")[2].startswith("MinAtar/")
            and name.rpartition(":")[2] not in gymnasium.registry
        ):
            importlib.import_module("minatar.gym").register_envs()
    unknown = name not in gymnasium.registry and importlib.util.find_spec("ale_py")
    if atari or unknown or name.startswith("ALE/") or "NoFrameskip" in name:
        ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    try:
        return gymnasium.make(name, **{"disable_env_checker": True, **arguments})
    except Exception as error:
        if passed_through_other_code(error):
            raise
        raise Misfit(str(error)) from error


def passed_through_other_code(error: BaseException | None) -> bool:
    """What Gymnasium refuses by itself needs no traceback."""
    if error is None:
        return False
    modules = {frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)}
    others = any(name.partition(".")[0] not in ("gymnasium", "importlib") for name in modules - {__name__})
    return others or passed_through_other_code(error.__cause__)


def wrapped(env: Any, wrapper: Any) -> Any:
    given = wrapper if isinstance(wrapper, Mapping) else {"name": wrapper}
    name, arguments = given.get("name"), given.get("args", {})
    if (
        not isinstance(name, str)
        or ":" not in name
        or not isinstance(arguments, Mapping)
        or given.keys() - {"name", "args"}
    ):
        raise Misfit(
            f'env.wrappers has {wrapper!r:.80}; write "module:name", or '
            f'{{ name = "module:name", args = {{ ... }} }}'
        )
    make = named(name)
    if isinstance(make, type) and issubclass(make, gymnasium.Wrapper):
        env = from_dm(env)
        twin = getattr(gymnasium.wrappers.vector, make.__name__, None)
        if (
            twin
            and make.__module__.startswith("gymnasium.")
            and isinstance(batch := as_vector(env), VectorEnv)
        ):
            make, env = twin, batch
    return make(ready_for(make, env), **arguments)


def adapted(env: Any) -> Any:
    """As one of Gymnasium's or PettingZoo's, whatever its own interface."""
    return env if isinstance(env, EnvPool) else as_vector(from_dm(env))


def make(settings: Mapping[str, Any], count: int) -> Any:
    """Only EnvPool is told how many copies are wanted."""
    arguments, atari = dict(settings["args"]), settings["atari"] is not False
    if settings["factory"] == pickled.FACTORY:
        env = pickled.load("environment", settings["pickle"])(**arguments)
    elif settings["factory"]:
        env = named(settings["factory"])(**arguments)
    elif settings["envpool"]:
        if atari:
            raise Misfit("EnvPool has its own preprocessing, which env.args sets; remove env.atari")
        limit = {"max_episode_steps": settings["time_limit"]} if settings["time_limit"] else {}
        env = pool_named(settings["id"], limit | arguments, count)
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
        env = preprocessed(env, settings["atari"])
    return adapted(functools.reduce(wrapped, settings["wrappers"], seedable(env)))
