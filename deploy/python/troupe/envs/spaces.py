"""Gymnasium's spaces as Troupe stores them: a row of floats, or an image's bytes channel by channel."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..errors import Misfit

Row = NDArray[Any]
Path = tuple[Any, ...] | None  # The keys that lead to a part that `env.drop` could name.
MASK = "action_mask"
USUAL_ENTITIES = 64


def as_numbers(value: Any, shape: tuple[int, ...], field: str) -> Row:
    if type(value) is np.ndarray and value.shape == shape and value.dtype.kind in "biuf":
        return value
    try:
        array = np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)
    except ValueError:
        raise Misfit(f"{field} is a ragged list, and its space has the shape {shape}") from None
    if array.dtype.kind not in "biuf":
        raise Misfit(f"{field} is {value!r:.80}, and its space holds numbers")
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise Misfit(f"{field} has the shape {array.shape}, and its space has {shape}")
    return array.reshape(shape)


def flags_of(mask: Any, count: int, field: str) -> Row:
    def flat(value: Any) -> Row:
        is_nested = isinstance(value, tuple | list) or (
            isinstance(value, np.ndarray) and value.dtype == object
        )
        return (
            np.concatenate([flat(part) for part in value])
            if is_nested and len(value) and not np.isscalar(value[0])
            else np.ravel(value)
        )

    return as_numbers(flat(mask), (count,), f"the {MASK} for {field}")


class Codec:
    """`description` is the space in Troupe's JSON, as version 0.1 of the simulators' protocol has it. `field`
    names a value in errors."""

    description: dict[str, Any]
    field: str
    size: int
    dtype: type[np.generic] = np.float32
    choices = 0

    def write(self, value: Any, row: Row) -> None:
        raise NotImplementedError

    def read(self, row: Row) -> Any:
        raise NotImplementedError

    def write_rows(self, values: Any, rows: Row) -> None:
        """From a vector environment's batch, as is `read_rows` to one."""
        for value, row in zip(values, rows, strict=True):
            self.write(value, row)

    def read_rows(self, rows: Row) -> Any:
        raise NotImplementedError

    def rows_of(self, values: Any, rows: Any) -> Any:
        """Some of a batch, by a slice or by indices."""
        if type(values) is np.ndarray:
            return values[rows]
        if isinstance(values, tuple | list):
            return [values[row] for row in np.arange(len(values))[rows]]
        return values if values is None or isinstance(values, Mapping) else values[rows]

    @property
    def shaped(self) -> dict[str, Any]:
        """The description with all that is known of it."""
        return self.description

    def leaves(self) -> "list[Codec]":
        return [self]

    def write_mask(self, mask: Any, row: Row) -> None:
        """A flag for each choice, or any of the forms that Gymnasium's `sample` takes."""
        row[:] = 1 if mask is None else flags_of(mask, len(row), self.field) != 0

    def idle_row(self, mask: Any) -> Row:
        """An action that the mask allows, or failing that any."""
        flags = np.ones(self.choices, np.uint8)
        self.write_mask(mask, flags)
        return np.asarray(self.idle_rows(flags[None])[0])

    def idle_rows(self, flags: Row) -> Row:
        columns = []
        for leaf in self.leaves():
            if isinstance(leaf, BoxCodec):
                columns.append(
                    np.tile(np.clip(0.0, leaf.space.low, leaf.space.high).ravel(), (len(flags), 1))
                )
            for count in leaf.counts if isinstance(leaf, DiscreteCodec | ChoicesCodec) else []:
                columns.append(flags[:, :count].argmax(1)[:, None])
                flags = flags[:, count:]
        return np.hstack(columns).astype(np.float32)

    def any_allowed(self, mask: Any) -> Any:
        return self.read(self.idle_row(mask))


class BoxCodec(Codec):
    def __init__(self, space: spaces.Box, field: str) -> None:
        self.space, self.field, self.size = space, field, int(np.prod(space.shape))
        self.flat_shape = space.shape if len(space.shape) == 1 else None
        self.watch: Callable[[Any], None] | None = None  # A trial's, which is shown each batch of values.
        self.description = {"kind": "box", "low": self.bounds(space.low), "high": self.bounds(space.high)}

    @property
    def shaped(self) -> dict[str, Any]:
        bounds = {side: self.description[side] for side in ("low", "high")}
        return {
            "kind": "box",
            "shape": list(self.space.shape) or [1],
            "whole": np.dtype(self.space.dtype).kind != "f",
            **{side: values if len(set(values)) > 1 else values[0] for side, values in bounds.items()},
        }

    @staticmethod
    def bounds(values: Row) -> list[float | None]:
        largest = float(np.finfo(np.float32).max)
        return [bound if abs(bound) < largest else None for bound in values.astype(float).ravel().tolist()]

    def write(self, value: Any, row: Row) -> None:
        if type(value) is np.ndarray and value.shape == self.flat_shape and value.dtype.kind == "f":
            row[:] = value
        else:
            row[:] = as_numbers(value, self.space.shape, self.field).ravel()
        if self.watch:
            self.watch([value])

    def write_rows(self, values: Row, rows: Row) -> None:
        rows[:] = as_numbers(values, (len(rows), *self.space.shape), self.field).reshape(rows.shape)
        if self.watch:
            self.watch(values)

    def read_rows(self, rows: Row) -> Any:
        return self.read(rows, (len(rows),))

    def read(self, row: Row, batch: tuple[int, ...] = ()) -> Any:
        whole = np.dtype(self.space.dtype).kind != "f"
        action = (np.rint(row) if whole else row).astype(self.space.dtype).reshape(batch + self.space.shape)
        # A bound that float32 cannot hold may have been passed by its rounding.
        return action if action.dtype == np.float32 else np.clip(action, self.space.low, self.space.high)


class ImageCodec(Codec):
    dtype = np.uint8

    def __init__(self, space: spaces.Box, field: str, by_sides: bool) -> None:
        """The channels are the fewer. `by_sides`, two equal sides say first where they are, as in
        core/data/observation_layout.cpp."""
        self.shape, self.field, self.size = space.shape, field, int(np.prod(space.shape))
        self.channels_last = len(self.shape) == 3 and self.shape[2] <= self.shape[0]
        if by_sides and len(self.shape) == 3 and self.shape[1] in (self.shape[0], self.shape[2]):
            self.channels_last = self.shape[1] == self.shape[0]
        stored = (self.shape[2], *self.shape[:2]) if self.channels_last else (1, *self.shape)[-3:]
        self.description = {"kind": "image", "shape": list(stored)}

    @staticmethod
    def suits(space: spaces.Box) -> bool:
        full_range = space.dtype == np.uint8 and (space.low == 0).all() and (space.high == 255).all()
        return bool(full_range) and len(space.shape) in (2, 3)

    def write(self, value: Any, row: Row) -> None:
        self.write_rows(as_numbers(value, self.shape, self.field)[None], row[None])

    def write_rows(self, values: Any, rows: Row) -> None:
        images = as_numbers(values, (len(rows), *self.shape), self.field)
        if images.dtype != np.uint8 and not np.array_equal(images, np.clip(np.rint(images), 0, 255)):
            raise Misfit(f"{self.field} has pixels that are not whole numbers from 0 to 255")
        rows[:] = (images.transpose(0, 3, 1, 2) if self.channels_last else images).reshape(rows.shape)


class DiscreteCodec(Codec):
    size = 1

    def __init__(self, space: "spaces.Discrete[Any]", field: str) -> None:
        self.field, self.start, self.choices = field, int(space.start), int(space.n)
        self.counts = np.array([self.choices])
        self.description = {"kind": "discrete", "n": self.choices, "start": self.start}

    def write(self, value: Any, row: Row) -> None:
        number = value if type(value) is int else as_numbers(value, (), self.field).item()
        if not 0 <= number - self.start < self.choices or number % 1:
            last = self.start + self.choices - 1
            raise Misfit(f"{self.field} is {number}, and its space runs from {self.start} to {last}")
        row[0] = number - self.start

    def write_rows(self, values: Any, rows: Row) -> None:
        numbers = as_numbers(values, (len(rows),), self.field)
        rows[:, 0] = indices = numbers.astype(float) - self.start
        for wrong in numbers[~((indices >= 0) & (indices < self.choices) & (indices % 1 == 0))][:1]:
            self.write(wrong, rows[0])

    def read(self, row: Row) -> Any:
        return int(row.item(0)) + self.start

    def read_rows(self, rows: Row) -> Any:
        return rows[:, 0].astype(np.int64) + self.start


class ChoicesCodec(Codec):
    def __init__(self, space: "spaces.MultiDiscrete[Any] | spaces.MultiBinary", field: str) -> None:
        self.space, self.field, self.size = space, field, int(np.prod(space.shape))
        if isinstance(space, spaces.MultiBinary):
            self.counts, self.start = np.full(self.size, 2), np.zeros(self.size, int)
            self.description = {"kind": "multi_binary", "n": self.size}
        else:
            self.counts, self.start = space.nvec.ravel().astype(int), space.start.ravel().astype(int)
            self.description = {
                "kind": "multi_discrete",
                "n": self.counts.tolist(),
                "start": self.start.tolist(),
            }
        self.choices = int(self.counts.sum())

    def write(self, value: Any, row: Row) -> None:
        indices = as_numbers(value, self.space.shape, self.field).ravel() - self.start
        if not ((indices >= 0) & (indices < self.counts) & (indices % 1 == 0)).all():
            raise Misfit(f"{self.field} is {value!r:.80}, which is not in {self.space}")
        row[:] = indices

    def write_rows(self, values: Any, rows: Row) -> None:
        numbers = as_numbers(values, (len(rows), *self.space.shape), self.field)
        rows[:] = indices = numbers.reshape(rows.shape) - self.start
        for wrong in numbers[~((indices >= 0) & (indices < self.counts) & (indices % 1 == 0)).all(1)][:1]:
            self.write(wrong, rows[0])

    def read(self, row: Row) -> Any:
        return self.read_rows(row[None])[0]

    def read_rows(self, rows: Row) -> Any:
        return (rows.astype(int) + self.start).astype(self.space.dtype).reshape(len(rows), *self.space.shape)

    def write_mask(self, mask: Any, row: Row) -> None:
        """For a MultiBinary, Gymnasium has a number for each switch: 0 or 1 forces it, and 2 leaves it
        free."""
        if not isinstance(self.space, spaces.MultiBinary) or mask is None or np.size(mask) != self.size:
            return super().write_mask(mask, row)
        given = flags_of(mask, self.size, self.field)
        if given.dtype == bool or not np.isin(given, (0, 1, 2)).all():
            raise Misfit(f"the {MASK} for {self.field} must have 0, 1 or 2 for each switch, or two flags")
        row[0::2], row[1::2] = given != 1, given != 0


class PartsCodec(Codec):
    def __init__(self, space: "spaces.Dict | spaces.Tuple[Any]", field: str, path: Path, limit: int) -> None:
        self.field = field
        self.keyed = isinstance(space, spaces.Dict)
        self.parts: list[tuple[Any, Codec, slice]] = []
        self.size = 0
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            inner = (*path, key) if self.keyed and path is not None else None
            codec = codec_of(part, f"{field}[{key!r}]", inner, limit)
            self.parts.append((key, codec, slice(self.size, self.size + codec.size)))
            self.size += codec.size
            self.choices += codec.choices
        parts = [{"name": str(key), **codec.description} for key, codec, _ in self.parts]
        self.description = {"kind": "dict" if self.keyed else "tuple", "parts": parts}

    def check(self, value: Any) -> None:
        if not self.keyed and (
            not isinstance(value, tuple | list | np.ndarray) or len(value) != len(self.parts)
        ):
            raise Misfit(f"{self.field} is {value!r:.80}, and its space is a Tuple of {len(self.parts)}")
        is_table = type(value) is dict or isinstance(value, Mapping)
        for key, _, _ in self.parts if self.keyed else []:
            if not is_table or key not in value:
                raise Misfit(f"{self.field} has no {key!r}, which its Dict space has")

    def write(self, value: Any, row: Row) -> None:
        self.check(value)
        for key, codec, place in self.parts:
            codec.write(value[key], row[place])

    def write_rows(self, values: Any, rows: Row) -> None:
        self.check(values)
        for key, codec, place in self.parts:
            codec.write_rows(values[key], rows[:, place])

    def rows_of(self, values: Any, rows: Any) -> Any:
        self.check(values)
        parts = {key: codec.rows_of(values[key], rows) for key, codec, _ in self.parts}
        return parts if self.keyed else tuple(parts.values())

    def read_rows(self, rows: Row) -> Any:
        parts = {key: codec.read_rows(rows[:, place]) for key, codec, place in self.parts}
        return parts if self.keyed else tuple(parts.values())

    def read(self, row: Row) -> Any:
        parts = {key: codec.read(row[place]) for key, codec, place in self.parts}
        return parts if self.keyed else tuple(parts.values())

    @property
    def shaped(self) -> dict[str, Any]:
        parts = [{"name": str(key), **codec.shaped} for key, codec, _ in self.parts]
        return {"kind": "dict" if self.keyed else "tuple", "parts": parts}

    def leaves(self) -> list[Codec]:
        return [leaf for _, codec, _ in self.parts for leaf in codec.leaves()]

    def write_mask(self, mask: Any, row: Row) -> None:
        """A part that has no choices needs no mask, and `None` leaves one free."""
        by_parts = (
            isinstance(mask, tuple | list)
            and len(mask) == len(self.parts)
            and not any(map(np.isscalar, mask))
        )
        if not isinstance(mask, Mapping) and not by_parts:
            return super().write_mask(mask, row)
        for place, (key, codec, _) in enumerate(self.parts):
            if codec.choices and not by_parts and key not in mask:
                raise Misfit(f"the {MASK} for {self.field} has no {key!r}")
            if codec.choices:
                codec.write_mask(mask[place if by_parts else key], row[: codec.choices])
            row = row[codec.choices :]


def entities_of(value: Any) -> list[Any]:
    """Those of a Sequence with `stack=True`, whose parts each hold every entity's."""
    if isinstance(value, Mapping):
        columns = zip(*map(entities_of, value.values()), strict=True)
        return [dict(zip(value, parts, strict=True)) for parts in columns]
    return list(zip(*map(entities_of, value), strict=True) if isinstance(value, tuple) else value)


def too_many(field: str, count: int, limit: int) -> str:
    return f"{field} has {count} entities, and env.max_entities is {limit}"


class SequenceCodec(Codec):
    """The number of entities, and then room for `limit` of them."""

    def __init__(self, space: spaces.Sequence, field: str, limit: int) -> None:
        self.field, self.limit, self.is_stacked = field, limit, space.stack
        self.entity = codec_of(space.feature_space, f"an entity of {field}")
        self.size = 1 + limit * self.entity.size
        self.description = {"kind": "sequence", "entity": self.entity.shaped, "max_entities": limit}

    def write(self, value: Any, row: Row) -> None:
        is_table = isinstance(self.entity, BoxCodec)
        try:
            entities: Any = entities_of(value) if self.is_stacked and not is_table else value
            count = len(entities)
        except (TypeError, ValueError):
            raise Misfit(f"{self.field} is {value!r:.80}, and its space is a Sequence") from None
        if count > self.limit:
            raise Misfit(f"{too_many(self.field, count, self.limit)}; raise that, and resume")
        row[0], places = count, row[1:].reshape(self.limit, -1)
        places[count:] = 0
        if isinstance(self.entity, BoxCodec) and count:
            return self.entity.write_rows(entities, places[:count])
        for entity, place in zip(entities, places, strict=False):
            self.entity.write(entity, place)


def codec_of(space: spaces.Space[Any], field: str, path: Path = None, limit: int = 0) -> Codec:
    """With no `limit` on its entities, a Sequence is refused."""
    if isinstance(space, spaces.Sequence) and limit:
        return SequenceCodec(space, field, limit)
    if isinstance(space, spaces.Box):
        return BoxCodec(space, field)
    if isinstance(space, spaces.Discrete):
        return DiscreteCodec(space, field)
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return ChoicesCodec(space, field)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return PartsCodec(space, field, path, limit)
    remedy = f'; leave it out with env.drop = ["{".".join(map(str, path))}"]' if path else ""
    raise Misfit(
        f"the space of {field} is {space!r:.80}; Troupe takes Gymnasium's Box, Discrete, MultiDiscrete, "
        f"MultiBinary, Dict and Tuple, and in an observation a Sequence of those{remedy}"
    )


def observation_codec(
    space: spaces.Space[Any],
    field: str = "observation",
    path: Path = None,
    by_sides: bool = False,
    limit: int = USUAL_ENTITIES,
) -> Codec:
    field += "".join(f"[{key!r}]" for key in path or ())
    if isinstance(space, spaces.Box) and ImageCodec.suits(space):
        return ImageCodec(space, field, by_sides)
    return codec_of(space, field, path, limit)


def action_codec(space: spaces.Space[Any], field: str = "action") -> Codec:
    """A nested action is described as one Box or one MultiDiscrete, unless it mixes the two."""
    codec = codec_of(space, field)
    if not isinstance(codec, PartsCodec):
        return codec
    leaves = codec.leaves()
    if all(isinstance(leaf, BoxCodec) for leaf in leaves):
        bounds = {side: [x for leaf in leaves for x in leaf.description[side]] for side in ("low", "high")}
        codec.description = {"kind": "box", **bounds}
    elif not any(isinstance(leaf, BoxCodec) for leaf in leaves):
        counts = [leaf.counts if isinstance(leaf, ChoicesCodec) else leaf.choices for leaf in leaves]
        starts = [leaf.start for leaf in leaves if isinstance(leaf, ChoicesCodec | DiscreteCodec)]
        codec.description = {
            "kind": "multi_discrete",
            "n": np.hstack(counts).tolist(),
            "start": np.hstack(starts).tolist(),
        }
    return codec
