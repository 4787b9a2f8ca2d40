"""The simulators that `./run robots` trains in."""

import json
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np


class Idle(gym.vector.VectorEnv[Any, Any, Any]):
    """A legged robot's observations, from copies that do nothing. Their episodes end in turn."""

    def __init__(self, num_envs: int = 1024) -> None:
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": "SameStep"}
        sizes = {"state": 48, "privileged_state": 123}
        self.single_observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-9, 9, (size,)) for key, size in sizes.items()}
        )
        self.single_action_space = gym.spaces.Box(-1, 1, (12,))
        self.shown = {key: self.np_random.random((num_envs, size), np.float32) for key, size in sizes.items()}
        self.rewards, self.never = np.ones(num_envs, np.float32), np.zeros(num_envs, bool)
        self.ends, self.time = np.arange(num_envs) % 200 == np.arange(200)[:, None], 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.shown, {}

    def step(self, actions: Any) -> Any:
        self.time += 1
        return self.shown, self.rewards, self.never, self.ends[self.time % 200], {"final_obs": self.shown}


def mjlab(task: str, num_envs: int, count: str = "") -> Any:
    """On the CPU, behind its wrapper for rsl_rl. The file `count` gets the returns that its own reward
    manager has summed, and a line for each time that it is made."""
    import mjlab.tasks  # noqa: F401
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.rl import RslRlVecEnvWrapper
    from mjlab.tasks.registry import load_env_cfg

    settings = load_env_cfg(task)
    settings.scene.num_envs = num_envs
    env = ManagerBasedRlEnv(settings, device="cpu")
    rewards, reset = env.reward_manager, env.reward_manager.reset

    def note(line: object) -> None:
        with Path(count or "/dev/null").open("a") as file:
            print(json.dumps(line), file=file)

    def counting(env_ids: Any) -> Any:
        ended = env_ids[env.reset_buf[env_ids]] if hasattr(env, "reset_buf") else env_ids[:0]
        totals: Any = sum(rewards._episode_sums.values())
        note(totals[ended].tolist() if len(env_ids) < num_envs else "all")
        return reset(env_ids)

    rewards.reset = counting
    note("made")
    return RslRlVecEnvWrapper(env)


class Timed(gym.vector.VectorWrapper):
    """Reports the seconds of each step as `log/simulator_seconds`."""

    def step(self, actions: Any) -> Any:
        start = time.perf_counter()
        *outcome, infos = self.env.step(actions)
        return *outcome, infos | {"log": {"simulator_seconds": time.perf_counter() - start}}
