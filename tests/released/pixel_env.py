"""The environments of the stored runs with images."""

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


class Camera(Pixels):
    """Version 0.1 flattened the image of this one, in `flattened/`."""

    observation_space = gym.spaces.Dict(camera=Pixels.observation_space, charge=gym.spaces.Box(0, 1, (1,)))
    action_space = gym.spaces.Discrete(3)

    def look(self):
        return {"camera": super().look(), "charge": self.np_random.random(1, np.float32)}

    def step(self, action):
        return super().step([action])
