"""Leagues, matches, and policies with models of their own."""

import json

import pytest


def match(troupe, *words, **options):
    return json.loads(troupe("match", *words, **options).stdout)


def test_the_league_beats_random_play_and_its_own_start(troupe, trained, tmp_path):
    run = trained("tictactoe_league")
    troupe.train("tictactoe_league", tmp_path, stop__env_steps=20_000, model__hidden="[32]")
    result = match(troupe, run, tmp_path, "random", "--episodes=400")
    ratings = [player["elo"] for player in result["players"]]
    assert ratings[0] > ratings[1] > ratings[2]
    assert sum(ratings) == pytest.approx(3000, abs=2)
    against_random = result["pairs"][1]
    assert (against_random["run"], against_random["against"]) == (str(run), "random")
    assert against_random["wins"] > 290 and against_random["losses"] < 45
    assert against_random["wins"] + against_random["draws"] + against_random["losses"] == 400
    assert result == match(troupe, run, tmp_path, "random", "--episodes=400")
    assert troupe.metrics(run)[-1]["elo"] > 1200


def test_a_match_says_when_its_games_repeat(troupe, trained):
    words = ["match", trained("tictactoe_league"), trained("tictactoe_league") / "best", "--actions=greedy"]
    assert "different games; for more, add --opening 2" in troupe(*words).stderr
    assert "different games" not in troupe(*words, "--opening=2").stderr


def test_a_match_that_cannot_be_played_is_refused(troupe, trained):
    league, cartpole = trained("tictactoe_league"), trained("cartpole_ppo")
    assert "two players or more" in troupe("match", league, status=2).stderr
    assert "one must be a run" in troupe("match", "random", "random", status=2).stderr
    assert "has one agent" in troupe("match", cartpole, "random", status=2).stderr
    assert f"{cartpole} cannot play in this match" in troupe("match", league, cartpole, status=2).stderr


def test_a_match_needs_one_action_repeat(troupe, tmp_path):
    config = tmp_path / "pair.toml"
    config.write_text('env = {id = "CartPole-v1", copies = 2}\nalgorithm.name = "ppo"\nstop.updates = 1')
    for repeat in 1, 2:
        troupe("train", config, "--out", tmp_path / str(repeat), env__action_repeat=repeat)
    assert "env.action_repeat = 2" in troupe("match", tmp_path / "1", tmp_path / "2", status=2).stderr


@pytest.mark.parametrize("name", ["ppo", "a3c", "impala", "dqn", "apex"])
def test_a_resumed_league_keeps_its_pool(troupe, tmp_path, name):
    (tmp_path / "league.toml").write_text(
        f'env.id = "TicTacToe-v0"\nalgorithm.name = "{name}"\n[league]\nevery_env_steps = 2048\n'
    )
    words = ["train", tmp_path / "league.toml", "--out", tmp_path / "run", "--resume"]
    first = json.loads(troupe(*words, stop__env_steps=9000).stdout)
    assert first["elo"] != 1000
    assert json.loads(troupe(*words, stop__env_steps=10_500).stdout)["league_size"] >= 6


def test_apex_plays_a_match_with_its_lowest_epsilon(troupe, tmp_path):
    config, run = tmp_path / "apex.toml", tmp_path / "run"
    config.write_text('env.id = "TicTacToe-v0"\nalgorithm = {name = "apex", epsilon_spread = 100}\n[league]')
    troupe("train", config, "--out", run, stop__updates=1)
    words = [run, run, "--episodes=200"]
    assert match(troupe, *words)["pairs"][0]["distinct_games"] <= 4


def test_each_policy_keeps_its_own_model(troupe, tmp_path):
    run = tmp_path / "run"
    troupe.train("mixed_cartpole_ppo", run, stop__env_steps=2000)
    answers = troupe.act(run, *({"obs": [0, 0, 0, 0], "policy": name} for name in ["small", "recurrent"]))
    assert ["state" in answer for answer in answers] == [False, True]
    words = ["train", troupe.example("mixed_cartpole_ppo"), "--out", run, "--resume"]
    troupe(
        *words,
        stop__env_steps=4000,
        policies__small__algorithm__learning_rate=0.002,
        policies__recurrent__model__sequence_length=4,
    )
    troupe.train("mixed_cartpole_ppo", tmp_path / "again", stop__env_steps=1000, model__from=run)
    assert "cannot resume" in troupe(*words, policies__small__model__activation="tanh", status=2).stderr
    assert (
        "trained without" in troupe("eval", run, policies__small__model__activation="tanh", status=2).stderr
    )

    # A policy that starts from one of them takes its model, and the other keeps the run's.
    origin = {"policies__agent_1__from": run, "policies__agent_1__from_policy": "recurrent"}
    troupe.train(
        "cartpole_ppo", tmp_path / "later", env__copies=2, stop__env_steps=1000, model__lstm=0, **origin
    )
    answers = troupe.act(
        tmp_path / "later", *({"obs": [0, 0, 0, 0], "policy": f"agent_{i}"} for i in range(2))
    )
    assert ["state" in answer for answer in answers] == [False, True]
