"""One seed of the quick scenarios. `./run scenarios` runs all of them over five."""

import json
import subprocess

import gymnasium as gym
import pytest

ROWS = {
    "cartpole_ppo": (450, 200_000),
    "pendulum_ppo": (-200, 400_000),
    "cartpole_dqn": (450, 200_000),
}


@pytest.mark.parametrize("name", ROWS)
def test_scenario_meets_its_row(trained, name):
    result = json.loads((trained(name) / "result.json").read_text())
    assert result["stopped_by"] == "episode_return"
    assert result["episode_return"] >= ROWS[name][0]
    assert result["env_steps"] <= ROWS[name][1]


@pytest.mark.parametrize(
    ("name", "env_id", "target"),
    [("cartpole_ppo", "CartPole-v1", 450), ("pendulum_ppo", "Pendulum-v1", -250)],
)
def test_policy_scores_in_the_real_gymnasium(troupe, trained, name, env_id, target):
    env = gym.make(env_id)
    total = 0
    command = troupe.command("act", trained(name))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as policy:
        for seed in range(20):
            observation, _ = env.reset(seed=seed)
            over = False
            while not over:
                print(json.dumps({"obs": observation.tolist()}), file=policy.stdin, flush=True)
                action = json.loads(policy.stdout.readline())["action"]
                observation, reward, terminated, truncated, _ = env.step(action)
                total += reward
                over = terminated or truncated
    print(f"{name} scores {total / 20} in Gymnasium")
    assert policy.returncode == 0
    assert total / 20 >= target


def test_the_benchmark_does_its_stated_work(troupe, tmp_path):
    result = json.loads(
        troupe("train", troupe.root / "tests/bench/ppo_pendulum.toml", "--out", tmp_path).stdout
    )
    assert (result["env_steps"], result["updates"]) == (303_104, 2368)
    assert result["evaluation_return"] > -250
