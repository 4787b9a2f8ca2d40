"""Environments of our own, for the rows of `./run learning` about what people observe."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class Forage(gymnasium.Env[Any, Any]):
    """A point collects the berries among 2 to 16 things in a square, and avoids the stones.

    Each thing is seen by its place from the point, and whether it is a berry. Their `order` is "kept" through
    an episode, "shuffled" in each step, or by distance, "nearest" or "farthest" first. With `padded`, they
    fill the rows of a Box, each with a flag.
    """

    MOST, STEPS, REACH, SPEED = 16, 50, 0.15, 0.1

    def __init__(self, padded: bool = False, order: str = "kept") -> None:
        self.padded, self.order = padded, order
        self.action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = (
            spaces.Box(-2, 2, (self.MOST, 4))
            if padded
            else spaces.Sequence(spaces.Box(-2, 2, (3,)), stack=True)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.things = self.np_random.uniform(-1, 1, (self.np_random.integers(2, self.MOST + 1), 3))
        self.things[:, 2] = np.sign(self.things[:, 2] + 0.3)
        self.point, self.time = np.zeros(3), 0
        self.shuffler = np.random.default_rng(0)
        return self.seen(), {}

    def step(self, action: Any) -> Step:
        self.point[:2] = np.clip(self.point[:2] + self.SPEED * action, -1, 1)
        is_met = np.hypot(*(self.things - self.point)[:, :2].T) < self.REACH
        reward, self.things = float(self.things[is_met, 2].sum()), self.things[~is_met]
        self.time += 1
        return self.seen(), reward, False, self.time == self.STEPS, {}

    def seen(self) -> Any:
        things = (self.things - self.point).astype(np.float32)
        if self.order == "shuffled":
            things = self.shuffler.permutation(things)
        elif self.order != "kept":
            things = things[np.argsort(np.hypot(*things[:, :2].T) * (1 if self.order == "nearest" else -1))]
        if not self.padded:
            return things
        rows = np.zeros((self.MOST, 4), np.float32)
        rows[: len(things), :3], rows[: len(things), 3] = things, 1
        return rows


class Catalogue(gymnasium.Env[Any, Any]):
    """Each of `ids` items has one right answer of four. Items come by Zipf's law."""

    def __init__(self, ids: int = 50_000) -> None:
        self.observation_space, self.action_space = spaces.Discrete(ids), spaces.Discrete(4)
        self.answers = np.random.default_rng(0).integers(4, size=ids)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.items = (len(self.answers) ** self.np_random.random(21) - 1).astype(int).tolist()
        return self.items[-1], {}

    def step(self, action: Any) -> Step:
        is_right = action == self.answers[self.items.pop()]
        return self.items[-1], is_right / 20, len(self.items) == 1, False, {}
