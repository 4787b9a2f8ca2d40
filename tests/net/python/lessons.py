"""Environments for a teacher that is shown other things than its student."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Text


class Exam(gym.Env):
    """Pays for the sign that `answer` shows plainly, and `hint` as a number."""

    action_space = Discrete(3)

    def __init__(self, worded=False, seeded=True):
        parts = {"answer": Box(0, 1, (3,)), "hint": Box(0, 2, (1,)), "noise": Box(0, 1, (2,))}
        self.observation_space = Dict(parts | ({"words": Text(4)} if worded else {}))
        self.seeded = seeded

    def observe(self):
        self.sign = int((self.np_random if self.seeded else np.random.default_rng()).integers(3))
        noise = self.np_random.random(2, np.float32)
        seen = {"answer": np.eye(3, dtype=np.float32)[self.sign], "hint": np.float32([self.sign])}
        seen |= {"noise": noise, "words": "pick"}
        return {key: seen[key] for key in self.observation_space}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 10
        return self.observe(), {}

    def step(self, action):
        reward = float(action == self.sign)
        self.left -= 1
        return self.observe(), reward, self.left == 0, False, {}


class Bonus(gym.RewardWrapper):
    def reward(self, reward):
        return 3 * reward
