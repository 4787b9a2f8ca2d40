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


class Crowd(gymnasium.Env):
    """Two sets with numbers after each, and a picture. From `rush` steps on there are five cars."""

    def __init__(self, rush=10**9):
        point = spaces.Box(-50, 50, (2,))
        self.observation_space = spaces.Dict(
            a_cars=spaces.Sequence(point),
            b_speed=spaces.Box(0, 1000),
            c_camera=spaces.Box(0, 255, (1, 9, 9), np.uint8),
            d_people=spaces.Sequence(point),
            e_time=spaces.Box(0, 10),
        )
        self.action_space, self.rush, self.steps = spaces.Discrete(2), rush, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def look(self):
        rng = self.np_random
        cars = 5 if self.steps >= self.rush else rng.integers(4)
        return {
            "a_cars": tuple(rng.uniform(10, 50, (cars, 2)).astype(np.float32)),
            "b_speed": rng.uniform(0, 1000, 1).astype(np.float32),
            "c_camera": rng.integers(0, 256, (1, 9, 9), np.uint8),
            "d_people": tuple(rng.uniform(-5, 0, (rng.integers(4), 2)).astype(np.float32)),
            "e_time": np.array([self.time], np.float32),
        }

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        return self.look(), float(action), False, self.time == 7, {}
