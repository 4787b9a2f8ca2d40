"""Against the trackers' own offline and local stores."""

import json
import sqlite3
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    for name in ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK", "WANDB_SILENT"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def config(make_config):
    return make_config("ppo", env__id='"CartPole-v1"', report__every_env_steps=1024, stop__env_steps=4096)


def test_both_get_each_report_once_and_a_resume_goes_on_in_the_same_record(troupe, config):
    said = troupe("train", config, "--out", "run", report__trackers='["wandb", "mlflow"]').stderr
    said += troupe("train", "--out", "run", "--resume", stop__env_steps=8192).stderr
    assert "without" not in said and "does not have" not in said
    steps = [report["env_steps"] for report in troupe.metrics(Path("run"))]

    with sqlite3.connect("mlflow.db") as store:
        assert store.execute("select name, status from runs").fetchall() == [("run", "FINISHED")]
        sent = store.execute("select step from metrics where key = 'updates' order by step").fetchall()
        assert [step for (step,) in sent] == steps and steps[-1] == 8192
        for table, value in {"params": "4096", "tags": "8192"}.items():
            assert store.execute(f"select value from {table} where key = 'stop.env_steps'").fetchall() == [
                (value,)
            ]

    files = sorted(Path("run/wandb").glob("offline-run-*/*.wandb"))
    assert {file.name for file in files} == {
        f"run-{json.loads(Path('run/wandb.json').read_text())['id']}.wandb"
    }
    first, last = files[0].read_bytes(), files[-1].read_bytes()
    assert b"algorithm.gamma" in first and b"policy_loss" in first and b"8192" in last


def test_they_get_nothing_unasked_nor_from_somebody_elses_run(troupe, config, monkeypatch, tmp_path):
    troupe("train", config, "--out", "run")
    saved = Path("run/config.toml")
    saved.write_text(saved.read_text().replace("[report]", '[report]\ntrackers = ["mlflow"]'))
    assert "is left out" in troupe("train", "--out", "run", "--resume", stop__env_steps=8192).stderr
    assert not Path("mlflow.db").exists() and not Path("run/wandb").exists()


@pytest.mark.parametrize(
    ("module", "said"),
    [
        ("raise ModuleNotFoundError(name='mlflow')", "pip install mlflow"),
        ("import os; os.abort()", "has ended"),
    ],
)
def test_their_failure_stops_no_run(troupe, config, monkeypatch, tmp_path, module, said):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/mlflow.py").write_text(module)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"))
    done = troupe("train", config, "--out", "run", report__trackers="mlflow")
    assert json.loads(done.stdout)["stopped_by"] == "env_steps"
    assert "mlflow does not have all the reports" in done.stderr and said in done.stderr
