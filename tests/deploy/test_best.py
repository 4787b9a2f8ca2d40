"""The best policy is kept, and evaluations can end a run."""

import json

import pytest

WRECKED = "[[0,1e-3],[30000,1e-3],[30001,3]]"
"""A rate that learns at first, and then throws it all away."""


@pytest.fixture
def config(tmp_path):
    file = tmp_path / "short.toml"
    file.write_text('env.id = "CartPole-v1"\nalgorithm.name = "ppo"\n')
    return file


def score(troupe, run, *words):
    return json.loads(troupe("eval", run, "--episodes", 20, *words).stdout)["episode_return"]


@pytest.mark.parametrize("evaluation", [{}, {"evaluation__every_env_steps": 5000}])
def test_a_run_that_collapses_keeps_its_best_across_a_resume(troupe, config, tmp_path, evaluation):
    run = tmp_path / "the run"
    settings = {"algorithm__learning_rate": WRECKED, "algorithm__adaptive_kl": "inf", "seed": 2, **evaluation}
    done = troupe("train", config, "--out", run, stop__env_steps=50_000, stop__window=20, **settings)
    result = json.loads(done.stdout)
    assert f"that policy is in {run / 'best'}" in done.stderr
    assert score(troupe, run) < 50 < 150 < score(troupe, run / "best")

    before = troupe.act(run / "best", {"obs": [0, 1, 0, 0]})
    resumed = json.loads(
        troupe("train", run / "config.toml", "--out", run, "--resume", stop__env_steps=55_000).stdout
    )
    assert [resumed[key] for key in ["best_return", "best_env_steps"]] == [
        result["best_return"],
        result["best_env_steps"],
    ]
    assert troupe.act(run / "best", {"obs": [0, 1, 0, 0]}) == before


def test_the_best_is_the_very_policy_that_was_evaluated(troupe, config, tmp_path):
    settings = {"algorithm__learning_rate": 1e-3}
    result = json.loads(
        troupe(
            "train",
            config,
            "--out",
            tmp_path / "run",
            evaluation__every_env_steps=2000,
            stop__evaluation_return=100,
            stop__env_steps=400_000,
            **settings,
        ).stdout
    )
    assert result["stopped_by"] == "evaluation_return" and result["best_return"] >= 100
    troupe("train", config, "--out", tmp_path / "again", stop__env_steps=result["best_env_steps"], **settings)
    request = {"obs": [0, 1, 0, 0]}
    assert troupe.act(tmp_path / "run/best", request) == troupe.act(tmp_path / "again", request)


def test_a_run_that_does_not_improve_stops_and_stays_stopped(troupe, config, tmp_path):
    settings = {"algorithm__learning_rate": 0, "evaluation__every_env_steps": 1000, "stop__no_improvement": 3}
    results = [
        json.loads(troupe("train", config, "--out", tmp_path / "run", "--resume", **settings).stdout)
        for _ in range(2)
    ]
    assert [result["stopped_by"] for result in results] == ["no_improvement"] * 2
    assert results[0]["env_steps"] == results[1]["env_steps"]


def test_checkpoints_come_at_multiples_of_steps(troupe, config, tmp_path):
    run = tmp_path / "run"
    troupe("train", config, "--out", run, checkpoint__every_env_steps=20_000, stop__env_steps=50_000)
    saved = [
        json.loads(file.read_text())["tally"]["env_steps"] for file in run.glob("checkpoints/*/progress.json")
    ]
    assert sorted(steps // 10_000 for steps in saved) == [2, 4, 5]


def test_the_best_is_read_like_a_run_and_cannot_be_resumed(troupe, trained, config, tmp_path):
    best = trained("cartpole_ppo") / "best"
    troupe("export", best, "-o", tmp_path / "policy.onnx")
    troupe("report", best, "-o", tmp_path / "page.html")
    assert "model.from" in troupe("train", config, "--out", best, "--resume", status=2).stderr
