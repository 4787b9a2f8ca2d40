"""Environments that do what real ones do, and what they should not."""

import os
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Counter(gymnasium.Env):
    """The observation is 100 x episode + time. It prints, and reuses a strided float64 array."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, truncate=False, as_list=False, notes=None, fault=None, **rest):
        self.length, self.truncate, self.as_list, self.fault = length, truncate, as_list, fault
        self.notes = notes and Path(notes)
        self.episode, self.memory = -1, np.zeros(4)
        self.note("made", repr(rest))

    def note(self, kind, text=""):
        if self.notes:
            with (self.notes / kind).open("a") as file:
                file.write(f"{os.getpid()} {text}\n")

    def observe(self):
        self.memory[::2] = 100 * self.episode + self.time, 0.5
        return self.memory[::2].tolist() if self.as_list else self.memory[::2]

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.note("seeds", seed)
            self.episode = -1
        self.episode, self.time = self.episode + 1, 0
        print("a new episode")
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        if (
            self.fault
            and self.episode == 2
            and (self.fault.endswith("!") or not (self.notes / "struck").exists())
        ):
            self.note("struck")
            {"raise": self.explode, "crash": os.abort, "hang": self.hang}[self.fault.rstrip("!")]()
        over = self.time == self.length
        info = {"time": np.int64(self.time), "deep": {"last": 7.0} if over else {}}
        return (
            self.observe(),
            np.float32(5 * self.time),
            over and not self.truncate,
            over and self.truncate,
            info,
        )

    def explode(self):
        raise ValueError("the joint broke")

    def hang(self):
        self.note("helper", subprocess.Popen(["sleep", "3600"]).pid)
        time.sleep(3600)

    def close(self):
        self.note("closed")


class Bandit(gymnasium.Env):
    """Pays for the action that the nested observation names. Both count from -1, and 2 is forbidden."""

    action_space = spaces.Discrete(4, start=-1)

    def __init__(self, mask_in="info", mistake=None):
        self.mask_in, self.mistake = mask_in, mistake
        inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])
        parts = {"goal": inner, "place": spaces.Box(-1, 1, (2, 2))}
        mask = {"action_mask": spaces.MultiBinary(4)} if mask_in == "observation" else {}
        self.observation_space = spaces.Dict(parts | mask)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = int(self.np_random.integers(-1, 2))
        observation = {"place": np.zeros((2, 2)), "goal": (self.goal, [0, 1])}
        mask = {"action_mask": np.array([1, 1, 1, 0], np.int8)}
        return (observation | mask, {}) if self.mask_in == "observation" else (observation, mask)

    def step(self, action):
        assert action in (-1, 0, 1), action
        reward = action == self.goal
        observation, info = self.reset()
        observation |= {
            "shape": {"place": np.zeros(3)},
            "scalar": {"place": 0.0},
            "text": {"place": "here"},
            "choice": {"goal": (2, [0, 1])},
            "bounds": {"place": np.full((2, 2), 3.0)},
            "nan": {"place": np.full((2, 2), np.nan)},
        }.get(self.mistake, {})
        if self.mistake == "missing":
            del observation["goal"]
        if self.mistake == "old":
            return observation, reward, True, info
        return observation, reward, False, True, info


class Picture(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (8, 9, 3), np.uint8)
    action_space = spaces.Dict({"a": spaces.Discrete(2, start=5), "b": spaces.MultiDiscrete([2, 3])})

    def reset(self, *, seed=None, options=None):
        return np.arange(216, dtype=np.uint8).reshape(8, 9, 3), {}

    def step(self, action):
        assert action in self.action_space
        return self.reset()[0], 0, True, False, {}


class Zoo:
    metadata = {}  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)


class Visitors(Zoo, ParallelEnv):
    """A acts in steps 0-1 and terminates. B acts in 0-4 and C in 3-4, and both are truncated."""

    possible_agents = ("a", "b", "c")

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, ["a", "b"]
        return {agent: [0] for agent in self.agents}, {}

    def step(self, actions):
        assert sorted(actions) == self.agents
        self.time += 1
        ended, cut = {"a": self.time == 2}, dict.fromkeys(self.agents, self.time == 5)
        self.agents = {2: ["b"], 3: ["b", "c"], 5: []}.get(self.time, self.agents)
        return (
            {agent: [self.time] for agent in {*actions, *self.agents}},
            dict.fromkeys(actions, 1),
            ended,
            cut,
            {},
        )


class Duel(Zoo, AECEnv):
    """A acts; B acts and A gets 2; A acts; B wins 1, and A loses 1."""

    possible_agents = ("a", "b")

    def reset(self, seed=None, options=None):
        self.time, self.agents, self.agent_selection = 0, ["a", "b"], "a"
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.infos = {"a": {}, "b": {}}

    def observe(self, agent):
        return [self.time]

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.time += 1
        self._cumulative_rewards[self.agent_selection] = 0
        self.rewards = {2: {"a": 2, "b": 0}, 4: {"a": -1, "b": 1}}.get(self.time, {"a": 0, "b": 0})
        self.terminations = dict.fromkeys(self.agents, self.time == 4)
        self._accumulate_rewards()
        self.agent_selection = "ab"[self.time % 2]
