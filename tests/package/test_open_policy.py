"""What a policy and a run tell beside actions."""

import json
import pickle
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import troupe
from classes import Quiz

SIGNS = np.eye(3, dtype=np.float32)


class Paid(gym.Env):
    """One step, which pays 100 whatever is done."""

    observation_space = gym.spaces.Dict(
        seen=gym.spaces.Box(-1, 1, (2,)), privileged=gym.spaces.Discrete(2, start=5)
    )
    action_space = gym.spaces.Dict(push=gym.spaces.Box(0, 10, (1,)), gear=gym.spaces.Discrete(3, start=1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = {"seen": np.zeros(2, np.float32), "privileged": 5 + self.np_random.integers(2)}
        return self.shown, {}

    def step(self, action):
        return self.shown, 100.0 * (self.shown["privileged"] - 4), True, False, {}


def test_values_are_in_the_environments_units_and_densities_too():
    policy = troupe.load(troupe.train(Paid, "ppo", steps=10_000), seed=1)
    assert policy.action_space == Paid.action_space
    assert policy.observation_space == gym.spaces.Dict(seen=Paid.observation_space["seen"])
    seen = np.zeros(2, np.float32)
    values = policy.value({"seen": [seen, seen], "privileged": [5, 6]})
    assert values == pytest.approx([100, 200], rel=0.05)

    probabilities, mean, std, squashed = policy.distribution(seen)
    assert probabilities.sum() == pytest.approx(1) and not squashed
    samples = policy.predict(np.zeros((4000, 2)), deterministic=False)[0]
    assert np.bincount(samples["gear"])[1:] / 4000 == pytest.approx(probabilities, abs=0.03)
    assert np.mean(samples["push"] < mean + 0.5 * std) == pytest.approx(0.69, abs=0.03)
    density = np.exp(-0.5 * ((3 - mean) / std) ** 2) / (std * np.sqrt(2 * np.pi))
    assert policy.log_prob(seen, {"push": [3.0], "gear": 2}) == pytest.approx(
        np.log(density[0] * probabilities[1]), abs=1e-4
    )
    with pytest.raises(ValueError, match="the action"):
        policy.log_prob(seen, {"push": [3.0], "gear": 0})


def test_a_squashed_density_sums_to_one():
    policy = troupe.load(troupe.train("Pendulum-v1", "sac", steps=1100))
    actions = np.linspace(-1.99, 1.99, 2000)[:, None]
    observations = np.tile(np.float32([1, 0, 0]), (2000, 1))
    assert 3.98 * np.exp(policy.log_prob(observations, actions)).mean() == pytest.approx(1, abs=0.02)
    own = policy.distribution(observations[0])
    assert own.squashed and 2 * np.tanh(own.mean) == pytest.approx(
        policy.predict(observations[0])[0], abs=1e-5
    )


def test_q_values_and_what_an_export_can_tell(command):
    run = troupe.train(Quiz, "dqn", steps=4000, settings={"algorithm.gamma": 0})
    command("export", run.folder, "-o", "policy.safetensors")
    for policy in (troupe.load(run), troupe.load("policy.safetensors")):
        assert policy.q_values(SIGNS) == pytest.approx(SIGNS, abs=0.15)
        assert policy.value(SIGNS[0], action_masks=[False, True, True]) == pytest.approx(0, abs=0.15)
        assert pickle.loads(pickle.dumps(policy)).predict(SIGNS)[0].tolist() == [0, 1, 2]
    troupe.load(run).save("saved")
    played = command("eval", "saved", "--episodes", 1, f"--set=env.python_path={Path(__file__).parent}")
    assert json.loads(played.stdout)["episode_return"] == 5
    with pytest.raises(ValueError, match="no distribution"):
        troupe.load(run).log_prob(SIGNS[0], 0)


def test_written_parameters_act_and_are_saved_and_pickled():
    run = troupe.train("CartPole-v1", "ppo", steps=2000, settings={"model.gru": 8})
    policy, observation = troupe.load(run), np.zeros(4)
    last = max(name for name in policy.parameters() if name.startswith("policy") and name.endswith("bias"))
    with pytest.raises(ValueError, match="has the shape"):
        policy.set_parameters({last: np.zeros(3)})
    with pytest.raises(ValueError, match="pass the state"):
        policy.value(observation)
    for action in (0, 1):
        policy.set_parameters({last: 50 * np.eye(2)[action]})
        assert policy.log_prob(observation, action, episode_start=True) == pytest.approx(0, abs=1e-6)
    policy.save("changed")
    with pytest.raises(ValueError, match="is taken"):
        policy.save(run.folder)
    shutil.rmtree(run.folder)
    for copy in (troupe.load("changed"), pickle.loads(pickle.dumps(policy))):
        assert copy.parameters()[last].tolist() == [0, 50]
        assert copy.value(observation, episode_start=True) == policy.value(observation, episode_start=True)
    onward = troupe.train("CartPole-v1", "ppo", steps=1, settings={"model.from": "changed"})
    assert troupe.load(onward).parameters()[last] == pytest.approx([0, 50], abs=0.1)


def test_a_callback_gets_every_episode_and_can_stop_the_run():
    episodes = []
    run = troupe.train("CartPole-v1", "ppo", steps=5000, on_episode=episodes.append)
    assert len(episodes) == run.result["episodes"]
    assert np.mean([one["episode_return"] for one in episodes[-100:]]) == pytest.approx(
        run.result["episode_return"]
    )
    assert all(one["episode_length"] == one["episode_return"] for one in episodes)
    assert troupe.train("CartPole-v1", "ppo", on_episode=lambda one: False).result["stopped_by"] == "callback"


def test_names_complete():
    assert {"train", "Algorithm", "algorithms", "graph", "Run"} <= set(dir(troupe))
    assert all(getattr(troupe, name) for name in dir(troupe))
