"""Environments that could tell which other copies share their process."""

import fcntl
import functools
import itertools
import os
import random
import time

import gymnasium as gym
import numpy as np
from quizzes import Quiz


class Slow(Quiz):
    """Its steps are worth a process, and it lists those that have taken one."""

    def step(self, action):
        time.sleep(1e-4)
        if not hasattr(self, "has_signed"):
            self.has_signed = True
            with open("pids", "a") as pids:
                print(os.getpid(), file=pids)
        return super().step(action)


class Gusty(Slow):
    """It draws from the global generators in steps, in resets, or only from some step on."""

    def __init__(self, in_steps="", in_resets="", first=0):
        self.in_steps, self.in_resets, self.calm, self.wind = in_steps, in_resets, first, 0.0

    @staticmethod
    def gust(sources):
        return ("numpy" in sources and np.random.normal()) + ("random" in sources and random.gauss(0, 1))

    def reset(self, **options):
        self.wind = self.gust(self.in_resets)
        return super().reset(**options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.calm -= 1
        return observation, reward + self.wind + (self.calm < 0 and self.gust(self.in_steps)), *rest


class Numbered(Slow):
    """Each copy has a level of its own."""

    levels = itertools.count()

    def __init__(self):
        self.level = next(self.levels)

    def score(self, answer):
        return super().score(answer) + self.level


@functools.cache
def take_licence():
    file = open("licence", "w")  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return file


def licensed():
    take_licence()
    return Slow()


def together():
    return gym.vector.SyncVectorEnv([Slow] * 4)


def huge():
    """As far as the peak of its process's memory shows."""
    import resource
    import types

    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    resource.getrusage = lambda _: types.SimpleNamespace(ru_maxrss=total // 1024 * 2 // 5)
    return Slow()
