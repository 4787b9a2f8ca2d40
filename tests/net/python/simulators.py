"""Batched simulators with the interfaces of rsl_rl, Isaac Lab, ManiSkill and Stable-Baselines3, and a dm_env.

Each copy is a clock, as in `quizzes.Clock`: it observes 100 times its episode's number plus the step's. Odd
episodes time out after 2 steps, and even ones terminate after 3 to 5.
"""

import enum
import os
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete


def tensors(value, wanted=True):
    if not wanted:
        return value
    import torch

    if isinstance(value, dict):
        return {key: tensors(part) for key, part in value.items()}
    return torch.tensor(value)


class Clocks:
    max_episode_length = 1000

    def __init__(self, num_envs=3, torch=False, diary=""):
        self.num_envs, self.torch, self.gain = num_envs, torch, 1.0
        self.episode, self.episode_length_buf = np.ones(num_envs, int), np.zeros(num_envs, int)
        self.cfg, self.envs = SimpleNamespace(rewards={"bonus": 0.0}), [object()] * num_envs
        self.reward_manager = SimpleNamespace(cfg=dict(self.cfg.rewards))  # A copy, as in mjlab.
        if diary:
            with open(diary, "a") as file:
                print(os.getpid(), file=file)

    def groups(self):
        now = (100 * self.episode + self.episode_length_buf).astype(np.float32)[:, None]
        return {"policy": now, "critic": np.hstack([-now, -now])}

    def tick(self, actions):
        assert hasattr(actions, "detach") == self.torch
        assert len(actions) == self.num_envs
        self.episode_length_buf += 1
        time, odd = self.episode_length_buf, self.episode % 2 == 1
        timed_out = (odd & (time == 2)) | (time > self.max_episode_length)
        terminated = ~odd & (time == 3 + np.arange(self.num_envs) % 3)
        return self.gain * time + self.reward_manager.cfg["bonus"], terminated, timed_out

    def restart(self, which):
        self.episode[which] += 1
        self.episode_length_buf[which] = 0


class RslRl(Clocks):
    """Without `reset`, which its interface lacks. Before version 3 its groups were not one dict."""

    num_actions = 2

    def __init__(self, version=3, gives_last=False, **settings):
        super().__init__(**settings)
        self.version, self.gives_last = version, gives_last

    def get_observations(self):
        groups = tensors(self.groups(), self.torch)
        old = {1: groups["policy"], 2: (groups["policy"], {"observations": {"critic": groups["critic"]}})}
        return old.get(self.version, groups)

    def get_privileged_observations(self):
        return tensors(self.groups(), self.torch)["critic"]

    def step(self, actions):
        rewards, terminated, timed_out = self.tick(actions)
        extras = {"time_outs": timed_out, "log": {"/terms/ones": np.ones(self.num_envs), "nan": np.nan}}
        if self.gives_last:
            extras["final_obs"] = self.groups()
        self.restart(terminated | timed_out)
        groups, rewards, dones, extras = (
            tensors(part, self.torch)
            for part in (self.groups(), rewards, 1 * (terminated | timed_out), extras)
        )
        if self.version == 1:
            return groups["policy"], groups["critic"], rewards, dones, extras
        if self.version == 2:
            return groups["policy"], rewards, dones, extras | {"observations": {"critic": groups["critic"]}}
        return groups, rewards, dones, extras


GROUPS = Dict([("policy", Box(0, np.inf, (1,))), ("critic", Box(-np.inf, 0, (2,)))])


class IsaacLab(Clocks, gym.Env):
    """It resets within its step, and says so nowhere."""

    single_observation_space, single_action_space = GROUPS, Box(-1, 1, (2,))
    observation_space, action_space = GROUPS, single_action_space

    def reset(self, *, seed=None, options=None):
        self.restart(options["env_idx"].numpy() if options else slice(None))
        return tensors(self.groups()), {}

    def step(self, actions):
        rewards, terminated, timed_out = self.tick(actions)
        self.restart(terminated | timed_out)
        return *map(tensors, (self.groups(), rewards, terminated, timed_out)), {}


def isaac_lab():
    return gym.wrappers.OrderEnforcing(IsaacLab(torch=True))


class ManiSkill(IsaacLab):
    """It waits to be reset."""

    reconfiguration_freq = 0

    def step(self, actions):
        rewards, terminated, timed_out = self.tick(actions)
        return *map(tensors, (self.groups(), rewards, terminated, timed_out)), tensors(
            {"success": terminated}
        )


class ManiSkillVector(gym.vector.VectorEnv):
    auto_reset, num_envs = True, 3
    single_observation_space, single_action_space = GROUPS, Box(-1, 1, (2,))

    def __init__(self):
        self._env, self.metadata = ManiSkill(torch=True), {"autoreset_mode": "SameStep"}

    @property
    def unwrapped(self):
        return self._env

    def reset(self, *, seed=None, options=None):
        return self._env.reset(options=options)

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = self._env.step(actions)
        if (done := terminated | truncated).any():
            infos = {"final_observation": observations, "final_info": infos, "_final_info": done}
            observations = self.reset(options={"env_idx": done.nonzero()[:, 0]})[0]
        return observations, rewards, terminated, truncated, infos


class StableBaselines(Clocks):
    observation_space, action_space = GROUPS, Discrete(2)

    def __init__(self):
        super().__init__()
        # Isaac Lab's unwraps to the simulator.
        self.unwrapped, self.reset_infos = object(), [{}] * self.num_envs

    def step_wait(self): ...
    def env_method(self, *_): ...
    def seed(self, seed): ...

    def reset(self):
        self.restart(slice(None))
        return self.groups()

    def step(self, actions):
        rewards, terminated, timed_out = self.tick(actions)
        infos = [
            {"TimeLimit.truncated": own, "stats": {"time": time}}
            for own, time in zip(timed_out, self.episode_length_buf, strict=True)
        ]
        for index in np.flatnonzero(terminated | timed_out):
            infos[index]["terminal_observation"] = {key: part[index] for key, part in self.groups().items()}
            infos[index]["is_success"] = terminated[index]
        self.restart(terminated | timed_out)
        return self.groups(), rewards, terminated | timed_out, infos


class VecNormalize(StableBaselines):
    pass


class Dm(Clocks):
    Kind = enum.IntEnum("Kind", "FIRST MID LAST")

    def __init__(self):
        super().__init__(num_envs=1)

    def observation_spec(self):
        return {key: SimpleNamespace(shape=part.shape, dtype=part.dtype) for key, part in GROUPS.items()}

    def action_spec(self):
        return SimpleNamespace(num_values=2)

    def now(self, kind, reward=None, discount=None):
        observation = {key: part[0] for key, part in self.groups().items()}
        return SimpleNamespace(
            step_type=kind, reward=reward, discount=discount, observation=observation, last=lambda: kind == 3
        )

    def reset(self):
        self.restart(slice(None))
        return self.now(self.Kind.FIRST)

    def step(self, action):
        (reward,), (terminated,), (timed_out,) = self.tick([action])
        return self.now(
            self.Kind.LAST if terminated or timed_out else self.Kind.MID, reward, 1.0 - terminated
        )

    def close(self): ...


class Doubling(gym.vector.VectorObservationWrapper):
    def observations(self, observations):
        return {key: 2 * part for key, part in observations.items()}


class Mixed(gym.vector.VectorEnv):
    """Every kind of leaf, with a mask. It pays 1 for the choice that it shows, which the mask allows."""

    single_observation_space = Dict(
        camera=Box(0, 255, (8, 8, 3), np.uint8), cue=Discrete(3, start=5), keys=MultiDiscrete([2, 4])
    )
    single_action_space = Dict(choice=Discrete(3), force=Box(-1, 1, (2,)))

    def __init__(self, num_envs=8):
        self.num_envs, self.metadata, self.time = num_envs, {"autoreset_mode": "SameStep"}, 0

    def show(self):
        self.cue = self.np_random.integers(3, size=self.num_envs)
        self.mask = np.arange(3) != (self.cue[:, None] + 1) % 3
        camera, keys = np.zeros((self.num_envs, 8, 8, 3), np.uint8), np.ones((self.num_envs, 2), int)
        return {"camera": camera, "cue": self.cue + 5, "keys": keys}, {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, actions):
        assert actions["force"].shape == (self.num_envs, 2)
        assert self.mask[np.arange(self.num_envs), actions["choice"]].all()
        rewards, self.time = 1.0 * (actions["choice"] == self.cue), self.time + 1
        observations, infos = self.show()
        done = np.full(self.num_envs, self.time % 10 == 0)
        return observations, rewards, done, np.zeros_like(done), infos


def taxed():
    return gym.wrappers.vector.TransformReward(
        gym.make_vec("CartPole-v1", 4, "sync"), lambda reward: reward - 0.5
    )


class Fragile(gym.Env):
    """Its bounds mean "no limit". It pays `cfg.gain`."""

    observation_space, action_space = Box(0, 1, (1,)), Box(-1e6, 1e6, (1,))

    def __init__(self):
        self.cfg = SimpleNamespace(gain=1.0)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.cfg.gain if abs(action[0]) < 100 else np.nan, True, False, {}


def fragile():
    return gym.vector.SyncVectorEnv([Fragile] * 2, autoreset_mode="SameStep")
