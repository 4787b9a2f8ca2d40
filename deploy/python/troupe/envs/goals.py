"""Rewards for goals in hindsight, through the goal API of Gymnasium-Robotics."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .agents import Agent
from .games import method_of
from .spaces import BoxCodec, Codec, PartsCodec, Row, as_numbers


class Judge:
    """Replay keeps no `info`, so each goal comes with an empty one."""

    def __init__(self, env: Any, goal: Codec, reward: Callable[..., Any]) -> None:
        self.goal, self.reward = goal, reward
        self.terminated = method_of(env, "compute_terminated")
        self.takes_batches = not isinstance(goal, PartsCodec)

    @staticmethod
    def of(env: Any, agents: list[Agent]) -> "Judge | None":
        reward = method_of(env, "compute_reward")
        nested = [agent.observation for agent in agents if isinstance(agent.observation, PartsCodec)]
        goals = [codec for whole in nested for key, codec, _ in whole.parts if key == "achieved_goal"]
        return Judge(env, goals[0], reward) if reward and goals else None

    def answer(self, numbers: Row) -> tuple[bytes, bytes]:
        """All the achieved goals and then all the desired ones, to rewards and flags."""
        achieved, desired = map(self.read, numbers.reshape(2, -1, self.goal.size))
        return self.rewards(achieved, desired).tobytes(), self.ends(achieved, desired).tobytes()

    def read(self, rows: Row) -> Any:
        if isinstance(self.goal, BoxCodec):
            return self.goal.read_rows(rows)
        values = [self.goal.read(row) for row in rows]
        return values if isinstance(self.goal, PartsCodec) else np.array(values)

    def rewards(self, achieved: Any, desired: Any) -> Row:
        """The API asks for a function that takes batches too, and many take only one goal."""
        if self.takes_batches:
            with suppress(Exception):  # One that is no matter of batches is raised again below.
                rewards = np.asarray(self.reward(achieved, desired, np.full(len(achieved), {})), np.float32)
                if rewards.shape == (len(achieved),):
                    return rewards
            self.takes_batches = False
        each = [self.reward(*pair, {}) for pair in zip(achieved, desired, strict=True)]
        return np.array([as_numbers(one, (), "the result of compute_reward()") for one in each], np.float32)

    def ends(self, achieved: Any, desired: Any) -> Row:
        """One goal at a time: given a batch, Gymnasium-Robotics' own give one answer for all of it."""
        if self.terminated:
            try:
                return np.array(
                    [bool(self.terminated(*pair, {})) for pair in zip(achieved, desired, strict=True)]
                )
            except NotImplementedError:
                self.terminated = None
        return np.zeros(len(achieved), bool)
