"""Environments that show one of three signs and pay for the right answer, in spaces of many kinds."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple


class Quiz(gym.Env):
    """Ten questions, worth 1 each."""

    observation_space = Box(0, 1, (3,))
    action_space = Discrete(3)

    def observe(self):
        return (np.arange(3) == self.sign).astype(np.float32)

    def score(self, answer):
        return answer == self.sign

    def hints(self):
        return {}

    def ask(self):
        self.sign = int(self.np_random.integers(3))
        return self.observe()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked = 0
        return self.ask(), self.hints()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(self.score(action))
        self.asked += 1
        return self.ask(), reward, self.asked == 10, False, self.hints()


class Lamps(Quiz):
    """The sign is the colour of a lamp, somewhere in a picture with its channels last."""

    def __init__(self, form, side=18):
        self.form, self.side = form, side
        picture = Box(0, 255, (side, side, 3), np.uint8)
        self.observation_space = {
            "dict": Dict(battery=Box(0, 1, (1,)), camera=picture),
            "two": Tuple([Box(0, 255, (7, 7), np.uint8), Dict(rear=picture)]),
            "float": Box(0, 1, picture.shape),
            "bool": Box(0, 1, picture.shape, bool),
            "plain": picture,
        }[form]

    def observe(self):
        lit = np.zeros((self.side, self.side, 3), bool)
        y, x = self.np_random.integers(self.side - 4, size=2)
        lit[y : y + 4, x : x + 4, self.sign] = True
        picture = lit * np.uint8(255)
        return {
            "dict": {"battery": np.ones(1, np.float32), "camera": picture},
            "two": (np.zeros((7, 7), np.uint8), {"rear": picture}),
            "float": lit.astype(np.float32),
            "bool": lit,
            "plain": picture,
        }[self.form]


def stacked_lamps():
    return gym.wrappers.FrameStackObservation(Lamps("plain"), 2)


class Lever(Quiz):
    """The right lever, pulled to 3 of 4."""

    action_space = Dict([("pull", Box(0, 4, (1,))), ("lever", Discrete(3, start=1))])

    def score(self, answer):
        return (answer["lever"] == self.sign + 1) * (1 - abs(answer["pull"][0] - 3) / 4)


class Count(Quiz):
    action_space = Box(0, 7, (1,), np.int32)

    def score(self, answer):
        return 1 - abs(answer[0] - 3 * self.sign) / 4


class Push(Quiz):
    def __init__(self, most=1.0):
        self.action_space = Box(-most, most, (1,))

    def score(self, answer):
        return 1 - abs(answer[0] - 0.5)


class Pedals(Quiz):
    action_space = Dict([("throttle", Box(-1, 1, (1,))), ("clutch", Box(-1, 1, (1,)))])

    def score(self, answer):
        return answer["throttle"][0] > 0.5 and answer["clutch"][0] < -0.5


class Forbidding(Quiz):
    """Its mask is in one of Gymnasium's forms. Only the last choice of each number is allowed, and the
    switches must be on, off and anything."""

    def __init__(self, form):
        last = np.array([0, 0, 1], np.int8)
        switches = np.array([1, 0, 2], np.int8)
        self.action_space, self.mask, self.forced = {
            "switches": (MultiBinary(3), switches, [1, 0]),
            "flat switches": (MultiBinary(2), np.array([0, 1, 1, 0]), [1, 0]),
            "several": (MultiDiscrete([[3, 3]]), ((last, last),), [2, 2]),
            "dict": (Dict(a=Discrete(3), b=MultiBinary(3)), {"b": switches, "a": last}, [2, 1, 0]),
            "flat dict": (Dict(a=Discrete(3), b=Discrete(3)), [0, 0, 1, 0, 0, 1], [2, 2]),
            "mixed": (Tuple([Discrete(3), Discrete(3), Box(0, 1, (2,))]), (last, last, None), [2, 2]),
        }[form]

    def hints(self):
        return {"action_mask": self.mask}

    def score(self, answer):
        parts = answer.values() if isinstance(answer, dict) else answer
        numbers = np.hstack([np.ravel(part) for part in parts]).tolist()
        assert numbers[: len(self.forced)] == self.forced, answer
        return numbers[-1]


class MaskMethod(Quiz):
    def action_masks(self):
        return [answer != (self.sign + 1) % 3 for answer in range(3)]

    def score(self, answer):
        assert self.action_masks()[answer]
        return answer == self.sign


def mask_methods():
    return gym.vector.SyncVectorEnv([MaskMethod] * 3)


class Solitary(Quiz):
    """There can be only one in a process."""

    made = 0

    def __init__(self):
        Solitary.made += 1
        assert Solitary.made == 1


class Forever(Quiz):
    def step(self, action):
        return self.ask(), 0.25, False, False, {}


class Passed(Quiz):
    def hints(self):
        return {"is_success": self.asked == 10, "stats": {"asked": self.asked}}


class Levels(Quiz):
    """Every step is worth the level that its episode began at."""

    level = 0.0

    def reset(self, **given):
        self.began_at = self.level
        return super().reset(**given)

    def score(self, answer):
        assert self.level == self.began_at
        return self.level


class Scaled(gym.RewardWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return self.by * reward


class Clock(gym.Env):
    """Observes 100 times its episode's number, plus the step's. Odd episodes take 2 steps and are
    truncated."""

    observation_space = Box(0, np.inf, (1,))
    action_space = Discrete(2)

    def __init__(self, length):
        self.length, self.episode = length, 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = self.episode + 1, 0
        return np.array([100 * self.episode], np.float32), {}

    def step(self, action):
        self.time += 1
        odd = self.episode % 2 == 1
        ended = self.time == (2 if odd else self.length)
        seen = np.array([100 * self.episode + self.time], np.float32)
        return seen, float(self.time), ended and not odd, ended and odd, {"is_success": ended and not odd}


def clocks(mode):
    makers = [lambda length=length: Clock(length) for length in (3, 4, 5)]
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=mode, copy=False)


def cart_poles():
    return gym.make_vec("CartPole-v1", 8, vectorization_mode="vector_entry_point")


def breakouts(mode):
    import ale_py

    return ale_py.AtariVectorEnv(
        "breakout", 2, autoreset_mode=mode, max_num_frames_per_episode=200, num_threads=1
    )
