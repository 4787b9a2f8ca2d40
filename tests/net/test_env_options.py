"""What `[env]` offers in place of a factory, and what is reported of an environment."""

import json
import re
import sys

import pytest
from safetensors.numpy import load_file

BREAKOUT = {"env__id": '"gymnasium:BreakoutNoFrameskip-v4"', "workers__envs": 2, "model__hidden": "[8]"}


def quiz(name):
    return {"env__factory": f'"quizzes:{name}"'}


def test_wrappers_apply_in_order_and_survive_the_run(troupe, train, make_config, tmp_path):
    wrappers = """[{name = "quizzes:Scaled", args = {by = 100}},
        {name = "gymnasium.wrappers:ClipReward", args = {max_reward = 3}},
        "gymnasium.wrappers:OrderEnforcing"]"""
    config = make_config("a2c", **quiz("Forever"), env__wrappers=wrappers, env__time_limit=4, stop__updates=1)
    assert train(config)["episode_return"] == 12
    assert json.loads(troupe("eval", tmp_path / "run").stdout)["episode_return"] == 12
    for wrong, words in [
        ('["Scaled"]', 'write "module:name"'),
        ("5", "must be a list"),
        ('["quizzes:No"]', "has no 'No'"),
    ]:
        assert words in troupe("check", config, env__wrappers=wrong, status=2).stderr


def test_an_environment_is_not_charged_its_hosts_memory(troupe, make_config, tmp_path):
    host = tmp_path / "large"
    host.write_text(
        f"#!{sys.executable}\nimport os, sys\nheld = b'x' * 500_000_000\n"
        "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])\n"
    )
    host.chmod(0o755)
    config = make_config("a2c", **quiz("Quiz"), workers__count=1, env__trial="false")
    direct, hosted = (
        re.search(r"Python at least ([\d.]+) (.B)", troupe("check", config, env__python=python).stdout)
        for python in (sys.executable, host)
    )
    assert (float(hosted[1]), hosted[2]) == (pytest.approx(float(direct[1]), rel=0.1), direct[2])


def test_one_environment_in_each_process(troupe, train, make_config, tmp_path):
    config = make_config("a2c", **quiz("Solitary"), workers__envs=3, evaluation__episodes=2, stop__updates=3)
    alone = train(config, env__per_process=1, workers__max_restarts=0)
    assert alone["evaluation_episodes"] == 2
    together = troupe("train", config, "--out", "together", env__factory="quizzes:Quiz").stdout
    assert json.loads(together)["weights_hash"] == alone["weights_hash"]

    def python_megabytes(**settings):
        return float(re.search(r"Python at least ([\d.]+) MB", troupe("check", config, **settings).stdout)[1])

    assert "a second copy in one process failed" in troupe("check", config).stderr
    shared = python_megabytes(env__trial="false", workers__count=1)
    assert python_megabytes(env__per_process=1) / shared == pytest.approx(5 / 2, rel=0.1)


def test_success_is_that_of_an_episodes_last_step(troupe, train, make_config, tmp_path):
    config = make_config("a2c", **quiz("Passed"), stop__updates=3, evaluation__episodes=2)
    result = train(config)
    assert (result["success_rate"], result["evaluation_success_rate"]) == (1, 1)
    assert json.loads(troupe("eval", tmp_path / "run").stdout)["success_rate"] == 1
    assert json.loads(troupe("eval", tmp_path / "run", env__time_limit=9).stdout)["success_rate"] == 0
    assert (
        json.loads(troupe("eval", tmp_path / "run", env__factory="quizzes:Quiz").stdout)["success_rate"]
        is None
    )


def test_an_info_metric_that_never_comes_is_named(troupe, make_config):
    config = make_config(
        "a2c", **quiz("Passed"), env__info_metrics='["stats.asked", "stats.axed"]', stop__updates=4
    )
    assert re.findall('info_metrics names "(.*)"', troupe("train", config, "--out", "run").stderr) == [
        "stats.axed"
    ]


def test_an_endless_task_reports_its_reward_and_one_warning(troupe, make_config):
    config = make_config(
        "a2c", **quiz("Forever"), workers__envs=1, stop__env_steps=12_000, report__every_env_steps=1000
    )
    done = troupe("train", config, "--out", "run")
    assert json.loads(done.stdout)["reward_per_step"] == 0.25
    assert done.stderr.count("env.time_limit") == 1


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
def test_a_wrapper_whose_statistics_are_lost_is_named(troupe, make_config, wrapper):
    config = make_config(
        "a2c", **quiz("Quiz"), env__wrappers=f'["gymnasium.wrappers:{wrapper}"]', stop__updates=1
    )
    status, remedy = (
        (0, "algorithm.normalize_rewards") if "Reward" in wrapper else (2, "model.normalize_observations")
    )
    for done in [
        troupe("check", config, status=status),
        troupe("train", config, "--out", "run", status=status),
    ]:
        assert len(re.findall(f"the wrapper {wrapper} .*{remedy}", done.stderr)) == 1


def test_a_curriculum_follows_the_clock_between_episodes(troupe, make_config, tmp_path):
    config = make_config(
        **quiz("Levels"),
        env__wrappers='["gymnasium.wrappers:OrderEnforcing"]',
        workers__envs=1,
        algorithm__fragment_steps=4,
        env__schedule="{level = [[0, 1], [100, 101]]}",
        workers__max_restarts=0,
    )
    troupe("train", config, "--out", "run", stop__env_steps=24)
    assert json.loads(troupe("eval", "run").stdout)["episode_return"] == 250
    troupe("train", config, "--out", "run", "--resume", stop__env_steps=28)
    rewards = load_file(max(tmp_path.glob("run/checkpoints/*")) / "replay-0.safetensors")["agent/reward"]
    assert rewards.tolist() == [1] * 10 + [9] * 10 + [17] * 4 + [25] * 4
    assert (
        "'levle', which is no attribute" in troupe("check", config, env__schedule__levle=1, status=2).stderr
    )
    assert (
        "with the steps rising"
        in troupe("check", config, env__schedule__level="[[5, 1], [2, 1]]", status=2).stderr
    )


def test_atari_can_end_an_episode_at_a_lost_life_and_still_evaluates_whole_games(
    troupe, train, make_config, tmp_path
):
    config = make_config(
        "dqn", **BREAKOUT, env__atari="{episodic_life = true, fire_reset = true}", stop__env_steps=800
    )
    result = train(config)
    assert result["episode_length"] < 60
    assert result["game_return"] >= 0
    # A policy that never presses fire would stand still until the limit.
    evaluation = troupe("eval", tmp_path / "run", "--episodes", 2)
    assert "the same episode" not in evaluation.stderr
    played = json.loads(evaluation.stdout)
    assert all(100 < length < 1000 for length in played["lengths"])
    assert (
        "it takes episodic_life and fire_reset"
        in troupe("check", config, env__atari__fire=1, status=2).stderr
    )
