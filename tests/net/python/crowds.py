"""PettingZoo environments whose agents come and go."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec


class Shift(ParallelEnv):
    """Four steps. `roster[t]` is who acts in step `t`. Each sees the step's number and is paid `pay[t]`."""

    metadata = {"name": "shift"}  # noqa: RUF012
    render_mode = None
    pay = (5.0, 5.0, 5.0, -5.0)
    infos = "Only the turn-based API gives this name a meaning."

    def __init__(self, roster=("ab", "ab", "ab", "ab"), masked=""):
        self.roster, self.masked = [*map(list, roster), []], masked
        self.possible_agents = sorted({name for names in roster for name in names})

    def observation_space(self, agent):
        return Box(0, 4, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def seen(self, names):
        observations = {name: np.array([self.time], np.float32) for name in names}
        return observations, {name: {"action_mask": [0, 1]} if name in self.masked else {} for name in names}

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, self.roster[0]
        return self.seen(self.agents)

    def step(self, actions):
        assert actions.keys() == set(self.agents)
        assert all(actions[name] == 1 for name in self.agents if name in self.masked)
        rewards = dict.fromkeys(self.agents, self.pay[self.time])
        self.time += 1
        self.agents = self.roster[self.time]
        names = [*rewards, *self.agents]
        observations, infos = self.seen(names)
        ended = {name: name not in self.agents for name in names}
        return observations, dict.fromkeys(names, 0.0) | rewards, ended, dict.fromkeys(names, False), infos


def in_turns(**given):
    return parallel_to_aec(Shift(**given))


class Hatchery(Shift):
    """Every agent has a name that no other has had. A hen stays, and a chick lives for two steps."""

    def __init__(self):
        self.masked, self.born = "", 0

    def reset(self, seed=None, options=None):
        self.born += 10
        hen, first, second = f"hen_{self.born}", f"chick_{self.born}", f"chick_{self.born + 1}"
        self.roster = [[hen], [hen, first], [hen, first, second], [hen, second], []]
        return super().reset()
