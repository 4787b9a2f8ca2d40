"""A resume keeps all that it is not told to change, and no score that has lost its meaning."""

import json
import os
import sys
import tomllib

import pytest


@pytest.fixture
def train(troupe, tmp_path):
    (tmp_path / "short.toml").write_text('env.id = "Pendulum-v1"\nalgorithm.name = "ppo"\n')

    def run(config=(tmp_path / "short.toml",), **settings):
        done = troupe("train", *config, "--out", tmp_path / "run", "--resume", **settings)
        return json.loads(done.stdout), tomllib.loads((tmp_path / "run/config.toml").read_text()), done.stderr

    return run


def test_every_setting_is_kept_through_several_resumes(train):
    given = {
        "seed": 7,
        "algorithm__gamma": 0.5,
        "algorithm__learning_rate": 3e-4,
        "env__args__g": 3,
        "evaluation__episodes": 2,
        "workers__count": 2,
        "workers__envs": 8,
        "policies__agent__algorithm__epochs": 1,
    }
    _, first, _ = train(stop__env_steps=1000, **given)
    for steps, config in [(2000, {}), (3000, {"config": ()}), (4000, {})]:
        result, now, log = train(stop__env_steps=steps, **config)
        assert now == first | {"stop": first["stop"] | {"env_steps": steps}}
        assert result["env_steps"] >= steps and result["evaluation_episodes"] == 2
    assert "keeping [evaluation], seed = 7" in log and "algorithm.gamma = 0.5" in log


def test_an_environment_and_an_algorithm_that_only_the_first_command_named_are_kept(troupe, train, tmp_path):
    (tmp_path / "bare.toml").write_text("seed = 3\n")
    bare = (tmp_path / "bare.toml",)
    train(bare, env__id="CartPole-v1", algorithm__name="a2c", stop__env_steps=1000)
    result, config, _ = train(bare, stop__env_steps=2000)
    assert (config["env"]["id"], config["algorithm"]["name"]) == ("CartPole-v1", "a2c")
    assert result["env_steps"] >= 2000
    assert "give --out run --resume" in troupe("train", "run", "--resume", cwd=tmp_path, status=2).stderr


def test_what_is_given_changes_and_no_value_takes_a_setting_away(train):
    train(
        stop__env_steps=1000,
        algorithm__gamma=0.5,
        algorithm__epochs=2,
        evaluation__episodes=2,
        stop__episode_return=0,
    )
    _, now, _ = train(stop__env_steps=2000, algorithm__gamma=0.8, evaluation="", stop__episode_return="")
    assert (now["algorithm"]["gamma"], now["algorithm"]["epochs"]) == (0.8, 2)
    assert "evaluation" not in now and "episode_return" not in now["stop"]


def test_a_default_that_follows_the_length_of_the_run_still_does(train):
    train(stop__env_steps=1000)
    assert train(stop__env_steps=3000)[1]["algorithm"]["learning_rate"][-1][0] == 3000


@pytest.mark.parametrize("config", [{}, {"config": ()}])
def test_a_spent_budget_makes_way_for_another(train, config):
    updates = train(stop__env_steps=1000, stop__seconds=1e5)[0]["updates"]
    result, now, _ = train(stop__updates=updates + 5, **config)
    assert result["updates"] == updates + 5
    assert "env_steps" not in now["stop"] and now["stop"]["seconds"] == 1e5


def test_a_harder_task_is_scored_afresh_and_the_old_best_stays(troupe, train, tmp_path):
    """Any return of five steps is above -100, and none of 200 is."""
    evaluating = {
        "evaluation__every_env_steps": 500,
        "evaluation__episodes": 2,
        "stop__evaluation_return": -100,
    }
    easy, _, _ = train(env__time_limit=5, stop__env_steps=10**6, **evaluating)
    assert easy["stopped_by"] == "evaluation_return"
    request = {"obs": [1, 0, 0]}
    old = troupe.act(tmp_path / "run/best", request)

    hard, _, log = train(env__time_limit=200, stop__env_steps=easy["env_steps"] + 2000)
    assert hard["stopped_by"] == "env_steps" and hard["best_return"] < -100
    assert str(tmp_path / "run/best-1") in log
    assert troupe.act(tmp_path / "run/best-1", request) == old != troupe.act(tmp_path / "run/best", request)


def test_the_old_tasks_episodes_stop_no_run(train):
    easy, _, _ = train(env__time_limit=5, stop__episode_return=-100)
    assert (
        train(env__time_limit=200, stop__env_steps=easy["env_steps"] + 1000)[0]["stopped_by"] == "env_steps"
    )


def test_a_best_by_another_measure_is_set_aside(train, tmp_path):
    train(stop__env_steps=4000, evaluation__episodes=2)
    train(stop__env_steps=5000)
    assert [path.name for path in tmp_path.glob("run/best*")] == ["best"]
    train(stop__env_steps=6000, evaluation="")
    assert sorted(path.name for path in tmp_path.glob("run/best*")) == ["best", "best-1"]


def test_a_folder_whose_name_is_not_utf8_works_like_any_other(troupe, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPE_PYTHON", sys.executable)
    folder = tmp_path / os.fsdecode("café".encode("latin-1"))
    folder.mkdir()
    (folder / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')")
    (folder / "my.toml").write_text('env.factory = "mine:make"\nalgorithm.name = "ppo"\nstop.updates = 1')
    troupe("train", folder / "my.toml", "--out", folder / "run")
    tomllib.loads((folder / "run/config.toml").read_text())
    troupe("train", folder / "run/config.toml", "--out", folder / "next", model__from=folder / "run")
    troupe("eval", folder / "next", "--episodes=1", "--video", folder / "film.gif")
    troupe(
        "sweep",
        folder / "my.toml",
        "--vary=algorithm.gamma=[0.5]",
        "--seeds=1",
        "--episodes=1",
        "--out",
        folder / "sweep",
    )
    assert (folder / "film.gif").exists() and (folder / "sweep/best.toml").exists()


def test_a_time_limit_that_the_environment_chose_follows_its_arguments(troupe, tmp_path):
    (tmp_path / "bits.toml").write_text('env.id = "BitFlip-v0"\nalgorithm.name = "ppo"\nstop.updates = 1')
    troupe("train", tmp_path / "bits.toml", "--out", tmp_path / "run")
    played = troupe("eval", tmp_path / "run", "--episodes=1", env__time_limit=5).stdout
    assert json.loads(played)["lengths"] == [5]
    wider = troupe("check", tmp_path / "run/config.toml", env__args__bits=30).stdout
    assert tomllib.loads(wider)["env"]["time_limit"] == 30


@pytest.mark.parametrize(
    ("configured", "anew"), [("", {}), ("1000", {}), ("1000", {"stop__env_steps": ""})], ids=str
)
def test_a_recorded_change_does_not_bring_back_a_limit(train, tmp_path, configured, anew):
    first, *_ = train(stop__env_steps=2000)
    change = {"env_steps": 500, "key": "stop.env_steps", "value": "2000", "configured": configured}
    (tmp_path / "run/changes.jsonl").write_text(json.dumps(change) + "\n")
    for more in 1, 2:
        result, *_ = train((), stop__updates=first["updates"] + more, **anew)
        assert result["stopped_by"] == "updates"


def test_a_resume_passes_over_a_folder_in_which_nothing_began(troupe, tmp_path):
    (tmp_path / "my.toml").write_text('env.id = "CartPole-v1"\nalgorithm.name = "ppo"\nstop.updates = 1')
    troupe("train", "my.toml", cwd=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    (tmp_path / "runs/my-99990101-000000/nodes").mkdir(parents=True)
    assert "resuming from" in troupe("train", "my.toml", "--resume", cwd=tmp_path).stderr
    assert "reaches only a cluster" in troupe("status", run, status=2).stderr
