"""The environments and the encoder of the runs that 0.2 stored. Later releases read each differently."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Shows(gym.Env):
    """Pays the size of its action times the first number that it showed, for five steps."""

    action_space = Discrete(3)

    def look(self):
        space = self.observation_space
        self.shown = (self.np_random.random(space.shape) * self.most).astype(space.dtype)
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look(), {}

    def step(self, action):
        reward, self.t = float(np.sum(action) * self.shown.flat[0] / self.most), self.t + 1
        return self.look(), reward, self.t == 5, False, {}


class Faint(Shows):
    observation_space, most = Box(0, 1e-4, (3,)), 1e-4


class Planes(Shows):
    observation_space, most = Box(0, 255, (7, 7, 8), np.uint8), 255


class Codes(Shows):
    observation_space, most = Box(0, 255, (8, 8), np.uint8), 3


class Table(Shows):
    observation_space, most = Box(-np.inf, np.inf, (32, 32)), 2


class Wide(Shows):
    observation_space, most = Box(0, 1, (3,)), 1
    action_space = Box(-5000, 5000, (1,))


class Nested(Codes):
    observation_space = Dict(board=Codes.observation_space, charge=Box(0, 1, (1,)))
    action_space = Dict(gear=Discrete(2), push=Box(-1, 1, (1,)))

    def look(self):
        self.shown = self.np_random.integers(3, size=(8, 8), dtype=np.uint8)
        return {"board": self.shown, "charge": self.np_random.random(1, np.float32)}

    def step(self, action):
        return super().step(action["gear"] + action["push"])


class LateMask(Faint):
    def step(self, action):
        return *super().step(action)[:4], {"action_mask": np.int8([1, 0, 0])}


def accents():
    from pettingzoo import ParallelEnv

    names = ["é_1", "é_2"]

    class Pair(ParallelEnv):
        possible_agents = names

        def observation_space(self, agent):
            return Box(0, 4, (1,))

        def action_space(self, agent):
            return Discrete(2)

        def reset(self, seed=None, options=None):
            self.t, self.agents = 0, list(names)
            return dict.fromkeys(names, np.zeros(1, np.float32)), {}

        def step(self, actions):
            self.t += 1
            self.agents = [] if self.t == 4 else self.agents
            seen, ended, cut = (dict.fromkeys(names, x) for x in [np.float32([self.t]), self.t == 4, False])
            return seen, {name: float(actions[name]) for name in names}, ended, cut, {}

    return Pair()


def encoder(space):
    from torch import nn

    return nn.Sequential(nn.Linear(space.shape[0], 4), nn.GELU())
