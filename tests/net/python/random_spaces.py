"""An environment whose spaces are drawn from a seed, and which notes all that it shows and is told."""

import json

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple


def draw_space(rng, images, depth=0):
    def size(low, high):
        return int(rng.integers(low, high + 1))

    def picture():
        sides = [size(7, 18), size(7, 18)]
        return [sides, [*sides, size(1, 3)], [size(1, 3), *sides], [2, *sides, size(1, 3)]][size(0, 3)]

    def parts():
        return [draw_space(rng, images, depth + 1) for _ in range(size(1 + (depth == 0), 3))]

    leaves = [
        lambda: Box(-size(1, 9), size(1, 9), [size(1, 3) for _ in range(size(1, 2))]),
        lambda: Box(-2, size(1, 9), (size(1, 2),), np.int64),
        lambda: Discrete(size(2, 5), start=size(-2, 2)),
        lambda: MultiDiscrete([size(2, 4), size(2, 4)], start=[size(-1, 1), 0]),
        lambda: MultiBinary(size(1, 3)),
    ]
    if images:
        leaves += [lambda: Box(0, 255, picture(), np.uint8)] * 2
        leaves += [lambda: Box(-1, 2, picture()), lambda: Box(0, 1, picture(), bool)]
    nests = [lambda: Tuple(parts()), lambda: Dict(list(zip("zay", parts(), strict=False)))]
    makers = nests if depth == 0 else leaves if depth == 2 else leaves + nests
    return makers[size(0, len(makers) - 1)]()


def listed(value):
    if isinstance(value, dict):
        return {key: listed(part) for key, part in value.items()}
    return [*map(listed, value)] if isinstance(value, tuple) else np.asarray(value).tolist()


class Drawn(gym.Env):
    def __init__(self, seed, notes=None):
        rng = np.random.default_rng(seed)
        self.observation_space, self.action_space = draw_space(rng, True), draw_space(rng, False)
        self.notes = notes

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.time, self.shown = 0, self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.notes:
            with open(self.notes, "a") as file:
                print(json.dumps({"obs": listed(self.shown), "action": listed(action)}), file=file)
        self.time, self.shown = self.time + 1, self.observation_space.sample()
        return self.shown, float(self.observation_space.np_random.normal()), self.time == 6, False, {}
