"""Lays a data set's nested columns out as [rows, numbers], the way that Troupe stores their spaces."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Misfit
from .columns import Budget, arrays_of, each_array, sliced

Space = Mapping[str, Any]


def parts_of(space: Space) -> dict[str, Space]:
    return {part.get("name", str(place)): part for place, part in enumerate(space.get("parts", []))}


def choices_of(space: Space) -> list[int]:
    """How many each of its discrete numbers has."""
    if "parts" in space:
        return [count for part in space["parts"] for count in choices_of(part)]
    if space.get("kind") == "multi_binary":
        return [2] * int(space["n"])
    return [int(count) for count in np.ravel(space.get("n", []))]


def width_of(space: Space, one_hot: bool = False) -> int:
    """0 if the description does not say."""
    if "parts" in space:
        return sum(width_of(part, one_hot) for part in space["parts"])
    if "entity" in space:
        return 1 + int(space["max_entities"]) * width_of(space["entity"])
    if "n" in space:
        return (
            sum(choices_of(space)) if one_hot and space["kind"] != "multi_binary" else len(choices_of(space))
        )
    if "shape" in space:
        return int(math.prod(space["shape"]))
    bounds = [space[side] for side in ("low", "high") if isinstance(space.get(side), list)]
    return int(space.get("size", len(bounds[0]) if bounds else 0))


def numbers_of(column: Any, name: str) -> NDArray[Any]:
    array = np.asarray(column)
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise Misfit(f'the column "{name}" does not hold rows of numbers')
    return array


def from_one_hot(flags: NDArray[Any], name: str, space: Space, may_be_blank: bool) -> NDArray[Any]:
    """A row without any flag becomes NaN, if it `may_be_blank`."""
    blank = ((flags == 0) | (flags != flags)).all(1) & may_be_blank
    groups = np.split(flags, np.cumsum(choices_of(space))[:-1], axis=1)
    for group in groups:
        if (bad := np.flatnonzero((((group == 1).sum(1) != 1) | ((group != 0).sum(1) != 1)) & ~blank)).size:
            raise Misfit(
                f'the column "{name}" is as wide as its space one-hot, and row {bad[0]} is not one-hot'
            )
    choices: NDArray[Any] = np.stack([group.argmax(1) for group in groups], 1) + space.get("start", 0)
    return np.where(blank[:, None], np.nan, choices) if blank.any() else choices


def frames_of(column: Any, name: str, count: int) -> dict[str, Any]:
    """Gymnasium stacks frames along the first axis of each part."""
    column = each_array(column, np.asarray)
    if any(array.shape[1:2] != (count,) for array in arrays_of(column)):
        raise Misfit(f'the column "{name}" does not hold a stack of {count} frames in each row')
    return {str(frame): sliced(column, (slice(None), frame)) for frame in range(count)}


class Flattener:
    """With `sorted_keys`, a Dict that is already flat has its parts in sorted order, as RLlib's have."""

    def __init__(self, budget: Budget, sorted_keys: bool, may_be_blank: bool = False) -> None:
        self.budget, self.sorted_keys, self.may_be_blank = budget, sorted_keys, may_be_blank

    def side_by_side(self, pieces: Sequence[NDArray[Any]], name: str) -> NDArray[Any]:
        if len({len(piece) for piece in pieces}) != 1:
            raise Misfit(f'the parts of the column "{name}" differ in length')
        dtype = np.result_type(*{piece.dtype for piece in pieces})
        # One part of doubles would make an image eight times as large, and Troupe keeps floats.
        if dtype.itemsize > 4 and any(piece.itemsize == 1 for piece in pieces):
            dtype = np.dtype(np.float32)
        self.budget.charge(max(0, sum(piece.size * (dtype.itemsize - piece.itemsize) for piece in pieces)))
        return np.hstack(pieces, dtype=dtype, casting="unsafe")

    def nested(self, column: Mapping[str, Any], name: str, space: Space) -> NDArray[Any]:
        parts = parts_of(space)
        if not parts:
            if len(column) == 1:
                return self.flat(next(iter(column.values())), name, space)
            # As Gymnasium orders a Dict's parts or a Tuple's.
            parts = {
                key: {} for key in sorted(column, key=lambda key: (int(key) if key.isdigit() else 0, key))
            }
        if space.get("stacked") and not any(key in column for key in parts):
            column = dict(zip(parts, frames_of(column, name, len(parts)).values(), strict=True))
        pieces = []
        for key, part in parts.items():
            if key not in column:
                has = ", ".join(f'"{own}"' for own in list(column)[:40])
                raise Misfit(f'the column "{name}" has no part "{key}"; it has {has}')
            pieces.append(self.flat(column[key], f"{name}/{key}", part))
            if width_of(part) not in (0, width := pieces[-1].shape[1]):
                raise Misfit(
                    f'the column "{name}/{key}" has {width} numbers in a row, and needs {width_of(part)}'
                )
        if not pieces:
            raise Misfit(f'the column "{name}" does not hold rows of numbers')
        return self.side_by_side(pieces, name)

    def split(self, rows: NDArray[Any], space: Space, one_hot: bool) -> dict[str, NDArray[Any]]:
        parts = parts_of(space)
        keys = sorted(parts) if self.sorted_keys and space["kind"] == "dict" else list(parts)
        ends = np.cumsum([width_of(parts[key], one_hot) for key in keys])
        return dict(zip(keys, np.split(rows, ends[:-1], axis=1), strict=True))

    def flat(self, column: Any, name: str, space: Space) -> NDArray[Any]:
        if isinstance(column, Mapping):
            return self.nested(column, name, space)
        array, parts = numbers_of(column, name), parts_of(space)
        if space.get("stacked") and array.ndim > 2 and array.shape[1] == len(parts):
            return self.nested(dict(zip(parts, array.swapaxes(0, 1), strict=True)), name, space)
        if space.get("kind") == "image" and array.ndim > 3:
            channels, height, width = space["shape"]
            if array.shape[-3:] == (height, width, channels):
                array = np.moveaxis(array, -1, -3)
        rows = array.reshape(len(array), -1)
        one_hot = width_of(space) != rows.shape[1] == width_of(space, one_hot=True)
        if parts and (one_hot or (self.sorted_keys and rows.shape[1] == width_of(space))):
            return self.nested(self.split(rows, space, one_hot), name, space)
        return from_one_hot(rows, name, space, self.may_be_blank) if one_hot else rows

    def mask(self, column: Any, name: str, action: Space) -> NDArray[Any]:
        """A flag for each choice. A part that has no mask is free."""
        if isinstance(column, Mapping) and (parts := parts_of(action)):
            if unknown := [key for key in column if key not in parts]:
                raise Misfit(f'the column "{name}" has a part "{unknown[0]}", and the action does not')
            given = {key: self.mask(column[key], f"{name}/{key}", parts[key]) for key in column}
            rows = max(map(len, given.values()), default=0)
            pieces = []
            for key, part in parts.items():
                count = sum(choices_of(part))
                pieces.append(given.get(key, np.broadcast_to(True, (rows, count))))
                if (width := pieces[-1].shape[1]) != count:
                    raise Misfit(f'the column "{name}/{key}" has {width} flags in a row, and needs {count}')
            return self.side_by_side(pieces, name)
        flags = self.flat(column, name, {})
        if action.get("kind") == "multi_binary" and flags.shape[1] == action["n"]:
            # In Gymnasium's mask, 0 or 1 forces a switch, and 2 leaves it free.
            if (bad := np.argwhere(~np.isin(flags, (0, 1, 2)))).size:
                raise Misfit(
                    f'the column "{name}" has {flags[tuple(bad[0])]} in row {bad[0, 0]}, and takes 0, 1 or 2'
                )
            return np.stack([flags != 1, flags != 0], 2).reshape(len(flags), -1)
        return flags
