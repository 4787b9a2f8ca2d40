"""The native environments, step by step against the real Gymnasium."""

import subprocess

import gymnasium as gym
import numpy as np
import pytest


def push_along(env, observation):
    """Adds energy, so that goals, walls and speed limits are reached."""
    speed = observation[-1]
    if isinstance(env.action_space, gym.spaces.Box):
        return env.action_space.high * np.float32(1 if speed >= 0 else -1)
    if env.spec.id == "CartPole-v1":
        return int(observation[2] + 0.5 * speed > 0)
    return 2 if speed >= 0 else 0


def at_random(env, observation):
    return env.action_space.sample()


def trace(troupe, settings, actions):
    text = "\n".join(" ".join(repr(float(x)) for x in np.atleast_1d(action)) for action in actions)
    done = subprocess.run(
        [troupe.bin / "env_trace", *settings], input=text, capture_output=True, text=True, check=True
    )
    return [np.array(line.split(), dtype=float) for line in done.stdout.splitlines()]


ENDINGS = {
    "CartPole-v1": {"terminated", "truncated"},
    "Pendulum-v1": {"truncated"},
    "Acrobot-v1": {"terminated", "truncated"},
    "MountainCar-v0": {"terminated", "truncated"},
    "MountainCarContinuous-v0": {"terminated", "truncated"},
}


@pytest.mark.parametrize("env_id", ENDINGS)
def test_trajectories_match(troupe, env_id):
    env = gym.make(env_id)
    endings = set()
    for seed, policy in enumerate([at_random, push_along] * 5):
        env.action_space.seed(seed)
        observation, _ = env.reset(seed=seed)
        start = [float(x) for x in env.unwrapped.state]
        expected, actions = [[*observation, 0, False, False]], []
        while not any(expected[-1][-2:]):
            actions.append(policy(env, observation))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            expected.append([*observation, reward, terminated, truncated and not terminated])
        endings.add("terminated" if terminated else "truncated")
        actual = trace(troupe, [env_id, "0", f"env.args.initial_state={start}"], [*actions, actions[-1]])
        np.testing.assert_allclose(actual[5:], np.array(expected, dtype=float), rtol=1e-5, atol=1e-5)
    assert endings == ENDINGS[env_id]


@pytest.mark.parametrize("env_id", ENDINGS)
def test_spaces_limits_and_starts_match(troupe, env_id):
    env = gym.make(env_id)
    traces = [trace(troupe, [env_id, str(seed)], []) for seed in range(30)]
    low, high, action_low, action_high, limit = traces[0][:5]
    np.testing.assert_allclose(
        [low, high], [env.observation_space.low, env.observation_space.high], rtol=1e-6
    )
    space = env.action_space
    bounds = [[0], [space.n - 1]] if isinstance(space, gym.spaces.Discrete) else [space.low, space.high]
    np.testing.assert_array_equal([action_low, action_high], bounds)
    assert limit == env.spec.max_episode_steps

    ours = np.array([one[5][:-3] for one in traces])
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(2000)])
    margin = 0.01 * np.ptp(theirs, axis=0)
    assert (ours >= theirs.min(axis=0) - margin).all() and (ours <= theirs.max(axis=0) + margin).all()
    assert (np.ptp(ours, axis=0) >= 0.7 * np.ptp(theirs, axis=0)).all()
