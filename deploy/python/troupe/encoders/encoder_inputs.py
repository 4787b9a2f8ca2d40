"""A model's flat inputs as the tensors that a user's encoder takes, and the space of those."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

Described = Mapping[str, Any]


def bounds_of(space: Described) -> tuple[Any, Any]:
    """JSON has null for an infinite one."""
    low, high = (np.array(space.get(key, byte), np.float32) for key, byte in [("low", 0), ("high", 255)])
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


class Leaf:
    """One tensor. Each frame of a stack adds a start."""

    def __init__(self, space: spaces.Space[Any], shape: Sequence[int], step: int = 1) -> None:
        self.own_space, self.shape, self.step = space, tuple(shape), step
        self.width = step * math.prod(shape)
        self.starts: list[int] = []

    def space(self) -> spaces.Space[Any]:
        frames, own = len(self.starts), self.own_space
        if frames == 1:
            return own
        low, high = (own.low, own.high) if isinstance(own, spaces.Box) else (0, 1)
        shape = (frames, *self.shape)
        return spaces.Box(np.full(shape, low, np.float32), np.full(shape, high, np.float32))

    def take(self, rows: Any) -> Any:
        frames = [
            rows[:, start + self.step - 1 : start + self.width : self.step].reshape(-1, *self.shape)
            for start in self.starts
        ]
        return frames[0].contiguous() if len(frames) == 1 else torch.stack(frames, 1)

    def fill(self, rows: Any) -> None:
        """With numbers that it could hold."""
        space = self.own_space
        for row in rows:
            for start in self.starts:
                numbers = np.asarray(spaces.flatten(space, space.sample()))
                numbers = numbers / (255 if space.dtype == np.uint8 else 1)
                if isinstance(space, spaces.Box):  # Some give the largest float for no bound.
                    numbers = np.where(np.abs(numbers) > 1e6, np.sin(numbers), numbers)
                row[start + self.step - 1 : start + self.width : self.step] = torch.from_numpy(numbers)


def leaf_for(space: Described) -> Leaf:
    kind = space["kind"]
    if kind == "multi_binary":
        return Leaf(spaces.MultiBinary(space["n"]), [space["n"]], step=2)
    if kind == "discrete":
        return Leaf(spaces.Discrete(space["n"]), [space["n"]])
    if kind == "multi_discrete":
        return Leaf(spaces.MultiDiscrete(space["n"]), [sum(space["n"])])
    shape = space.get("shape") or [space["size"]]
    low, high = (np.broadcast_to(bound, math.prod(shape)).reshape(shape) for bound in bounds_of(space))
    return Leaf(spaces.Box(low, high), shape)


def image_for(space: Described, shape: Sequence[int], scale: float) -> Leaf:
    """As in Stable-Baselines3, the space is one of bytes, and `forward` gets those over 255."""
    low, high = bounds_of(space)
    least, most = round(float(low.min()) * scale, 6), round(float(high.max()) * scale, 6)
    return Leaf(spaces.Box(0, 255, shape, np.uint8) if least >= 0 else spaces.Box(least, most, shape), shape)


class Inputs:
    """A row has the numbers that are in no image, with choices one-hot, and then each image."""

    def __init__(self, described: Described) -> None:
        self._observation = whole = described["observation"]
        images = described["images"]
        if whole["kind"] == "image":
            images = [{"name": "", "shape": whole["shape"], "scale": 1 / 255}]
        self._images = {image["name"]: image for image in images}
        self._leaves: dict[str, Leaf] = {}
        self.width = 0
        self._place(whole, "")
        for name in self._images:
            self._append(self._leaves[name])

    def space(self) -> spaces.Space[Any]:
        space: spaces.Space[Any] = self._nest(self._observation, "", Leaf.space, spaces.Dict, spaces.Tuple)
        return space

    def take(self, rows: Any) -> Any:
        return self._nest(self._observation, "", lambda leaf: leaf.take(rows), dict, tuple)

    def sample(self, count: int) -> Any:
        rows = torch.zeros(count, self.width)
        for seed, leaf in enumerate(self._leaves.values()):
            leaf.own_space.seed(seed)
            leaf.fill(rows)
        return rows

    def _append(self, leaf: Leaf) -> None:
        leaf.starts.append(self.width)
        self.width += leaf.width

    def _place(self, space: Described, name: str) -> None:
        if "parts" in space:
            for part in space["parts"]:
                self._place(part, name_of(part, space, name))
        elif image := self._images.get(name):
            self._leaves[name] = image_for(space, image["shape"], image["scale"])
        else:
            self._append(self._leaves.setdefault(name, leaf_for(space)))

    def _nest(self, space: Described, name: str, of_leaf: Any, as_dict: Any, as_tuple: Any) -> Any:
        if "parts" not in space:
            return of_leaf(self._leaves[name])
        parts = [
            (part["name"], self._nest(part, name_of(part, space, name), of_leaf, as_dict, as_tuple))
            for part in space["parts"][: 1 if space.get("stacked") else None]
        ]
        if space.get("stacked"):
            return parts[0][1]
        return as_dict(parts) if space["kind"] == "dict" else as_tuple(value for _, value in parts)


def name_of(part: Described, whole: Described, name: str) -> str:
    """The frames of a stack share its name."""
    return name if whole.get("stacked") else f"{name}.{part['name']}" if name else str(part["name"])
