"""A small batched simulator with rsl_rl's interface: rovers that drive to a target over slippery ground."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Rovers:
    """A rover senses where the target is. Its own velocity and the slope are known only to the simulator."""

    num_actions = 2
    max_episode_length = 100

    def __init__(self, num_envs: int = 256, mass: float = 1.0) -> None:
        self.num_envs, self.mass = num_envs, mass
        self.steepest = 1.0
        self.rng = np.random.default_rng(0)
        self.offset, self.velocity, self.slope = np.zeros((3, num_envs, 2), np.float32)
        self.episode_length_buf = np.zeros(num_envs, int)
        self.reset()

    def seed(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def reset(self) -> None:
        self.restart(np.ones(self.num_envs, bool))

    def restart(self, which: Array) -> None:
        shape = (which.sum(), 2)
        self.offset[which] = self.rng.uniform(-1, 1, shape)
        self.slope[which] = self.steepest * self.rng.uniform(-1, 1, shape)
        self.velocity[which], self.episode_length_buf[which] = 0, 0

    def get_observations(self) -> dict[str, Array]:
        return {"policy": self.offset.copy(), "critic": np.hstack([self.velocity, self.slope])}

    def step(self, actions: Array) -> tuple[dict[str, Array], Array, Array, dict[str, Any]]:
        self.velocity += 0.1 * (2 * actions.clip(-1, 1) / self.mass + self.slope)
        self.offset += 0.1 * self.velocity
        self.episode_length_buf += 1
        distance = np.linalg.norm(self.offset, axis=1)
        time_outs = self.episode_length_buf >= self.max_episode_length
        dones = time_outs | (distance > 3)
        self.restart(dones)
        extras = {"time_outs": time_outs, "log": {"distance": distance}}
        return self.get_observations(), np.exp(-3 * distance), dones, extras

    def render(self) -> Array:
        picture = np.zeros((61, 61, 3), np.uint8)
        down, across = (30 + 10 * self.offset[0]).round().clip(0, 60).astype(int)
        picture[30, 30], picture[down, across] = (0, 200, 0), (255, 255, 255)
        return picture
