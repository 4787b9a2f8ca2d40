"""Makes an environment from a config's `[env]` table."""

import functools
import importlib
import importlib.util
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from .. import pickled
from ..errors import Misfit
from ..paths import named
from .atari import preprocessed
from .batches import map_leaves
from .dm import from_dm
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


class EnvPool(VectorEnv[Any, Any, Any]):
    """A pool takes its seed when it is made, so each new seed makes another. That may take minutes, so until
    the first a pool of one copy stands in."""

    def __init__(self, name: str, make_pool: Callable[..., Any], count: int) -> None:
        self.make_pool, self.pool, self.num_envs = make_pool, make_pool(num_envs=1), count
        self.is_seeded = False
        if self.pool.config.get("max_num_players", 1) > 1:
            raise Misfit(
                f"EnvPool's {name} is a game of several players, whose rows come in no fixed order; use "
                "PettingZoo's version of it"
            )
        self.spec = gymnasium.envs.registration.EnvSpec(
            name, max_episode_steps=self.pool.config["max_episode_steps"]
        )
        self.single_observation_space, self.single_action_space = (
            self.pool.observation_space,
            self.pool.action_space,
        )
        self.observation_space = gymnasium.vector.utils.batch_space(self.single_observation_space, count)
        self.action_space = gymnasium.vector.utils.batch_space(self.single_action_space, count)
        self.metadata = {"autoreset_mode": "NextStep"}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.pool, self.is_seeded = self.make_pool(num_envs=self.num_envs, seed=seed >> 1), True
        first = self.pool.reset()
        return (
            first
            if self.is_seeded
            else map_leaves(lambda one: np.repeat(one, self.num_envs, 0), tuple(first))
        )

    def step(self, actions: Any) -> Any:
        return self.pool.step(actions)


def pool_named(name: str, arguments: Mapping[str, Any], count: int) -> EnvPool:
    envpool = importlib.import_module("envpool")
    if name not in envpool.list_all_envs():
        raise Misfit(f"EnvPool has no environment {name!r}")
    if own := sorted({"num_envs", "batch_size", "seed"} & arguments.keys()):
        raise Misfit(f"Troupe sets EnvPool's {own[0]}; remove it from env.args")
    return EnvPool(name, functools.partial(envpool.make_gymnasium, name, **arguments), count)


def seedable(env: Any) -> Any:
    """A pool of a factory's would ignore every seed, so it is made again with its own options."""
    if "GymnasiumEnvPoolMixin" not in {kind.__name__ for kind in type(env).__mro__}:
        return env
    kind, spec, options = type(env), env.spec, env.config

    def make_pool(num_envs: int, **more: Any) -> Any:
        return kind(
            type(spec)(spec.gen_config(**options | more | {"num_envs": num_envs, "batch_size": num_envs}))
        )

    return EnvPool(kind.__name__, make_pool, options["num_envs"])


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
