"""Environments whose observations come in named groups."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Sequence


class Wager(gym.Env):
    """One step. It pays for an action near `state`, and beside that whatever `privileged_state` says."""

    def __init__(self, discrete=False, extras=False, bonus=0.0, secrets=2):
        parts = [("privileged_state", Box(-1, 1, (secrets,))), ("state", Box(-1, 1, (1,)))]
        if extras:
            parts += [
                ("arm", Dict([("camera", Box(0, 255, (9, 9, 3), np.uint8)), ("tool", Discrete(3, start=2))])),
                ("critic_map", Box(0, 255, (2, 8, 8), np.uint8)),
                ("critic_id", Discrete(5000)),
                ("things", Sequence(Box(-1, 1, (2,)), stack=True)),
            ]
        self.observation_space, self.bonus = Dict(parts), bonus
        self.action_space = Discrete(2) if discrete else Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.shown = self.observation_space.sample()
        if "things" in self.shown:
            self.shown["things"] = self.shown["things"][:3]
        return self.shown, {}

    def step(self, action):
        wanted = self.shown["state"][0]
        miss = float(action != (wanted > 0)) if np.ndim(action) == 0 else abs(action[0] - wanted)
        return self.shown, float(self.bonus + self.shown["privileged_state"][0] - miss), True, False, {}


def on_the_robot(**arguments):
    """Wager with nothing that is only for the critic."""
    env = Wager(**arguments)
    keys = [key for key in env.observation_space if not key.startswith(("privileged", "critic"))]
    space = Dict([(key, env.observation_space[key]) for key in keys])
    return gym.wrappers.TransformObservation(env, lambda seen: {key: seen[key] for key in keys}, space)


class Cue(gym.Env):
    """Four steps. The first shows a sign, which each action should have. `privileged` shows it throughout."""

    observation_space = Dict(seen=Box(-1, 1, (1,)), privileged=Box(-1, 1, (1,)))

    def __init__(self, discrete=False):
        self.action_space = Discrete(2, start=3) if discrete else Box(-5, 5, (1,))

    def show(self):
        return {"seen": np.float32([self.sign * (self.time == 0)]), "privileged": np.float32([self.sign])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.time = self.np_random.choice([-1, 1]), 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        is_right = np.sign(action - 3.5 if np.ndim(action) == 0 else action[0]) == self.sign
        return self.show(), float(is_right), self.time == 4, False, {}


class Drift(gym.Env):
    """Two steps. `seen` moves a little between them, and the second pays for full force in that direction."""

    observation_space = Dict(
        camera=Box(0, 255, (3, 3, 1), np.uint8),
        privileged=Box(-1, 1, (1,)),
        mode=Discrete(3),
        seen=Box(-2, 2, (2,)),
    )
    action_space = Box(-1, 1, (1,))

    def show(self):
        seen = np.float32(self.start + 0.01 * self.sign * self.time)
        camera = np.zeros((3, 3, 1), np.uint8)
        return {"camera": camera, "privileged": np.float32([self.sign * self.time]), "mode": 1, "seen": seen}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.sign, self.time = self.np_random.uniform(-1, 1, 2), self.np_random.choice([-1, 1]), 0
        return self.show(), {}

    def step(self, action):
        reward, self.time = float(self.time * self.sign * action[0]), self.time + 1
        return self.show() | {"privileged": np.float32([self.sign])}, reward, self.time == 2, False, {}
