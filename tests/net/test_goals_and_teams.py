"""Hindsight and the central critic on Python environments."""

import json
import tomllib

import pytest

pytestmark = pytest.mark.usefixtures("one_core")


def goals(make_config, name, factory="Reach", **settings):
    return make_config(
        name,
        env__factory=f'"goals_and_teams:{factory}"',
        env__time_limit=20,
        replay__hindsight=0.8,
        **settings,
    )


def test_hindsight_reaches_goals_through_compute_reward(troupe, make_config, train, tmp_path):
    train(goals(make_config, "sac", stop__env_steps=8000))
    assert json.loads(troupe("eval", tmp_path / "run").stdout)["success_rate"] > 0.9


@pytest.mark.parametrize("name", ["dqn", "rainbow", "apex", "sac", "td3", "tqc"])
def test_every_algorithm_with_replay_learns_from_relabelled_rewards(make_config, train, name):
    discrete = "true" if name in ("dqn", "rainbow", "apex") else "false"
    config = goals(
        make_config, name, env__args__discrete=discrete, stop__updates=5, algorithm__warmup_steps=100
    )
    assert train(config)["updates"] == 5


def test_a_reward_that_takes_one_goal_gives_the_same_run(troupe, make_config, tmp_path):
    config = goals(make_config, "sac", stop__updates=20, algorithm__warmup_steps=100)
    hashes = [
        json.loads(troupe("train", config, "--out", tmp_path / str(i), **settings).stdout)["weights_hash"]
        for i, settings in enumerate([{}, {"env__args__batches": "false"}, {"replay__hindsight": 0.1}])
    ]
    assert hashes[0] == hashes[1] != hashes[2]


def test_the_judge_follows_a_curriculum(make_config, train):
    config = goals(
        make_config, "sac", stop__updates=20, algorithm__warmup_steps=100, env__schedule__radius=100
    )
    assert train(config)["reward_magnitude_max"] == 0


def test_a_wrapper_that_changes_the_reward_stops_hindsight(troupe, make_config, tmp_path):
    done = troupe(
        "train", goals(make_config, "sac", "rescaled", stop__updates=1), "--out", tmp_path / "run", status=1
    )
    assert "a step paid -10, and its goals are judged to be worth -1" in done.stderr


@pytest.mark.parametrize(("team", "explains"), [("TeamWithState", True), ("Team", False)])
def test_a_central_critic_explains_what_only_the_state_has(
    troupe, make_config, train, tmp_path, team, explains
):
    settings = {"env__factory": f'"goals_and_teams:{team}"', "policies__both__agents": '"*"'}
    result = train(make_config("ppo", model__central_critic="true", stop__env_steps=20_000, **settings))
    assert (result["explained_variance"] > 0.9) == explains

    run = tmp_path / "run"
    assert list(troupe.act(run, {"obs": [0]})[0]) == ["action", "probabilities"]
    troupe("export", run, "-o", tmp_path / "policy.onnx")
    resumed = troupe(
        "train", make_config("ppo", stop__env_steps=22_000, **settings), "--out", run, "--resume"
    )
    assert (json.loads(resumed.stdout)["explained_variance"] > 0.9) == explains


def resolved(troupe, config, **settings):
    return tomllib.loads(troupe("check", config, **settings).stdout)


def test_hindsight_takes_a_history_of_anything_but_the_goals(troupe, make_config, train):
    config = goals(make_config, "sac", stop__updates=5, algorithm__warmup_steps=100)
    assert train(config, env__history="{ observation = 3 }")["updates"] == 5
    both = "{ achieved_goal = 2, desired_goal = 2 }"
    assert "a goal that has a history" in troupe("check", config, env__history=both, status=2).stderr
    automatic = make_config("auto", env__factory='"goals_and_teams:Reach"')
    assert resolved(troupe, automatic, env__history=both)["algorithm"]["name"] == "ppo"


def test_auto_keeps_hindsight_when_a_setting_or_a_saved_run_decides_the_algorithm(troupe, make_config, train):
    train(goals(make_config, "td3", stop__updates=1, algorithm__warmup_steps=100))
    config = make_config("auto", env__factory='"goals_and_teams:Reach"')
    for settings in {"algorithm__exploration_noise": 0.2}, {"model__from": "run"}:
        chosen = resolved(troupe, config, **settings)
        assert (chosen["algorithm"]["name"], chosen["replay"]["hindsight"]) == ("td3", 0.8)


def test_hindsight_learns_from_single_steps_with_demonstrations_too(troupe, make_config, train):
    train(goals(make_config, "sac", stop__updates=1, algorithm__warmup_steps=100))
    troupe("record", "run", "--episodes=2", "-o", "data.safetensors")
    config = goals(make_config, "sac", offline__path='"data.safetensors"')
    assert resolved(troupe, config)["algorithm"]["n_step"] == 1


@pytest.mark.parametrize("name", ["td3", "sac"])
def test_auto_does_without_hindsight_where_there_is_memory(troupe, make_config, train, name):
    reach = {"env__factory": '"goals_and_teams:Reach"', "env__time_limit": 20}
    train(make_config(name, **reach, model__lstm=4, stop__updates=1, algorithm__warmup_steps=100))
    for settings in {"model__from": "run"}, {"model__lstm": 4, "algorithm__exploration_noise": 0.2}:
        assert resolved(troupe, make_config("auto", **reach), **settings)["replay"]["hindsight"] == 0
