"""The faults of an environment that only its own process can see. core/run/env_trial.cpp acts on them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..errors import Misfit
from .agents import Agent
from .games import layers
from .spaces import BoxCodec, Row

OWN_PROCESSES = "set env.per_process = 1"
FORGETFUL = {
    "NormalizeObservation": "model.normalize_observations",
    "NormalizeReward": "algorithm.normalize_rewards",
    "VecNormalize": "model.normalize_observations",
}
WATCHED_OBSERVATIONS = 500
# Fewer of float32's values than this over a number's whole range are too few to learn from.
FEWEST_LEVELS = 16
LARGEST_CONTAINER = 100_000


def kinds_in(env: Any) -> set[str]:
    """The names of the classes of all its layers, and of those of a vector environment's first copy."""
    inner = [*layers(env)]
    inner += [layer for copy in getattr(inner[-1], "envs", [])[:1] for layer in layers(copy)]
    return {kind.__name__ for layer in inner for kind in type(layer).__mro__}


def remarks_on(env: Any, settings: Mapping[str, Any]) -> dict[str, list[str]]:
    """Its `warnings`, and its `objections` to a new run."""
    kinds, warnings, objections = kinds_in(env), list[str](), list[str]()
    for kind, remedy in FORGETFUL.items():
        if kind in kinds:
            (objections if settings["version"] > 2 and kind != "NormalizeReward" else warnings).append(
                f"the wrapper {kind} keeps statistics for each process that no checkpoint has, so "
                "evaluation, exports and a resume would differ from training; "
                f"remove it, and set {remedy} = true"
            )
    if "GymnasiumEnvPoolMixin" in kinds:
        warnings.append(
            "EnvPool ignores the seeds that reach it through a factory's wrappers, so all pools play alike; "
            'write env.id = "envpool:ID", and name those in env.wrappers'
        )
    # It keeps no record of this argument.
    arguments = {**settings["args"], **getattr(getattr(env, "spec", None), "kwargs", {})}
    if "AtariVectorEnv" in kinds and arguments.get("reward_clipping", True):
        warnings.append(
            "returns are sums of clipped rewards, not the game's scores, unless AtariVectorEnv was made with "
            "reward_clipping=False; give it that, and set env.clip_rewards = 1"
        )
    return {"warnings": warnings, "objections": objections}


def check_distinct(envs: Sequence[Any]) -> None:
    if len({id([env, *layers(env)][-1]) for env in envs}) < len(envs):
        raise Misfit(f"the factory returns the same environment at every call; {OWN_PROCESSES}")


class Precision:
    """Refuses an observation whose changes float32 would erase.

    Rounding alone also changes a float64 a little. So a number counts only if it is large, or if nothing else
    in the observation changes.
    """

    def __init__(self, agent: Agent) -> None:
        leaves = agent.observation.leaves()
        self.boxes = [leaf for leaf in leaves if isinstance(leaf, BoxCodec)]
        self.has_others = len(self.boxes) < len(leaves)
        self.ranges: dict[BoxCodec, tuple[Row, Row]] = {}
        self.left = WATCHED_OBSERVATIONS * len(self.boxes)
        for box in self.boxes:
            box.watch = partial(self.see, box)

    def see(self, box: BoxCodec, values: Any) -> None:
        rows = np.asarray(values).reshape(-1, box.size)
        low, high = self.ranges.get(box, (rows[0], rows[0]))
        self.ranges[box] = np.minimum(low, rows.min(0)), np.maximum(high, rows.max(0))
        self.left -= 1
        if self.left == 0:
            for one in self.boxes:
                one.watch = None
            self.judge()

    def judge(self) -> None:
        erased, others_change = [], self.has_others
        for box, (low, high) in self.ranges.items():
            size, spread = (
                np.maximum(abs(low.astype(float)), abs(high.astype(float))),
                high.astype(float) - low,
            )
            changes = spread > 1e-13 * size
            coarse = spread < FEWEST_LEVELS * np.spacing(size.astype(np.float32))
            rounded = low.dtype.itemsize > 4 if low.dtype.kind == "f" else size > 2**24
            lost = changes & coarse & rounded
            erased += [(size[i], spread[i], box.field, i) for i in np.flatnonzero(lost).tolist()]
            others_change = others_change or bool((changes & ~lost).any())
        size, spread, field, index = max(erased, default=(0, 0, "", 0))
        if erased and (size >= 1e6 or not others_change):
            raise Misfit(
                f"{field} is about {size:.3g} at index {index} and changes by only {spread:.3g}, which "
                "float32 cannot tell apart; subtract a reference value from it in the environment or a "
                "wrapper. If the policy does not need it, set env.trial = false"
            )


class SharedContainers:
    """Arrays, lists and dicts that two copies both reach, as attributes of their own or of their classes.

    It finds shared state where episodes do not repeat, so that no comparison of them could. One that grows is
    taken for a log or a cache.
    """

    def __init__(self, first: Any, second: Any) -> None:
        theirs = {id(value) for value in self.attributes(second).values()}
        self.before = {
            name: (value, len(value), content)
            for name, value in self.attributes(first).items()
            if id(value) in theirs and (content := self.content_of(value))
        }

    @staticmethod
    def attributes(env: Any) -> dict[str, Any]:
        holders = [holder for layer in layers(env) for holder in (*type(layer).__mro__, layer)]
        return {
            name: value
            for holder in holders
            for name, value in getattr(holder, "__dict__", {}).items()
            if isinstance(value, list | dict) or (isinstance(value, np.ndarray) and value.ndim > 0)
            if name != "metadata" and not name.startswith("__")
            if getattr(value, "size", len(value)) < LARGEST_CONTAINER
        }

    @staticmethod
    def content_of(value: Any) -> bytes:
        """Empty for one that holds more than plain data."""
        with suppress(TypeError, ValueError):
            return value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value).encode()
        return b""

    def check(self) -> None:
        for name, (value, length, content) in self.before.items():
            if len(value) == length and self.content_of(value) != content:
                raise Misfit(f"its copies in one process all write to the same {name!r}; {OWN_PROCESSES}")
