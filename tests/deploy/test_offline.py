"""`troupe record`, and data sets as the real safetensors library reads and writes them."""

import json
import sys

import gymnasium as gym
import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file


def test_a_recording_is_real_play_in_the_environments_units(troupe, trained, tmp_path):
    file = tmp_path / "new folder" / "data.safetensors"
    command = ["record", trained("pendulum_ppo"), "-o", file, "--actions", "explore"]
    summary = json.loads(troupe(*command, "--episodes", 3).stdout)
    data = load_file(file)
    assert (summary["episodes"], summary["steps"]) == (3, 600)
    assert np.isclose(summary["episode_return"], data["reward"].sum() / 3)
    assert np.flatnonzero(data["truncated"]).tolist() == [199, 399, 599] and not data["terminated"].any()
    with safe_open(file, "np") as opened:
        assert opened.metadata()["format"] == "1"

    env = gym.make("Pendulum-v1").unwrapped
    for obs, action, reward, next_obs in zip(
        *(data[key] for key in ["obs", "action", "reward", "next_obs"]), strict=True
    ):
        env.state = np.array([np.arctan2(obs[1], obs[0]), obs[2]])
        expected_obs, expected_reward, *_ = env.step(action)
        np.testing.assert_allclose([*next_obs, reward], [*expected_obs, expected_reward], atol=1e-4)

    assert "add --force" in troupe(*command, status=2).stderr
    assert json.loads(troupe(*command, "--steps", 250, "--force").stdout)["steps"] == 250


def write_expert_data(file, **metadata):
    env = gym.make("CartPole-v1")
    rows = []
    for seed in range(10):
        obs, _ = env.reset(seed=seed)
        for step in range(200):
            action = int(obs @ [0.05, 0.2, 1, 0.5] > 0)
            next_obs, reward, terminated, *_ = env.step(action)
            rows.append((obs.astype(np.float64), action, reward, terminated, step == 199))
            obs = next_obs
    names = ["obs", "action", "reward", "terminated", "truncated"]
    save_file(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)), file, metadata)


def test_bc_learns_from_a_file_written_by_numpy_beside_its_config(troupe, tmp_path):
    folder = tmp_path / "my data é"
    folder.mkdir()
    write_expert_data(folder / "expert.safetensors")
    (folder / "bc.toml").write_text(
        'env.id = "CartPole-v1"\nalgorithm.name = "bc"\n'
        'offline.path = "expert.safetensors"\nstop.updates = 3000\n'
    )
    done = troupe("train", "my data é/bc.toml", "--out", "run", cwd=tmp_path)
    assert "2000 steps in 10 episodes" in done.stderr and "dropped" not in done.stderr
    assert json.loads(done.stdout)["evaluation_return"] >= 450
    (folder / "expert.safetensors").unlink()
    assert troupe.act(tmp_path / "run", {"obs": [0, 0, 0.1, 0.5]})[0]["action"] == 1


def test_a_teacher_plays_its_students_environment(troupe, tmp_path):
    troupe.train(
        "cartpole_bc",
        tmp_path,
        stop__updates=1,
        env__time_limit=10,
        env__frame_stack=2,
        offline__teacher_steps=100,
    )
    data = load_file(tmp_path / "data.safetensors")
    assert data["obs"].shape == (100, 8)
    assert (data["terminated"] | data["truncated"]).sum() >= 10


def test_a_teacher_plays_an_environment_from_a_python_factory(troupe, tmp_path):
    (tmp_path / "short.py").write_text(
        "import gymnasium\ndef make(limit): return gymnasium.make('CartPole-v1', max_episode_steps=limit)\n"
    )
    env = '[env]\nfactory = "short:make"\nargs = {{ limit = {} }}\n'
    (tmp_path / "ppo.toml").write_text(env.format(500) + '[algorithm]\nname = "ppo"\n[stop]\nupdates = 1\n')
    (tmp_path / "bc.toml").write_text(
        env.format(5) + '[algorithm]\nname = "bc"\n[stop]\nupdates = 1\n'
        '[offline]\nteacher = "ppo.toml"\nteacher_steps = 100\n'
    )
    troupe("train", "bc.toml", "--out", "run", "--set", f"env.python={sys.executable}", cwd=tmp_path)
    assert load_file(tmp_path / "run/data.safetensors")["truncated"].sum() == 20


def test_a_bad_data_set_is_refused_before_anything_starts(troupe, tmp_path):
    write_expert_data(tmp_path / "good")
    write_expert_data(tmp_path / "newer", format="2", troupe="9")
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:-100])
    (tmp_path / "text").write_text("obs,action\n1,2\n")
    for example, name, expected in [
        ("cartpole_bc", "newer", "of format 2"),
        ("cartpole_bc", "cut", "do not fit the shape or the file"),
        ("cartpole_bc", "text", "not a safetensors file"),
        ("cartpole_bc", "missing", "No such file"),
        ("pendulum_cql", "good", '"obs" has 2000 rows of 4 numbers, where 2000 rows of 3 are needed'),
    ]:
        assert (
            expected
            in troupe("train", troupe.example(example), status=2, cwd=tmp_path, offline__path=name).stderr
        )
        assert not (tmp_path / "runs").exists()
