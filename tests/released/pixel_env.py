"""The environment of the stored SAC run with convolutions."""

import gymnasium as gym
import numpy as np


class Pixels(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (9, 8, 3), np.uint8)
    action_space = gym.spaces.Box(-2, 2, (2,), np.float32)

    def look(self):
        return self.np_random.integers(0, 256, (9, 8, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        return self.look(), float(action[0]), bool(self.np_random.random() < 0.2), False, {}
