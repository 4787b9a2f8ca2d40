"""EnvPool's pools, as vector environments that take seeds."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from ..errors import Misfit
from .batches import map_leaves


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
