"""What the trial before a run finds, and what is done about it."""

import json
import tomllib
from pathlib import Path

import pytest

FEW = {"workers__envs": 3}


def saved_env(tmp_path):
    return tomllib.loads((tmp_path / "run/config.toml").read_text())["env"]


@pytest.mark.parametrize(
    ("env", "args", "reason"),
    [
        ("same_object", {}, "returns the same environment at every call"),
        ("same_object", {"wrapped": True}, "returns the same environment at every call"),
        ("SharedWorld", {}, "in one process share state"),
        ("SharedAndUnseeded", {}, "all write to the same 'signs'"),
    ],
)
def test_copies_that_share_get_a_process_each(troupe, learnt, tmp_path, env, args, reason):
    score, log = learnt(env, args=args, **FEW)
    assert score == 10 and "setting env.per_process = 1, because" in log and reason in log
    config = tmp_path / "my config.toml"
    troupe("train", config, "--out", tmp_path / "run", "--resume", stop__env_steps=11_000)
    assert saved_env(tmp_path)["per_process"] == 1
    assert reason in troupe("check", config, env__per_process=2, status=2).stderr


@pytest.mark.parametrize("env", ["GlobalDice", "Sensors"])
def test_a_sound_environment_gets_no_remark_and_learns_what_it_would_without_a_trial(
    troupe, make_config, tmp_path, env
):
    config = make_config("ppo", env__factory=f'"pitfalls:{env}"', stop__env_steps=2000)
    tried, untried = (
        troupe("train", config, "--out", tmp_path / trial, env__trial=trial) for trial in ["true", "false"]
    )
    assert "setting" not in tried.stderr and "warning" not in tried.stderr
    assert json.loads(tried.stdout)["weights_hash"] == json.loads(untried.stdout)["weights_hash"]


def test_the_trial_is_short_comes_once_and_can_be_turned_off(troupe, make_config, tmp_path):
    def steps_beside_training(*words, trained, **settings):
        Path("calls").write_text("")
        troupe(*words, **settings)
        return len(Path("calls").read_text()) - trained

    config = make_config("sac", env__factory='"pitfalls:Counted"', stop__env_steps=16)
    assert 1000 <= steps_beside_training("train", config, "--out", "a", trained=16) <= 1400
    assert (
        steps_beside_training("train", config, "--out", "a", "--resume", stop__env_steps=32, trained=16) == 0
    )
    assert steps_beside_training("train", config, "--out", "b", env__trial="false", trained=16) == 0
    assert steps_beside_training("check", config, env__trial="false", trained=0) == 0


@pytest.mark.parametrize(
    ("env", "warning"),
    [("Unseeded", "other episodes from the same seed"), ("Reseeds", "the same episode from every")],
)
def test_a_seed_that_does_nothing_is_named_in_training_and_evaluation(troupe, learnt, tmp_path, env, warning):
    assert warning in learnt(env, steps=1000)[1]
    assert warning in troupe("eval", tmp_path / "run", "--episodes", 2).stderr


@pytest.mark.parametrize(
    ("env", "args", "least"), [("Hinted", {}, 9), ("Hinted", {"first": 5}, 6), ("hinted_together", {}, 9)]
)
def test_a_mask_that_comes_late_is_obeyed(troupe, learnt, tmp_path, env, args, least):
    score, log = learnt(env, steps=1000, args=args)
    assert score >= least and 'setting env.masks = "info"' in log
    troupe("train", tmp_path / "my config.toml", "--out", tmp_path / "run", "--resume", stop__env_steps=2000)
    assert saved_env(tmp_path)["masks"] == "info"


@pytest.mark.parametrize(
    "args",
    [
        {"same_step": True, "key": "final_observation"},
        {"same_step": True},
        {"same_step": True, "paid": 3},
        {"same_step": False},
    ],
)
def test_an_undeclared_way_of_resetting_is_found(troupe, learnt, replayed, tmp_path, args):
    assert learnt("Runners", "dqn", 300, args)[0] == 100
    assert saved_env(tmp_path)["autoreset"] == ("same_step" if args["same_step"] else "next_step")
    assert json.loads((tmp_path / "run/result.json").read_text())["episode_return"] == 100
    assert all(after == before + 1 for before, _, after, ending in replayed(tmp_path / "run") if not ending)


def test_a_way_of_resetting_that_cannot_be_told_is_asked_for(troupe, make_config, train):
    args = {"env__args__same_step": "true", "env__args__paid": 3, "env__args__blind": "true"}
    config = make_config(env__factory='"pitfalls:Runners"', workers__envs=2, stop__env_steps=300, **args)
    assert "set env.autoreset" in troupe("check", config, status=2).stderr
    Path("made").write_text("")
    assert train(config, env__autoreset="same_step")["episode_return"] == 100
    assert len(Path("made").read_text()) == 2


@pytest.mark.parametrize(
    ("args", "limit", "earned"),
    [({}, 5, 6), ({}, 6, 14), ({}, 100, 30), ({"pays_the_dead": True}, 100, 30)],
)
def test_a_game_in_turns_pays_each_reward_once(learnt, args, limit, earned):
    assert learnt("wages", steps=100, args={"in_turns": True, **args}, env__time_limit=limit)[0] == earned


def test_agents_keep_their_names_in_any_script(troupe, learnt, tmp_path):
    settings = {"policies": '{ "红方" = { algorithm = { gamma = 0.5 } } }'}
    assert learnt("wages", steps=100, args={"names": ["红方", "蓝方"]}, **settings)[0] == 30
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert result["红方/episode_return"] == result["蓝方/episode_return"] == 15
    assert "action" in troupe.act(tmp_path / "run", {"obs": [0], "policy": "蓝方"})[0]

    # A policy that keeps another run's layers gets a table of its own, under its name.
    own = {"model__hidden": "[7]", "policies__红方__from": tmp_path / "run"}
    assert '[policies."红方"]' in troupe("check", tmp_path / "my config.toml", **own).stdout


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env__factory": '"pitfalls:RewardList"'}, "write a PettingZoo ParallelEnv"),
        ({"env__factory": '"pitfalls:Fragile"', "env__args__steps": 2}, "the solver diverged"),
        (
            {
                "env__factory": '"quizzes:Quiz"',
                "env__wrappers": '["gymnasium.wrappers:NormalizeObservation"]',
            },
            "remove it, and set model.normalize_observations = true",
        ),
        ({"env__factory": '"my_own_game:make"'}, "no module 'my_own_game'"),
    ],
)
def test_what_no_restart_would_cure_is_refused_at_once(troupe, make_config, tmp_path, settings, cause):
    status = 1 if "pitfalls" in settings["env__factory"] else 2
    refusal = troupe("train", make_config("ppo", **settings), "--out", tmp_path / "run", status=status).stderr
    assert cause in refusal and "pip install" not in refusal
    assert not (tmp_path / "run/restarts.jsonl").exists()


def test_a_failure_that_restarts_get_past_is_only_reported(troupe, make_config, tmp_path):
    config = make_config("sac", env__factory='"pitfalls:Fragile"', env__args__steps=300, stop__env_steps=500)
    done = troupe("train", config, "--out", tmp_path / "run")
    assert "failed in its trial" in done.stderr and json.loads(done.stdout)["worker_restarts"] == 1


def test_a_game_of_several_players_in_envpool_is_refused(troupe, make_config, tmp_path):
    (tmp_path / "envpool.py").write_text(
        "import types\n"
        "def list_all_envs(): return ['Duel-v1']\n"
        "def make_gymnasium(name, **options): return types.SimpleNamespace(config={'max_num_players': 2})\n"
    )
    config = make_config(env__id='"envpool:Duel-v1"', env__python_path=f'["{tmp_path}"]')
    assert "a game of several players" in troupe("check", config, status=2).stderr


def test_clipped_returns_are_called_so(troupe, make_config):
    config = make_config(env__factory='"pitfalls:arcade"', env__trial="false")
    assert "sums of clipped rewards" in troupe("check", config).stderr
    assert "clipped" not in troupe("check", config, env__args__reward_clipping="false").stderr


def test_a_policy_that_is_best_at_random_gets_both_scores(troupe, learnt, tmp_path):
    score, log = learnt("Fog", steps=3000)
    done = troupe("eval", tmp_path / "run", "--episodes", 30)
    assert score == -60 and json.loads(done.stdout)["exploring_return"] > -8
    for text in [log, done.stderr]:
        assert "scores -60.0 when it acts greedily" in text and "--actions explore" in text
