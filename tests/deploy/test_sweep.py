"""`troupe sweep`, on runs of a moment."""

import json
import subprocess
import sys
import time
from statistics import fmean, stdev

import pytest


@pytest.fixture
def sweep(troupe, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPE_PYTHON", sys.executable)
    (tmp_path / "my run.toml").write_text(
        'env.id = "CartPole-v1"\nalgorithm.name = "ppo"\nstop.env_steps = 8000\n'
    )

    def run(*words, status=0):
        done = troupe(
            "sweep",
            tmp_path / "my run.toml",
            "--out",
            tmp_path / "a sweep",
            "--episodes=10",
            *words,
            status=status,
        )
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def test_a_grid_is_ranked_with_intervals_and_outlives_a_failure(troupe, sweep, tmp_path):
    ranking = sweep("--vary=algorithm.learning_rate=[0, 3e-3, 100]", "--vary=model.hidden=[[16]]")
    assert [entry["settings"]["algorithm.learning_rate"] for entry in ranking] == [3e-3, 0, 100]
    best, _, failed = ranking
    assert (failed["return"], failed["runs"], failed["failed"]) == (None, [], 3)
    scores = [
        json.loads(troupe("eval", run, "--episodes=10", "--seed=1000000").stdout)["episode_return"]
        for run in best["runs"]
    ]
    margin = 4.303 * stdev(scores) / 3**0.5
    assert [best["low"], best["return"], best["high"]] == pytest.approx(
        [fmean(scores) - margin, fmean(scores), fmean(scores) + margin]
    )

    again = json.loads(troupe("train", tmp_path / "a sweep/best.toml", "--out", tmp_path / "again").stdout)
    assert (
        again["weights_hash"]
        == json.loads((tmp_path / best["runs"][0] / "result.json").read_text())["weights_hash"]
    )


def test_a_sweep_goes_on_from_what_is_there_unless_the_config_changed(sweep, tmp_path):
    first = sweep("--vary=algorithm.gamma=[0.9]", "--seeds=1")
    result = tmp_path / first[0]["runs"][0] / "result.json"
    written = result.stat().st_mtime_ns
    assert [len(entry["runs"]) for entry in sweep("--vary=algorithm.gamma=[0.5, 0.9]", "--seeds=2")] == [2, 2]
    assert result.stat().st_mtime_ns == written
    assert "a sweep of another config" in sweep(
        "--vary=algorithm.gamma=[0.9]", "--set=algorithm.epochs=1", status=2
    )


@pytest.mark.parametrize("shared", [False, True])
def test_a_search_stops_poor_trials_early_and_resumes(sweep, tmp_path, shared):
    words = [
        "--search=algorithm.learning_rate=log(1e-7, 1e-2)",
        "--search=algorithm.epochs=int(1, 3)",
        "--seeds=2",
        "--jobs=1",
    ]
    if shared:
        assert len(sweep(*words, "--trials=2", f"--storage=sqlite:///{tmp_path}/shared.db")) == 2
        assert not (tmp_path / "a sweep/optuna.log").exists()
        return
    first = sweep(*words, "--trials=5")
    ranking = sweep(*words, "--trials=14")
    assert len(ranking) == 14
    assert all(entry in ranking for entry in first)
    assert (ranking[0]["stopped_early"], len(ranking[0]["runs"])) == (False, 2)
    assert (ranking[-1]["stopped_early"], len(ranking[-1]["runs"])) == (True, 1)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ([], "give --vary or --search"),
        (["--vary=algorithm.gama=[0.9]"], 'did you mean "gamma"'),
        (["--vary=algorithm.gamma=0.9"], "give a list"),
        (["--vary=seed=[1, 2]"], "give --seeds N"),
        (["--search=algorithm.gamma=log(0, 1)", "--trials=2"], "log(LOW, HIGH) above 0"),
        (["--search=algorithm.gamma=uniform(0, 1)"], "--search and --trials go together"),
        (["--vary=algorithm.gamma=[0.9]", "--vary=algorithm.gamma=[0.8]"], "given twice"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused(sweep, tmp_path, words, text):
    assert text in sweep(*words, status=2)
    assert not (tmp_path / "a sweep").exists()


def test_scores_from_other_data_or_code_are_not_ranked(troupe, sweep, trained, tmp_path):
    data, code = tmp_path / "data.safetensors", tmp_path / "mine.py"
    troupe("record", trained("cartpole_ppo"), "--episodes=1", "-o", data)
    code.write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')\n")
    (tmp_path / "my run.toml").write_text(
        'env.factory = "mine:make"\nalgorithm.name = "bc"\nstop.updates = 1\nevaluation.episodes = 1\n'
        'offline.path = "data.safetensors"'
    )
    words = ["--vary=model.hidden=[[4]]", "--seeds=1"]
    first, original = sweep(*words), data.read_bytes()
    troupe("record", trained("cartpole_ppo"), "--episodes=1", "--actions=random", "-o", data, "--force")
    assert f"before {data} was changed" in sweep(*words, status=2)
    data.write_bytes(original)
    assert sweep(*words) == first
    code.write_text(code.read_text().replace("v1", "v0"))
    assert f"before {code} was changed" in sweep(*words, status=2)


def test_nor_those_from_another_teacher_or_evaluation(troupe, sweep, tmp_path):
    teacher, code = tmp_path / "teacher", tmp_path / "mine.py"
    troupe("train", tmp_path / "my run.toml", "--out", teacher, stop__updates=1)
    code.write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')\n")
    (tmp_path / "my run.toml").write_text(
        'env.id = "CartPole-v1"\nalgorithm = {name = "distill", teacher = "teacher"}\nstop.updates = 1\n'
        'evaluation.env.factory = "mine:make"'
    )
    words, original = ["--vary=model.hidden=[[4]]", "--seeds=1"], code.read_text()
    sweep(*words)
    code.write_text(original.replace("v1", "v0"))
    assert f"before {code} was changed" in sweep(*words, status=2)
    code.write_text(original)
    troupe("train", "--out", teacher, "--resume", stop__updates=2)
    assert f"before {teacher}/checkpoints was changed" in sweep(*words, status=2)


def test_a_second_sweep_in_a_folder_is_refused(troupe, sweep, tmp_path):
    words = ["--vary=algorithm.gamma=[0.9]", "--seeds=1", "--set=stop.env_steps=1e12"]
    command = troupe.command(
        "sweep", tmp_path / "my run.toml", "--out", tmp_path / "a sweep", "--episodes=10", *words
    )
    with subprocess.Popen(command) as first:
        try:
            while not list(tmp_path.glob("a sweep/*/seed-1/metrics.jsonl")):
                assert first.poll() is None
                time.sleep(0.05)
            assert "another sweep is running" in sweep(*words, status=2)
        finally:
            first.terminate()
