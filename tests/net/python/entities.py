"""Environments whose observations hold sets of entities."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Heaviest(gymnasium.Env):
    """Name the colour of the heaviest of up to `most` things."""

    def __init__(self, most=5, stack=False):
        thing = spaces.Dict(
            colour=spaces.Discrete(3, start=1), serial=spaces.Discrete(2000), weight=spaces.Box(100, 200)
        )
        self.observation_space = spaces.Dict(
            things=spaces.Sequence(thing, stack=stack), tilt=spaces.Box(-1, 1)
        )
        self.action_space, self.most, self.stack = spaces.Discrete(3, start=1), most, stack

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal(), {}

    def deal(self):
        rng, count = self.np_random, self.np_random.integers(1, self.most + 1)
        things = {
            "colour": rng.integers(1, 4, count),
            "serial": rng.integers(0, 4, count) * 600,
            "weight": rng.uniform(100, 200, (count, 1)).astype(np.float32),
        }
        self.answer = things["colour"][things["weight"].argmax()]
        listed = tuple({name: column[i] for name, column in things.items()} for i in range(count))
        return {"things": things if self.stack else listed, "tilt": np.zeros(1, np.float32)}

    def step(self, action):
        reward = float(action == self.answer)
        return self.deal(), reward, True, False, {}
