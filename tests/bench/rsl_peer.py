"""Trains rsl_rl's PPO on one of EnvPool's robots, with the settings of a config that Troupe has resolved.

Usage: rsl_peer.py CONFIG EPISODES. It prints the last policy's return and its times, as JSON.
"""

import contextlib
import json
import math
import sys
import time
import tomllib
from collections import deque
from pathlib import Path
from typing import Any

import envpool
import numpy as np
import torch
from rsl_rl.runners import OnPolicyRunner
from runs import EVALUATION_SEED
from tensordict import TensorDict


class Pool:
    """As rsl_rl's `VecEnv`, which resets within its step."""

    device = "cpu"

    def __init__(self, name: str, count: int, seed: int) -> None:
        self.pool = envpool.make_gymnasium(name, num_envs=count, num_threads=1, seed=seed)
        self.num_envs, self.num_actions, self.cfg = count, self.pool.action_space.shape[0], dict[str, Any]()
        self.max_episode_length = self.pool.config["max_episode_steps"]
        self.episode_length_buf = torch.zeros(count, dtype=torch.long)
        self.latest, self.seconds = self.pool.reset()[0], 0.0
        self.steps, self.totals, self.returns = 0, np.zeros(count), deque[float](maxlen=100)

    def get_observations(self) -> Any:
        return TensorDict(
            {key: torch.from_numpy(part).float() for key, part in self.latest.items()}, self.num_envs
        )

    def step(self, actions: Any) -> Any:
        given, start = actions.clamp(-1, 1).double().numpy(), time.perf_counter()
        self.latest, rewards, terminated, truncated, _ = self.pool.step(given)
        if len(ended := np.flatnonzero(terminated | truncated).astype(np.int32)):
            firsts, infos = self.pool.reset(ended)
            for key, part in firsts.items():
                self.latest[key][infos["env_id"]] = part
        self.count(rewards, ended)
        self.seconds += time.perf_counter() - start
        extras = {"time_outs": torch.from_numpy(truncated & ~terminated)}
        return (
            self.get_observations(),
            torch.from_numpy(rewards),
            torch.from_numpy(terminated | truncated),
            extras,
        )

    def count(self, rewards: Any, ended: Any) -> None:
        """Logs the training return now and then."""
        self.steps += 1
        self.totals += rewards
        self.returns.extend(self.totals[ended])
        self.totals[ended] = 0
        if self.steps % 1000 == 0 and self.returns:
            print(f"{self.steps * self.num_envs} steps: {np.mean(self.returns):.2f}", file=sys.stderr)


def settings_from(config: dict[str, Any]) -> dict[str, Any]:
    own, model = config["algorithm"], config["model"]
    network = {
        "class_name": "MLPModel",
        "hidden_dims": model["hidden"],
        "activation": model["activation"],
        "obs_normalization": model["normalize_observations"],
    }
    noise = {
        "class_name": "GaussianDistribution",
        "init_std": math.exp(model["initial_log_std"]),
        "std_type": "log",
    }
    return {
        "num_steps_per_env": own["fragment_steps"],
        "save_interval": 10**9,
        "obs_groups": {"actor": model["policy_inputs"], "critic": ["state", "privileged_state"]},
        "actor": network | {"distribution_cfg": noise},
        "critic": dict(network),
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": own["epochs"],
            "num_mini_batches": math.ceil(
                own["fragment_steps"] * config["workers"]["envs"] / own["minibatch_size"]
            ),
            "clip_param": own["clip"],
            "gamma": own["gamma"],
            "lam": own["lambda"],
            "value_loss_coef": own["value_weight"],
            "entropy_coef": own["entropy_weight"],
            "learning_rate": own["learning_rate"][0][1],
            "max_grad_norm": own["max_gradient_norm"],
            "use_clipped_value_loss": False,
            "desired_kl": own["adaptive_kl"],
            "rnd_cfg": None,
            "symmetry_cfg": None,
        },
    }


def mean_return(policy: Any, env: Pool) -> float:
    totals, playing = torch.zeros(env.num_envs), torch.ones(env.num_envs, dtype=torch.bool)
    while playing.any():
        with torch.inference_mode():
            _, rewards, done, _ = env.step(policy(env.get_observations()))
        totals, playing = totals + playing * rewards, playing & ~done
    return float(totals.mean())


def main() -> None:
    config = tomllib.loads(Path(sys.argv[1]).read_text())
    name, count = config["env"]["id"].removeprefix("envpool:"), config["workers"]["envs"]
    torch.manual_seed(config["seed"])
    torch.set_num_threads(1)
    env = Pool(name, count, config["seed"])
    with contextlib.redirect_stdout(sys.stderr):
        runner = OnPolicyRunner(env, settings_from(config))
        start = time.perf_counter()
        runner.learn(math.ceil(config["stop"]["env_steps"] / count / config["algorithm"]["fragment_steps"]))
        seconds = time.perf_counter() - start
    score = mean_return(runner.get_inference_policy(), Pool(name, int(sys.argv[2]), EVALUATION_SEED))
    print(json.dumps({"episode_return": score, "seconds": seconds, "simulator_seconds": env.seconds}))


if __name__ == "__main__":
    main()
