"""A run starts from another's policy, or from demonstrations."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

PENDULUM = [{"obs": [1, 0, 0.2]}, {"obs": [0.99, 0.14, -0.3]}, {"obs": [-1, 0, 2]}]


@pytest.fixture
def start(troupe, tmp_path):
    def train(algorithm, env="Pendulum-v1", out="run", *words, **settings):
        config = tmp_path / f"{algorithm}.toml"
        config.write_text(f'env.id = "{env}"\nalgorithm.name = "{algorithm}"\n')
        return troupe("train", config, "--out", tmp_path / out, *words, **settings)

    return train


@pytest.fixture(scope="module")
def demonstrations(troupe, trained, tmp_path_factory):
    file = tmp_path_factory.mktemp("demonstrations") / "data.safetensors"
    troupe("record", trained("pendulum_ppo"), "--steps", 10_000, "-o", file)
    return file


def actions(troupe, run):
    return [reply["action"][0] for reply in troupe.act(run, *PENDULUM)]


def score(troupe, run, **settings):
    return json.loads(troupe("eval", run, "--episodes", 50, **settings).stdout)["episode_return"]


@pytest.mark.parametrize(
    ("first", "then", "fresh"),
    [
        ("bc", "ppo", "[critic]"),
        ("bc", "sac", "q1, q2"),
        ("cql", "sac", None),
        ("cql", "ppo", "critic"),
        ("bc", "td3", "q1, q2"),
        ("cql", "td3", None),
        ("cql", "tqc", "q1, q2"),
        ("iql", "sac", "log_temperature"),
        ("marwil", "ppo", None),
    ],
)
def test_a_policy_acts_the_same_under_another_algorithm(
    troupe, start, demonstrations, tmp_path, first, then, fresh
):
    model = {"model__hidden": [24, 24], "model__normalize_observations": "false"}
    start(first, out="first", offline__path=demonstrations, stop__updates=200, **model)
    log = start(then, model__from=tmp_path / "first", algorithm__learning_rate=0, stop__updates=1).stderr
    assert "takes [policy" in log
    assert fresh in log.split("takes")[1] if fresh else "start fresh" not in log
    assert actions(troupe, tmp_path / "run") == pytest.approx(actions(troupe, tmp_path / "first"), abs=1e-5)


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 30_000), ("sac", 6000), ("td3", 6000)])
def test_a_fresh_critic_does_not_wreck_the_policy(troupe, start, demonstrations, tmp_path, algorithm, steps):
    start("bc", out="clone", offline__path=demonstrations, stop__updates=3000)
    for seed in "123":
        start(algorithm, out=seed, model__from=tmp_path / "clone", stop__env_steps=steps, seed=seed)
    scores = [score(troupe, tmp_path / seed) for seed in "123"]
    assert np.median(scores) > score(troupe, tmp_path / "clone") - 50 > -400


def test_a_run_resumes_after_its_source_is_gone(start, tmp_path):
    start("ppo", out="first", model__hidden=[7], stop__updates=1)
    start("a2c", model__from=tmp_path / "first", stop__updates=1)
    (tmp_path / "first").rename(tmp_path / "moved")
    done = start("a2c", "Pendulum-v1", "run", "--resume", model__from=tmp_path / "first", stop__updates=2)
    assert json.loads(done.stdout)["updates"] == 2


def test_a_policy_with_no_deviation_starts_one_that_has(troupe, start, tmp_path):
    start("td3", out="first", stop__updates=200, model__normalize_observations="false")
    log = start("sac", model__from=tmp_path / "first", algorithm__learning_rate=0, stop__updates=1).stderr
    assert "log_std" in log.split("takes")[1]
    assert actions(troupe, tmp_path / "run") == pytest.approx(actions(troupe, tmp_path / "first"), abs=1e-5)


def test_atoms_go_only_to_an_algorithm_that_has_them(start, tmp_path):
    start("dqn", "CartPole-v1", "first", model__atoms=5, stop__updates=1)
    origin = {"model__from": tmp_path / "first", "stop__updates": 1}
    assert "takes [q, " in start("rainbow", "CartPole-v1", **origin).stderr
    assert "distributions of returns" in start("pqn", "CartPole-v1", "other", status=2, **origin).stderr


def test_a_setting_that_the_saved_model_would_undo_is_refused(start, tmp_path):
    start("dqn", "CartPole-v1", "first", stop__updates=1)
    done = start("rainbow", "CartPole-v1", model__from=tmp_path / "first", model__value_max=200, status=2)
    assert '"model.value_max" has an effect only with model.atoms above 1' in done.stderr


@pytest.mark.parametrize("change", [{"model__value_max": 500}, {"model__activation": "tanh"}])
def test_weights_are_not_given_another_meaning(troupe, start, tmp_path, change):
    start("rainbow", "CartPole-v1", stop__updates=1)
    assert "the weights were trained with" in troupe("eval", tmp_path / "run", status=2, **change).stderr
    done = start("rainbow", "CartPole-v1", "run", "--resume", stop__updates=2, status=2, **change)
    assert "cannot resume from" in done.stderr


@pytest.mark.parametrize("change", [{"model__activation": ""}, {"model": ""}])
def test_nor_by_taking_a_setting_away(troupe, start, tmp_path, change):
    start("ppo", model__activation="relu", stop__updates=1)
    assert "the weights were trained with" in troupe("eval", tmp_path / "run", status=2, **change).stderr


@pytest.mark.parametrize("version", [1, 2])
def test_discrete_sac_starts_ppo(start, tmp_path, version):
    start("sac", "CartPole-v1", "first", config_version=version, stop__updates=1)
    log = start("ppo", "CartPole-v1", model__from=tmp_path / "first", stop__updates=1).stderr
    assert "takes [policy" in log


def test_other_strides_are_refused(start, tmp_path):
    # Either stride gives an output of one cell, and so tensors of the same shapes.
    def convolution(stride):
        return {"model__conv_channels": [2], "model__conv_kernels": [4], "model__conv_strides": [stride]}

    start("ppo", "Catch-v0", "first", stop__updates=1, **convolution(60))
    done = start("ppo", "Catch-v0", model__from=tmp_path / "first", status=2, **convolution(64))
    assert f"--set model.from={tmp_path / 'first'}: cannot start from" in done.stderr


def test_two_runs_meet_in_an_evaluation(troupe, trained, tmp_path):
    run, good = tmp_path / "run", trained("multi_cartpole_ppo")
    troupe.train("multi_cartpole_ppo", run, stop__updates=1, algorithm__learning_rate=0)

    def returns(**settings):
        return json.loads(troupe("eval", run, "--episodes", 5, **settings).stdout)["policy_returns"]

    first, second = returns()
    met = returns(**{f"policies__{first}__from": good, f"policies__{first}__from_policy": second})
    assert met[first] > 300 > met[second]
    wrong = {f"policies__{first}__from": good, f"policies__{first}__from_policy": "nobody"}
    assert f'"{second}"' in troupe("eval", run, status=2, **wrong).stderr


@pytest.mark.parametrize("algorithm", ["dqn", "apex"])
def test_demonstrations_teach_what_the_environment_never_shows(troupe, start, tmp_path, algorithm):
    # An episode ends long before the cart is at 9. Every step that is played pays 1.
    ends = np.ones(100, bool)
    action = np.arange(100) % 2
    obs = np.tile(np.float32([9, 0, 0, 0]), (100, 1))
    columns = {
        "obs": obs,
        "action": action,
        "reward": 3.0 + 4 * action,
        "terminated": ends,
        "truncated": ~ends,
    }
    save_file(columns, tmp_path / "data.safetensors")
    settings = {"algorithm__gamma": 0, "offline__share": 0.5, "stop__env_steps": 60_000}
    done = start(algorithm, "CartPole-v1", offline__path=tmp_path / "data.safetensors", **settings)
    assert troupe.act(tmp_path / "run", {"obs": [9, 0, 0, 0]})[0]["q"] == pytest.approx([3, 7], abs=0.1)
    assert json.loads(done.stdout)["q_mean"] == pytest.approx(0.5 * 1 + 0.5 * 5, abs=0.2)
