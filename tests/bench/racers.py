"""Trains with another library for race.py. Usage: racers.py LIBRARY TASK SEED ENV_STEPS.

Each has the settings that its own documentation advises for the task or its kind, with no more workers than
cores. The imports are local because no one Python environment can have them all.
"""

import os
import sys
from functools import partial
from typing import Any

import gymnasium

CORES = len(os.sched_getaffinity(0))


class Logged(gymnasium.Wrapper[Any, Any, Any, Any]):
    earned, length = 0.0, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.earned, self.length = 0.0, 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.earned += float(result[1])
        self.length += 1
        if result[2] or result[3]:
            with open("episodes", "a") as episodes:
                episodes.write(f"{self.earned} {self.length}\n")
        return result


def make(task: str, *_: object, **__: object) -> Any:
    # Gymnasium 0.29 has LunarLander only as v2, which differs in its optional wind.
    return Logged(gymnasium.make(task if task in gymnasium.registry else task.replace("-v3", "-v2")))


def is_mujoco(task: str) -> bool:
    return task.startswith("Hopper")


def vector(task: str, count: int = 1, **normalising: object) -> Any:
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs = DummyVecEnv([partial(make, task)] * count)
    return VecNormalize(envs, **normalising) if normalising else envs


def zoo_ppo(task: str, relu: object) -> dict[str, Any]:
    """The RL Zoo's settings for the task."""
    if not is_mujoco(task):
        settings = {"n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
        return {"env": vector(task, 16), **settings}
    return {
        "env": vector(task, gamma=0.999),
        "n_steps": 512,
        "batch_size": 32,
        "n_epochs": 5,
        "gamma": 0.999,
        "gae_lambda": 0.99,
        "learning_rate": 9.80828e-5,
        "ent_coef": 0.00229519,
        "vf_coef": 0.835671,
        "max_grad_norm": 0.7,
        "policy_kwargs": {
            "net_arch": {"pi": [256, 256], "vf": [256, 256]},
            "activation_fn": relu,
            "log_std_init": -2,
            "ortho_init": False,
        },
    }


def sb3(task: str, seed: int, steps: int) -> None:
    from stable_baselines3 import PPO
    from torch.nn import ReLU

    PPO("MlpPolicy", seed=seed, device="cpu", **zoo_ppo(task, ReLU)).learn(steps)


def sbx(task: str, seed: int, steps: int) -> None:
    from jax.nn import relu
    from sbx import PPO

    PPO("MlpPolicy", seed=seed, **zoo_ppo(task, relu)).learn(steps)


def sbx_sac(task: str, seed: int, steps: int) -> None:
    from sbx import SAC

    SAC("MlpPolicy", make(task), seed=seed, learning_starts=10_000, train_freq=4, gradient_steps=4).learn(
        steps
    )


def sbx_crossq(task: str, seed: int, steps: int) -> None:
    from sbx import CrossQ

    CrossQ("MlpPolicy", make(task), seed=seed, learning_starts=5000).learn(steps)


def sbx_droq(task: str, seed: int, steps: int) -> None:
    from sbx import SAC

    settings = {"learning_starts": 10_000, "gradient_steps": 20, "policy_delay": 20, "qf_learning_rate": 1e-3}
    network = {"dropout_rate": 0.01, "layer_norm": True}
    SAC("MlpPolicy", make(task), seed=seed, policy_kwargs=network, **settings).learn(steps)


def sbx_simba(task: str, seed: int, steps: int) -> None:
    from optax import adamw
    from sbx import TQC

    network = {"optimizer_class": adamw, "net_arch": {"pi": [128], "qf": [256, 256]}, "n_critics": 2}
    envs = vector(task, norm_reward=False)
    TQC("SimbaPolicy", envs, seed=seed, learning_starts=10_000, policy_kwargs=network).learn(steps)


def sample_factory(task: str, seed: int, steps: int) -> None:
    from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
    from sample_factory.envs.env_utils import register_env
    from sample_factory.train import run_rl
    from sf_examples.mujoco.mujoco_params import mujoco_override_defaults

    settings = {
        "env": task,
        "seed": seed,
        "device": "cpu",
        "num_workers": CORES,
        "train_for_env_steps": steps,
    }
    if is_mujoco(task):
        settings["num_envs_per_worker"] = 64 // CORES
    else:
        settings |= {
            "use_rnn": False,
            "recurrence": 1,
            "num_envs_per_worker": 20,
            "batch_size": 512,
            "reward_scale": 0.1,
        }
    argv = [f"--{key}={value}" for key, value in settings.items()]
    register_env(task, make)
    parser, _ = parse_sf_args(argv)
    if is_mujoco(task):
        mujoco_override_defaults(task, parser)
    run_rl(parse_full_cfg(parser, argv))


def make_for_pufferlib(task: str, buf: Any = None, seed: int = 0) -> Any:
    from pufferlib import ClipAction
    from pufferlib.emulation import GymnasiumPufferEnv

    env = make(task)
    if is_mujoco(task):
        env = gymnasium.wrappers.NormalizeReward(gymnasium.wrappers.NormalizeObservation(ClipAction(env)))
    return GymnasiumPufferEnv(env=env, buf=buf, seed=seed)


def pufferlib(task: str, seed: int, steps: int) -> None:
    from pufferlib import models, pufferl, vector

    del sys.argv[1:]  # It reads them.
    settings = pufferl.load_config(task if is_mujoco(task) else "default")
    settings["train"] |= {"device": "cpu", "seed": seed, "use_rnn": False, "total_timesteps": 5 * steps}
    # Its default batch needs 128 environments or more.
    count = settings["vec"]["num_envs"] if is_mujoco(task) else 256
    envs = vector.make(
        partial(make_for_pufferlib, task),
        backend="Multiprocessing",
        num_envs=count,
        num_workers=CORES,
        batch_size=count // CORES,
        seed=seed,
    )
    pufferl.train(task, settings, envs, models.Default(envs.driver_env))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
