"""Environments that could tell which other copies share their process."""

import fcntl
import functools
import itertools
import os
import random
import socket
import sys
import time
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
from quizzes import Quiz

GENERATOR = np.random.default_rng(1)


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
    """Every four copies have a level of their own."""

    made = 0

    def __init__(self):
        self.level, Numbered.made = Numbered.made // 4, Numbered.made + 1

    def score(self, answer):
        return super().score(answer) + self.level


class Sharing(Slow):
    """Its episodes never end."""

    clock = types.SimpleNamespace(steps=0)

    def __init__(self, way, first=0, deck=None):
        self.way, self.calm, self.deck, self.bonus = way, first, deck, 0

    def reset(self, *, seed=None, options=None):
        if seed is None and self.way == "generator":
            self.bonus = GENERATOR.random()
        if seed is None and self.way == "deck":
            self.bonus = next(self.deck)
        return super().reset(seed=seed)

    def step(self, action):
        self.calm -= 1
        if self.way == "clock" and self.calm < 0:
            self.clock.steps += 1
        if self.way == "file":
            Path("scratch").write_text(str(action))
        observation, reward, _, *rest = super().step(action)
        return observation, reward + self.bonus + self.clock.steps // 2000, False, *rest


@functools.cache
def only_deck():
    return itertools.cycle([1, 2, 3])


def dealt():
    return Sharing("deck", deck=only_deck())


class Windy(Slow):
    def __init__(self):
        self.wind = random.random()


@functools.cache
def take_licence():
    port = socket.socket(socket.AF_UNIX)
    port.bind(f"\0licence of {os.getppid()}")
    return port


@functools.cache
def wait_for_lock():
    file = open("lock", "w")  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def locked():
    wait_for_lock()
    return Slow()


def licensed():
    take_licence()
    return Slow()


def together():
    return gym.vector.SyncVectorEnv([Slow] * 4)


def huge(gigabytes):
    """As far as the peak of its process's memory shows."""
    (stepping,) = [module for name, module in sys.modules.items() if name.endswith(".envs.stepping")]
    stepping.peak_bytes = lambda: int(gigabytes * 1e9)
    return Slow()
