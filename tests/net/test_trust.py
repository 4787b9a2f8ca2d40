"""Somebody else's run is data. A copy of a run stands for one, and each piece of code leaves a file."""

import json
import shutil
import sys

import pytest

MARKING = """
import gymnasium, pathlib
pathlib.Path({ran!r}).touch()
gymnasium.register("Marked-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=20)
def make(): return gymnasium.make("Marked-v0")
def wrap(env): return env
"""
OBSERVATION = '{"obs": [0, 0, 0, 0]}'


@pytest.fixture
def ran(tmp_path):
    """Whether any code has run since the last call."""
    file = tmp_path / "ran"

    def check():
        found = file.exists()
        file.unlink(missing_ok=True)
        return found

    check.file = file
    return check


@pytest.fixture
def naming(troupe, make_config, library, ran, tmp_path):
    """Trains the run `own` with one kind of code, and copies it to `foreign`."""
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/marking.py").write_text(MARKING.format(ran=str(ran.file)))
    python = tmp_path / "theirs/python"
    python.write_text(f'#!/bin/sh\ntouch "{ran.file}"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    source = f'#include <stdio.h>\n__attribute__((constructor)) void f(void) {{ fopen("{ran.file}", "w"); }}'
    plugin = [str(library("marking", source)), str(troupe.bin.parent / "lib/libshapes_env.so")]
    cart, path = {"env__id": '"gymnasium:CartPole-v1"'}, {"env__python_path": '["theirs"]'}
    kinds = {
        "factory": {"env__factory": '"marking:make"', **path},
        "wrappers": {**cart, "env__wrappers": '["marking:wrap"]', **path},
        "id": {"env__id": '"gymnasium:marking:Marked-v0"', **path},
        "python": {**cart, "env__python": f'"{python}"'},
        "unneeded plugin": {"env__id": '"CartPole-v1"', "plugins": json.dumps(plugin), "name": "rainbow"},
        "plugin": {"env__id": '"sac_halfcheetah"', "plugins": json.dumps(plugin)},
    }

    def train(kind):
        settings = {"name": "ppo", "stop__updates": 1, "env__trial": "false", **kinds[kind]}
        troupe("train", make_config(**settings), "--out", "own")
        assert ran()
        shutil.copytree("own", "foreign")

    return train


@pytest.mark.parametrize("kind", ["factory", "wrappers", "id", "python", "plugin"])
def test_a_run_that_names_code_needs_trust_once_unless_it_is_ones_own(troupe, naming, ran, tmp_path, kind):
    naming(kind)
    for words in [
        ["eval", "foreign"],
        ["eval", "foreign/best" if (tmp_path / "foreign/best").exists() else "foreign/checkpoints/000001"],
        ["record", "foreign", "-o", "data"],
        ["match", "foreign", "random"],
        ["check", "foreign/config.toml"],
        ["train", "foreign/config.toml", "--out", "again"],
        ["train", "--out", "foreign", "--resume"],
    ]:
        assert "add --trust" in troupe(*words, status=2).stderr
    assert not ran()

    (tmp_path / "own").rename("renamed")
    for words in [["renamed"], ["foreign", "--trust"], ["foreign"], ["foreign/checkpoints/000001"]]:
        troupe("eval", *words, "--episodes=1")
        assert ran()


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ('[evaluation]\nenv = { factory = "marking:make" }', 2),
        ('[evaluation]\nenv = { id = "", "factory " = "marking:make" }', 2),
        ('[evaluation]\n["evaluation.env".x]\nfactory = "marking:make"', 2),
        ('[evaluation]\nenv = { wrappers = ["marking:wrap"] }', 2),
        ('[evaluation]\nenv = { id = "gymnasium:CartPole-v1", factory = "" }', 0),
    ],
)
def test_no_spelling_of_evaluation_env_runs_code(troupe, train, make_config, ran, tmp_path, lines, status):
    train(make_config("ppo", env__id='"gymnasium:CartPole-v1"', stop__updates=1))
    foreign = shutil.copytree(tmp_path / "run", tmp_path / "foreign")
    for module in "marking", "gymnasium":
        (foreign / f"{module}.py").write_text(f"open({str(ran.file)!r}, 'w')")
    with (foreign / "config.toml").open("a") as config:
        print(lines, file=config)
    troupe("check", foreign / "config.toml", status=status)
    assert not ran()


@pytest.mark.parametrize("kind", ["factory", "python", "unneeded plugin"])
def test_a_command_loads_no_code_that_it_does_not_need(troupe, naming, make_config, ran, kind):
    naming(kind)
    for run in ["own", "foreign"]:
        troupe("act", run, input=OBSERVATION)
        troupe("export", run, "-o", f"{run}.onnx")
        troupe("report", run, "-o", f"{run}.html")
        troupe("status", run, status=2)
        troupe(
            "check",
            make_config(
                "dqn" if "plugin" in kind else "ppo", env__id='"CartPole-v1"', model__from=f'"{run}"'
            ),
        )
        if kind == "unneeded plugin":
            troupe("eval", run, "--episodes=1")
    assert not ran()


def test_trust_is_for_that_code_and_that_user(troupe, naming, ran, tmp_path, monkeypatch):
    naming("wrappers")
    config = tmp_path / "own/config.toml"
    config.write_text(config.read_text().replace("marking:wrap", "marking:make"))
    assert "marking:make" in troupe("check", config, status=2).stderr
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    troupe("eval", "own", status=2)
    assert not ran()
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null")
    assert "will need --trust" in troupe("eval", "own", "--trust", "--episodes=1").stderr


def test_code_of_ones_own_takes_the_place_of_the_runs(troupe, naming, ran, tmp_path):
    naming("factory")
    (tmp_path / "theirs/gymnasium.py").write_text(f"open({str(ran.file)!r}, 'w')")
    (tmp_path / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')")
    assert (
        json.loads(troupe("eval", "foreign", "--episodes=2", env__factory="mine:make").stdout)["episodes"]
        == 2
    )
    assert not ran()


def test_a_resume_brings_no_code_that_ones_own_config_lacks(troupe, naming, make_config, ran):
    naming("wrappers")
    resuming = ["train", make_config("ppo", env__id='"gymnasium:CartPole-v1"'), "--resume", "--out"]
    assert "env.wrappers" in troupe(*resuming, "foreign", status=2).stderr
    troupe(*resuming, "foreign", env__wrappers="")
    assert not ran()
    troupe(*resuming, "own")
    assert ran()


@pytest.mark.parametrize("kind", ["factory", "id"])
def test_a_resume_takes_its_environment_only_from_a_trusted_run(troupe, naming, make_config, ran, kind):
    naming(kind)
    resuming = ["train", make_config("ppo", env__python_path='["theirs"]'), "--resume", "--out"]
    assert f"env.{kind}" in troupe(*resuming, "foreign", status=2).stderr
    assert not ran()
    troupe(*resuming, "own")
    assert ran()


def test_nothing_is_imported_from_a_run_that_is_the_current_folder(troupe, make_config, ran, tmp_path):
    troupe("train", make_config("ppo", env__id='"gymnasium:CartPole-v1"', stop__updates=1), "--out", "run")
    for module in ["json", "gymnasium"]:
        (tmp_path / f"run/{module}.py").write_text(f"open({str(ran.file)!r}, 'w')")
    troupe("eval", ".", "--episodes=1", cwd=tmp_path / "run")
    assert not ran()


def test_an_environment_is_not_given_the_clusters_secret(troupe, make_config, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPE_SECRET", "for the nodes alone")
    (tmp_path / "nosy.py").write_text(
        "import gymnasium, os\nassert not os.environ.get('TROUPE_SECRET')\n"
        "def make(): return gymnasium.make('CartPole-v1')"
    )
    troupe("check", make_config("ppo", env__factory='"nosy:make"'))


def test_a_runs_config_is_screened_as_a_link_without_its_checkpoints_and_as_a_teacher(
    troupe, naming, make_config, ran, tmp_path
):
    naming("wrappers")
    config = tmp_path / "foreign/config.toml"
    student = make_config("bc", env__id='"gymnasium:CartPole-v1"', offline__teacher=f'"{config}"')
    assert "add --trust" in troupe("train", student, "--out", "student", status=2).stderr
    config.symlink_to(config.rename(config.with_name("other.toml")))
    troupe("check", config, status=2)
    shutil.rmtree("foreign/checkpoints")
    (tmp_path / "foreign/metrics.jsonl").unlink()
    troupe("check", config, status=2)
    assert not ran()


def test_a_sweeps_folder_runs_no_code(troupe, naming, make_config, ran, tmp_path):
    naming("python")
    config = make_config("ppo", env__id='"gymnasium:CartPole-v1"', stop__updates=1, env__trial="false")
    sweeping = ["sweep", config, "--vary=algorithm.gamma=[0.9]", "--seeds=1", "--episodes=1", "--out=sweep"]
    troupe(*sweeping)
    record = tmp_path / "sweep/sweep.json"
    kept = json.loads(record.read_text())
    for first in [{"env.python": "theirs/python"}, {"env": {"python": "theirs/python"}}]:
        record.write_text(json.dumps(kept | {"first": first}))
        troupe(*sweeping, status=2)
    assert not ran()
