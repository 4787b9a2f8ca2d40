"""What `auto` needs files and Python for."""

import tomllib

import numpy as np
import pytest
from safetensors.numpy import save_file


def chosen(troupe, config):
    return tomllib.loads(troupe("check", config).stdout)["algorithm"]["name"]


@pytest.mark.parametrize(("more", "name"), [("", "bc"), (",reward,terminated", "iql")])
def test_a_log_is_cloned_unless_it_has_rewards(troupe, make_config, train, tmp_path, more, name):
    rows = [f"{step / 40},{step % 2}" + (f",1,{int(step % 10 == 9)}" if more else "") for step in range(40)]
    (tmp_path / "log.csv").write_text("\n".join([f"obs,action{more}", *rows]))
    config = make_config(
        "auto", offline__path='"log.csv"', env__action='{ kind = "discrete", n = 2 }', stop__updates=5
    )
    assert troupe("train", config, "--out=run").stderr.count(f"auto chose {name}, for a data set") == 1
    assert chosen(troupe, "run/config.toml") == name


def test_a_factory_beside_the_config_is_found_from_anywhere(troupe, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('Pendulum-v1')")
    (project / "run.toml").write_text(
        'env.factory = "mine:make"\nalgorithm.name = "auto"\nstop.env_steps = 5000'
    )
    assert chosen(troupe, project / "run.toml") == "sac"


def test_with_only_data_nothing_is_chosen_that_would_play(troupe, make_config, tmp_path):
    (tmp_path / "log.csv").write_text("obs,action,reward,terminated\n0,0,1,0\n1,1,1,1")
    config = make_config("auto", env__id='"CartPole-v1"', offline__path='"log.csv"', algorithm__epsilon=0.1)
    assert "auto chose iql" in troupe("check", config, status=2).stderr


def test_our_own_format_is_cloned_without_rewards_too(troupe, make_config, train):
    flags = {name: np.zeros(8, np.uint8) for name in ("terminated", "truncated")}
    steps = {"obs": np.zeros((8, 4), np.float32), "action": np.ones((8, 1), np.float32)}
    save_file(steps | flags, "log.safetensors")
    config = make_config("auto", env__id='"CartPole-v1"', offline__path='"log.safetensors"', stop__updates=5)
    assert train(config)["updates"] == 5
    assert chosen(troupe, "run/config.toml") == "bc"
