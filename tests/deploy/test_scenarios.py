"""One short learning test for each algorithm. `./run scenarios` runs every scenario, over five seeds."""

import json
import re
import subprocess

import gymnasium as gym
import pytest
from scenarios import SCENARIOS

pytestmark = pytest.mark.usefixtures("one_core")

LEARNING = [
    *(
        f"cartpole_{name}"
        for name in ["a2c", "a3c", "apex", "appo", "bc", "dqn", "impala", "ppo", "pqn", "rainbow"]
    ),
    *(f"pendulum_{name}" for name in ["cql", "iql", "marwil", "sac", "td3", "tqc", "xqc"]),
]


@pytest.mark.parametrize("name", LEARNING)
def test_an_algorithm_meets_its_scenarios_target(troupe, name):
    troupe.learns(name)


def test_every_algorithm_has_such_a_test(troupe):
    built_in = {
        name
        for file in troupe.root.glob("algorithms/*.cpp")
        for name in re.findall(r'register_built_in<\w+>\(\s*"(\w+)"', file.read_text())
    }
    # A student needs a teacher first: see test_robots.py.
    assert {name.partition("_")[2] for name in LEARNING} == built_in - {"auto", "distill"}


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, one in SCENARIOS.items()
        if one.command == "train" and "gymnasium" not in name and name not in LEARNING
    ],
)
def test_another_scenario_starts(troupe, tmp_path, name):
    assert troupe.train(name, tmp_path, stop__updates=20)["updates"] == 20


@pytest.mark.parametrize("setting", ["learners.count=2", "workers.inference=central", "model.backend=torch"])
def test_another_way_of_running_learns(troupe, setting):
    troupe.learns("cartpole_ppo", setting)


def test_a_run_with_central_inference_and_several_workers_acts_without_them(troupe, tmp_path):
    troupe.train("cartpole_impala", tmp_path, workers__inference="central", stop__updates=1)
    assert troupe.act(tmp_path, {"obs": [0, 0, 0, 0]})[0]["action"] in (0, 1)


def test_the_rival_of_cql_gets_the_same_data(troupe, tmp_path):
    for name in ["pendulum_cql", "pendulum_bc"]:
        troupe.train(name, tmp_path / name, stop__updates=1)
    cql, bc = (file.read_bytes() for file in tmp_path.glob("*/data.safetensors"))
    assert cql == bc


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
