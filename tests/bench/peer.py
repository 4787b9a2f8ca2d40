"""Does a workload with Stable-Baselines3, and prints the outcome as JSON. Usage: peer.py CONFIG SEED."""

import json
import sys
import time
import tomllib
from pathlib import Path
from statistics import mean
from typing import Any

import ale_py
import gymnasium
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize


def build(config: dict[str, Any], seed: int) -> Any:
    """The same networks, batches and updates. A config that sets none gets the peer's own defaults."""
    given, model = config["algorithm"], config.get("model", {})
    count = config.get("workers", {}).get("envs", 1)
    name, atari = config["env"]["id"].removeprefix("gymnasium:"), config["env"].get("atari")
    gymnasium.register_envs(ale_py)
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = (
        VecFrameStack(make_atari_env(name, count, seed), config["env"]["frame_stack"])
        if atari
        else make_vec_env(name, count, seed)
    )
    if not model:
        return PPO("MlpPolicy", env, seed=seed, device="cpu")
    common = {
        "env": VecNormalize(env, norm_reward=False) if model.get("normalize_observations") else env,
        "learning_rate": given["learning_rate"],
        "policy_kwargs": {"net_arch": model["hidden"], "activation_fn": torch.nn.ReLU},
        "seed": seed,
        "device": "cpu",
    }
    if given["name"] == "sac":
        return SAC(
            "MlpPolicy",
            batch_size=given["batch_size"],
            learning_starts=given["warmup_steps"],
            train_freq=given["fragment_steps"],
            gradient_steps=-1,
            **common,
        )
    if atari:
        # Its own default is the same network: the convolutions of Mnih et al., and 512 shared units.
        common |= {"policy_kwargs": None, "clip_range": given["clip"], "ent_coef": given["entropy_weight"]}
    return PPO(
        "CnnPolicy" if atari else "MlpPolicy",
        n_steps=given["fragment_steps"],
        batch_size=given["minibatch_size"],
        n_epochs=given["epochs"],
        gamma=given["gamma"],
        gae_lambda=given["lambda"],
        **common,
    )


def main() -> None:
    config = tomllib.loads(Path(sys.argv[1]).read_text())
    torch.set_num_threads(1)
    agent = build(config, int(sys.argv[2]))
    wanted = config["stop"].get("episode_return")

    def go_on(step: dict[str, Any], _globals: object) -> bool:
        if not step["dones"].any():
            return True
        returns = [episode["r"] for episode in agent.ep_info_buffer]
        return len(returns) < 100 or bool(mean(returns) < wanted)

    start = time.perf_counter()
    agent.learn(config["stop"]["env_steps"], callback=go_on if wanted else None)
    outcome = {"seconds": time.perf_counter() - start, "env_steps": agent.num_timesteps}
    if "evaluation" in config:
        agent.get_env().training = False
        outcome["score"] = evaluate_policy(agent, agent.get_env(), config["evaluation"]["episodes"])[0]
    else:
        outcome["score"] = mean([episode["r"] for episode in agent.ep_info_buffer] or [0])
    print(json.dumps(outcome))


if __name__ == "__main__":
    main()
