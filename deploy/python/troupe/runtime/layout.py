"""Values in an environment's own spaces, to and from rows of numbers. Spaces are in Troupe's JSON."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..envs.spaces import MASK, Row, entities_of, too_many

Space = Mapping[str, Any]


def shape_of(leaf: Space) -> tuple[int, ...]:
    if leaf["kind"] in ("box", "image"):
        return tuple(leaf.get("shape") or [leaf["size"]])
    return (
        ()
        if leaf["kind"] == "discrete"
        else (len(leaf["n"]) if leaf["kind"] == "multi_discrete" else leaf["n"],)
    )


def history_of(space: Space, image_frames: int = 1) -> tuple[Space, list[tuple[int, int]]]:
    """The space of one step's observation, and the size and the count of frames of each of its parts."""
    if space["kind"] == "image":
        channels, *sides = space["shape"]
        frame: Space = {**space, "shape": [channels // image_frames, *sides]}
        return frame, [(size_of(frame), image_frames)]
    if space.get("stacked"):
        frame = {**space["parts"][0], "name": space.get("name")}
        return frame, [(size_of(frame), len(space["parts"]))]
    if space["kind"] != "dict":
        return space, [(size_of(space), 1)]
    parts = [history_of(part) for part in space["parts"]]
    return {**space, "parts": [part for part, _ in parts]}, [run for _, runs in parts for run in runs]


def leaves_of(space: Space, value: Any, field: str) -> Iterator[tuple[Space, Any, str]]:
    if "parts" not in space:
        yield space, value, field
        return
    for place, part in enumerate(space["parts"]):
        key = part["name"] if space["kind"] == "dict" else place
        try:
            own = value[key]
        except (LookupError, TypeError):
            raise ValueError(f"{field} has no {key!r}") from None
        yield from leaves_of(part, own, f"{field}[{key!r}]")


def image_rows(image: Row, shape: tuple[int, ...], in_batch: bool) -> tuple[Row, bool] | None:
    """Its channels may come first or last, or be left out if there is one.

    So [1, height, width] is one image, unless the caller is known to have a batch.
    """
    channels, height, width = shape
    last = (height, width, channels)
    # Where both orders have one shape, the environment's was read as channels last.
    for form in [last, shape, *([(height, width)] if channels == 1 else [])]:
        for batched in (True,) if in_batch else (False, True):
            if image.shape[batched:] == form:
                batch = image if batched else image[None]
                return (batch.transpose(0, 3, 1, 2) if form == last else batch).reshape(
                    len(batch), -1
                ), batched
    return None


def set_row(space: Space, value: Any, field: str) -> Row:
    """From its entities one by one, or stacked."""
    entity, limit = space["entity"], space["max_entities"]
    is_stacked = isinstance(value, Mapping) or (
        entity["kind"] == "tuple"
        and isinstance(value, tuple)
        and any(isinstance(x, np.ndarray) for x in value)
    )
    entities = entities_of(value) if is_stacked else list(value)
    if len(entities) > limit:
        raise ValueError(too_many(field, len(entities), limit) + " for this policy")
    rows = [observation_rows(entity, one, False, f"an entity of {field}") for one in entities]
    if any(batched for _, batched in rows):
        raise ValueError(f"{field} is a batch of sets; pass one, or a list of them with episode_start")
    row = np.zeros(size_of(space), np.float32)
    row[: 1 + len(rows) * size_of(entity)] = np.concatenate([[len(rows)], *(own[0] for own, _ in rows)])
    return row


def set_rows(space: Space, value: Any, field: str, in_batch: bool) -> tuple[Row, bool]:
    return np.stack([set_row(space, one, field) for one in (value if in_batch else [value])]), in_batch


def leaf_rows(leaf: Space, value: Any, field: str, in_batch: bool) -> tuple[Row, bool]:
    if leaf["kind"] == "sequence":
        return set_rows(leaf, value, field, in_batch)
    shape, array = shape_of(leaf), np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{field} must hold numbers")
    if leaf["kind"] == "image" and (
        found := image_rows(array, shape, in_batch) or image_rows(array, shape, False)
    ):
        if array.dtype != np.uint8 and not np.array_equal(array, np.clip(np.rint(array), 0, 255)):
            raise ValueError(f"{field} has pixels that are not whole numbers from 0 to 255")
        return found
    size, batched = math.prod(shape), array.ndim > len(shape)
    # Choices in several dimensions are described as a list.
    if leaf["kind"] in ("multi_discrete", "multi_binary"):
        batched = batched and math.prod(array.shape[1:]) == size
        fits = batched or array.size == size
    else:
        fits = array.shape[batched:] == shape or array.size == size == 1
        # An export keeps no shape of a part that is not an image.
        if (
            not fits
            and leaf.get("name")
            and "shape" not in leaf
            and array.ndim > 1
            and size in (array.size, math.prod(array.shape[1:]))
        ):
            fits, batched = True, math.prod(array.shape[1:]) == size and (array.size > size or in_batch)
    if not fits:
        raise ValueError(
            f"{field} has the shape {array.shape}, and the policy takes {shape} or a batch of those"
        )
    rows = array.reshape(-1, size)
    return (rows - np.asarray(leaf["start"]) if "start" in leaf else rows), batched


def observation_rows(
    space: Space, observation: Any, in_batch: bool, field: str = "the observation"
) -> tuple[Row, bool]:
    """A row for each observation, and whether they came as a batch."""
    leaves = list(leaves_of(space, observation, field))
    # Nothing in a set's nesting tells a batch, so the other parts do.
    found = {i: leaf_rows(*leaf, in_batch) for i, leaf in enumerate(leaves) if leaf[0]["kind"] != "sequence"}
    in_batch = in_batch or any(batched for _, batched in found.values())
    parts = [found.get(i) or leaf_rows(*leaf, in_batch) for i, leaf in enumerate(leaves)]
    if len({len(rows) for rows, _ in parts}) > 1:
        raise ValueError("the parts of the observation are batches of different lengths")
    dtype = np.uint8 if space["kind"] == "image" else np.float32
    return np.concatenate([rows for rows, _ in parts], axis=1, dtype=dtype, casting="unsafe"), parts[0][1]


def split_mask(space: Space, observation: Any) -> tuple[Any, Any]:
    """An observation less any mask in it, as training takes one, and that mask."""
    if not isinstance(observation, Mapping) or MASK not in observation:
        return observation, None
    rest = [key for key in observation if key != MASK]
    names = {part["name"] for part in space.get("parts", [])}
    return (observation[rest[0]] if len(rest) == 1 and rest[0] not in names else observation), observation[
        MASK
    ]


def mask_rows(space: Space, mask: Any, rows: int) -> Row:
    """Flags for all the choices, or for each part of the action as Gymnasium's `sample` takes them."""
    if "parts" in space:
        by_parts = isinstance(mask, Mapping | tuple)
        own = [
            mask_rows(part, mask[part["name"] if isinstance(mask, Mapping) else place], rows)
            for place, part in enumerate(space["parts"] if by_parts else [])
            if choices_of(part)
        ]
        if by_parts:
            return np.concatenate(own, axis=1)
    if mask is None:
        return np.ones((rows, choices_of(space)), np.uint8)
    if isinstance(mask, tuple) and not np.isscalar(mask[0]):
        mask = np.concatenate([np.reshape(part, (rows, -1)) for part in mask], axis=1)
    flags = np.reshape(mask, (rows, -1))
    if space["kind"] == "multi_binary" and flags.shape[1] == space["n"] and flags.dtype != bool:
        flags = np.stack([flags != 1, flags != 0], axis=-1).reshape(rows, -1)
    return np.ascontiguousarray(flags != 0).view(np.uint8)


def choices_of(space: Space) -> int:
    if "parts" in space:
        return sum(map(choices_of, space["parts"]))
    return int(np.sum(space.get("n", 0))) * (2 if space["kind"] == "multi_binary" else 1)


def size_of(space: Space) -> int:
    if space["kind"] == "sequence":
        return 1 + int(space["max_entities"]) * size_of(space["entity"])
    return sum(map(size_of, space["parts"])) if "parts" in space else math.prod(shape_of(space))


def continuous_places(space: Space) -> list[bool]:
    """For each number of an action."""
    if "parts" in space:
        return [flag for part in space["parts"] for flag in continuous_places(part)]
    return [space["kind"] == "box"] * size_of(space)


def action_of(space: Space, numbers: Row) -> Any:
    """From one row, or from a batch of them."""
    if "parts" not in space:
        is_float = space["kind"] == "box" and space.get("whole") is not True
        return (numbers if is_float else numbers.astype(np.int64)).reshape(
            numbers.shape[:-1] + shape_of(space)
        )[()]
    ends = np.cumsum([size_of(part) for part in space["parts"]])
    parts = {
        part["name"]: action_of(part, own)
        for part, own in zip(space["parts"], np.split(numbers, ends[:-1], axis=-1), strict=True)
    }
    return parts if space["kind"] == "dict" else tuple(parts.values())
