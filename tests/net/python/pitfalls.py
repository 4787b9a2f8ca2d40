"""Environments with the quirks of real ones. A `Quiz` is worth 10, of which guessing gets a third."""

import random
import types

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from quizzes import Quiz

UNBOUNDED = -np.inf, np.inf


class Lever(Quiz):
    """The signs ask for -0.5, 0 and 0.5 times `useful`, within bounds of `bound`."""

    def __init__(self, bound=1.0, useful=1.0, pay=1.0, smooth=False):
        self.action_space = Box(-bound, bound, (1,))
        self.useful, self.pay, self.smooth = useful, pay, smooth

    def score(self, answer):
        miss = abs(float(answer[0]) / self.useful - (self.sign - 1) / 2)
        return self.pay * (1 - miss**2 if self.smooth else max(0.0, 1 - miss))


class Sensors(Quiz):
    def __init__(self, scale=1.0, offset=0.0, dtype="float32", bounds=UNBOUNDED):
        self.observation_space = Box(*bounds, (3,), np.dtype(dtype))
        self.scale, self.offset = np.array(scale), np.array(offset)

    def observe(self):
        return (self.offset + self.scale * super().observe()).astype(self.observation_space.dtype)


class Boiler(Lever):
    observation_space = Box(*UNBOUNDED, (3,))

    def observe(self):
        return np.float32([350, 2e5, 900]) + np.float32([3, 800, 5]) * super().observe()


class Glitch(Lever):
    """For `steps` steps of each process, from step `at`, the observation or the reward is `size`."""

    observation_space = Box(*UNBOUNDED, (3,))
    count = 0

    def __init__(self, part, at=1005, steps=1, size=1e9):
        super().__init__()
        self.part, self.glitches, self.size = part, range(at, at + steps), size

    def step(self, action):
        observation, reward, *rest = super().step(action)
        Glitch.count += 1
        if Glitch.count in self.glitches:
            if self.part == "reward":
                return observation, -self.size, *rest
            return np.full(3, self.size, np.float32), reward, *rest
        return observation, reward, *rest


class Resting(Quiz):
    """Beside the sign, a float64 that only rounding moves."""

    observation_space = Box(*UNBOUNDED, (4,), np.float64)

    def observe(self):
        return np.append(super().observe(), 0.42 + 1e-9 * self.np_random.random())


class Lottery(gym.Env):
    """One step: 1 for staying out, and otherwise 2, or with a small chance a large loss."""

    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)

    def __init__(self, chance=0.1, loss=50.0):
        self.chance, self.loss = chance, loss

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([1]), {}

    def step(self, action):
        prize = -self.loss if self.np_random.random() < self.chance else 2.0
        return np.float32([1]), prize if action else 1.0, True, False, {}


class Grid(Quiz):
    """The cells of one kind, by the sign, are `lit` and the rest `dark`."""

    def __init__(self, shape, cells, bounds=UNBOUNDED, dtype="float32", dark=0.0, lit=1.0, nested=False):
        self.box = Box(*bounds, tuple(shape), np.dtype(dtype))
        self.observation_space = Dict(view=self.box, fuel=Box(0, 1, (1,))) if nested else self.box
        self.cells, self.dark, self.lit, self.nested = cells, dark, lit, nested

    def observe(self):
        grid, sign = np.full(self.box.shape, self.dark, self.box.dtype), self.sign
        places = {
            "columns": np.s_[:, sign::3],
            "last row": np.s_[-1, sign - 3],
            "one": np.s_[self.np_random.integers(len(grid)), 3 * sign + self.np_random.integers(2)],
            "plane": np.s_[..., sign],
            "last rows": np.s_[-2:, ..., sign],
        }
        grid[places[self.cells]] = self.lit
        return {"view": grid, "fuel": np.float32([1])} if self.nested else grid


ONLY_ONE = Quiz()


def same_object(wrapped=False):
    return gym.wrappers.TimeLimit(ONLY_ONE, 50) if wrapped else ONLY_ONE


WORLD = types.SimpleNamespace(sign=0)


class SharedWorld(Quiz):
    def observe(self):
        WORLD.sign = self.sign
        return super().observe()

    def score(self, answer):
        return answer == WORLD.sign


class Unseeded(Quiz):
    def ask(self):
        self.sign = int(np.random.default_rng().integers(3))
        return self.observe()


class SharedAndUnseeded(Unseeded):
    signs = [0]  # noqa: RUF012

    def observe(self):
        self.signs[0] = self.sign
        return super().observe()

    def score(self, answer):
        return answer == self.signs[0]


class GlobalDice(Quiz):
    """Its copies share the global generators, and nothing else."""

    def ask(self):
        self.sign = (random.randrange(3) + np.random.randint(3)) % 3
        return self.observe()


class Reseeds(Quiz):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=7)


class Hinted(Quiz):
    """It shows nothing. From question `first` on, its mask allows only the right answer."""

    def __init__(self, first=1):
        self.first = first

    def observe(self):
        return np.zeros(3, np.float32)

    def hints(self):
        return {"action_mask": np.arange(3) == self.sign} if self.asked >= self.first else {}


def hinted_together():
    return gym.vector.SyncVectorEnv([Hinted] * 4)


class RewardList(Quiz):
    observation_space = Tuple([Quiz.observation_space] * 2)

    def observe(self):
        return super().observe(), super().observe()

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, [reward, reward], *rest


class Fragile(Quiz):
    def __init__(self, steps):
        self.left = steps

    def step(self, action):
        self.left -= 1
        if self.left == 0:
            raise RuntimeError("the solver diverged")
        return super().step(action)


class Counted(Quiz):
    """It writes a line to the file `calls` for each step."""

    def step(self, action):
        with open("calls", "a") as file:
            file.write("\n")
        return super().step(action)


class Fog(gym.Env):
    """Two cells look alike, and the way on is left in one and right in the other. No fixed choice works."""

    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.cell += int(action == self.cell)
        self.steps += 1
        return np.float32([0]), -1.0, self.cell == 2, self.steps == 60, {}


class Runners(gym.vector.VectorEnv):
    """Its copies count their steps to 9 and to 4. It declares no autoreset mode. Step `paid` pays 100."""

    num_envs, lengths = 2, np.array([9, 4])
    single_observation_space, single_action_space = Box(0, 9, (1,)), Discrete(2)

    def __init__(self, same_step, paid=1, key="", blind=False):
        self.same_step, self.paid, self.key, self.blind = same_step, paid, key, blind
        with open("made", "a") as file:
            file.write("\n")

    def look(self):
        return self.steps[:, None].astype(np.float32) * (not self.blind)

    def reset(self, *, seed=None, options=None):
        self.steps, self.over = np.zeros(2, int), np.zeros(2, bool)
        return self.look(), {}

    def step(self, actions):
        self.steps = np.where(self.over & (not self.same_step), 0, self.steps + 1)
        rewards, self.over, info = 100.0 * (self.steps == self.paid), self.steps == self.lengths, {}
        if self.same_step and self.over.any():
            info = {self.key: self.look(), f"_{self.key}": self.over} if self.key else {}
            self.steps[self.over] = 0
        return self.look(), rewards, self.over, np.zeros(2, bool), info


def wages(names=("a", "b"), in_turns=False, pays_the_dead=False):
    """Each agent is paid 1, 2, 4 and 8."""
    from pettingzoo import ParallelEnv
    from pettingzoo.utils.conversions import parallel_to_aec_wrapper

    class Wages(ParallelEnv):
        possible_agents, metadata, render_mode = list(names), {}, None

        def observation_space(self, agent):
            return Box(0, 4, (1,))

        def action_space(self, agent):
            return Discrete(2)

        def reset(self, seed=None, options=None):
            self.day, self.agents = 0, list(names)
            return dict.fromkeys(names, np.float32([0])), {name: {} for name in names}

        def step(self, actions):
            self.day += 1
            self.agents = [] if self.day == 4 else self.agents
            each = np.float32([self.day]), 2.0 ** (self.day - 1), self.day == 4, False, {}
            return tuple(dict.fromkeys(names, value) for value in each)

    class PaysTheDead(parallel_to_aec_wrapper):
        """As Shimmy's OpenSpiel does, it adds the last rewards up again whenever it removes an agent."""

        def step(self, action):
            last = dict(self.rewards)
            super().step(action)
            for name in self.agents if action is None else []:
                self._cumulative_rewards[name] += last[name]

    return (PaysTheDead if pays_the_dead else parallel_to_aec_wrapper)(Wages()) if in_turns else Wages()


def arcade(**options):
    from ale_py.vector_env import AtariVectorEnv

    return AtariVectorEnv("space_invaders", 1, max_num_frames_per_episode=200, **options)


class Keyed(Quiz):
    """Gymnasium sorts a Dict's keys, so the name decides whether the sign comes before the noise."""

    def __init__(self, name="cue"):
        self.name, self.observation_space = name, Dict({name: Box(0, 1, (3,)), "noise": Box(0, 1, (3,))})

    def observe(self):
        return {self.name: super().observe(), "noise": self.np_random.random(3, np.float32)}


class Picture(Quiz):
    observation_space = Box(0, 255, (8, 10, 3), np.uint8)

    def observe(self):
        return np.full((8, 10, 3), 255 * super().observe(), np.uint8)

    def render(self):
        return self.observe() / 255


class Maze(Quiz):
    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"success": np.True_}
