"""The spaces of a data set that comes without an environment."""

import json
import socket
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import framing
from ..errors import plainly
from .flattening import numbers_of
from .gathering import Reader, without_mask
from .naming import shown


def space_of(column: Any, name: str, is_part: bool = False) -> dict[str, Any]:
    """Numbers get no bounds, since the next may pass those that were seen. Parts go in Gymnasium's order."""
    if isinstance(column, Mapping):
        is_tuple = column.keys() == set(map(str, range(len(column))))
        keys = sorted(column, key=int) if is_tuple else sorted(column)
        parts = [{"name": key, **space_of(column[key], f"{name}/{key}", True)} for key in keys]
        return {"kind": "tuple" if is_tuple else "dict", "parts": parts}
    array = numbers_of(column, name)
    shape = list(array.shape[1:])
    if array.dtype != np.uint8 or len(shape) not in (2, 3) or array.max() < 128:
        return (
            {"kind": "box", "shape": shape}
            if len(shape) > 1
            else {"kind": "box", "size": int(np.prod(shape))}
        )
    if is_part:
        return {"kind": "box", "shape": shape, "low": 0, "high": 255, "whole": True}
    channels_last = len(shape) == 3 and (
        shape[1] == shape[0] if shape[1] in (shape[0], shape[2]) else shape[2] <= shape[0]
    )
    return {"kind": "image", "shape": [shape[2], *shape[:2]] if channels_last else [1, *shape][-3:]}


def stated_spaces(observation: Any, action: Any) -> dict[str, Any]:
    """Gymnasium's, as the bridge describes an environment's."""
    from gymnasium import spaces

    from ..envs.spaces import MASK, action_codec, observation_codec

    masked = isinstance(observation, spaces.Dict) and MASK in observation.spaces
    if masked:
        rest = [(key, part) for key, part in observation.items() if key != MASK]
        observation = rest[0][1] if len(rest) == 1 else spaces.Dict(rest)
    described = observation_codec(observation, by_sides=True).shaped
    return {"observation": described, "action": action_codec(action).shaped, "masked": masked}


def find_spaces(task: Mapping[str, Any]) -> dict[str, Any]:
    reader = Reader(task)
    columns, names = next(reader.sources())
    if columns.spaces:
        found = stated_spaces(*columns.spaces)
        return found | {"masked": found["masked"] or "mask" in names, "rewards": "reward" in names}
    seen = {"obs": reader.column(columns, names["obs"], {})}
    without_mask(seen, "obs", "mask", {})
    observation = space_of(seen["obs"], shown(names["obs"]))
    return {
        "observation": observation,
        "masked": "mask" in seen or "mask" in names,
        "rewards": "reward" in names,
    }


def send_spaces(connection: socket.socket, task: Mapping[str, Any]) -> None:
    with plainly():
        found = find_spaces(task)
    framing.send(connection, framing.OK, json.dumps(found).encode())
