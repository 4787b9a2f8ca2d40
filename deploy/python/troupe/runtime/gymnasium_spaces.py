"""Spaces in Troupe's JSON, as Gymnasium's."""

from typing import Any

import numpy as np
from gymnasium import spaces

from .layout import Space, shape_of, size_of


def bound(space: Space, key: str, infinite: float) -> Any:
    """A missing one is infinite."""
    given = np.array(space.get(key), float)
    numbers = np.where(np.isnan(given), infinite, given)
    return np.broadcast_to(numbers, size_of(space)).reshape(shape_of(space))


def gymnasium_space(space: Space) -> spaces.Space[Any]:
    kind = space["kind"]
    if kind == "dict":
        return spaces.Dict([(part["name"], gymnasium_space(part)) for part in space["parts"]])
    if kind == "tuple":
        return spaces.Tuple([gymnasium_space(part) for part in space["parts"]])
    if kind == "sequence":
        return spaces.Sequence(gymnasium_space(space["entity"]))
    if kind == "image":
        return spaces.Box(0, 255, shape_of(space), np.uint8)
    if kind == "discrete":
        return spaces.Discrete(space["n"], start=int(np.sum(space.get("start", 0))))
    if kind == "multi_discrete":
        return spaces.MultiDiscrete(space["n"], start=np.broadcast_to(space.get("start", 0), len(space["n"])))
    if kind == "multi_binary":
        return spaces.MultiBinary(space["n"])
    low, high = bound(space, "low", -np.inf), bound(space, "high", np.inf)
    is_whole = space.get("whole") is True and np.isfinite([low, high]).all()
    is_bytes = is_whole and (low == 0).all() and (high == 255).all()
    dtype: Any = np.uint8 if is_bytes else np.int64 if is_whole else np.float32
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
