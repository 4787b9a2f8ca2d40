"""`troupe eval --video`."""

import json
import sys

import imageio.v2 as imageio
import pytest


@pytest.fixture
def trained_on(troupe, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPE_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(troupe.root / "tests/net/python"))

    def train(line):
        (tmp_path / "run.toml").write_text(
            f'{line}\nenv.time_limit = 8\nalgorithm.name = "ppo"\nstop.updates = 1\n'
        )
        troupe("train", tmp_path / "run.toml", "--out", tmp_path / "run")
        return tmp_path / "run"

    return train


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        "Pendulum-v1",
        "Acrobot-v1",
        "MountainCar-v0",
        "Catch-v0",
        "TicTacToe-v0",
        "BitFlip-v0",
        "Couriers-v0",
        "gymnasium:CartPole-v1",
    ],
)
def test_a_video_has_a_frame_for_each_observation(troupe, trained_on, tmp_path, env):
    file = tmp_path / "a film.mp4"
    result = json.loads(
        troupe("eval", trained_on(f'env.id = "{env}"'), "--episodes=2", "--video", file).stdout
    )
    frames = imageio.mimread(file)
    assert len(frames) == sum(result["lengths"]) + 2
    assert abs(frames[0].astype(int) - frames[-1]).max() > 100


def test_a_gif_is_written_and_no_file_is_replaced(troupe, trained_on, tmp_path):
    words = ["eval", trained_on('env.id = "Catch-v0"'), "--episodes=1", "--video"]
    troupe(*words, tmp_path / "film.gif")
    assert [frame.shape[:2] for frame in imageio.mimread(tmp_path / "film.gif")] == [(320, 480)] * 9
    assert "add --force" in troupe(*words, tmp_path / "film.gif", status=2).stderr
    assert "must end in .mp4 or .gif" in troupe(*words, tmp_path / "film.avi", status=2).stderr


def test_an_environment_that_draws_nothing_is_named(troupe, trained_on, tmp_path):
    done = troupe(
        "eval",
        trained_on('env.factory = "goals_and_teams:Reach"'),
        "--video",
        tmp_path / "film.mp4",
        status=1,
    )
    assert "render() must return an array" in done.stderr
    assert list(tmp_path.glob("film*")) == []
