import json
import sys
from pathlib import Path

import pytest
from safetensors.numpy import load_file


@pytest.fixture(autouse=True)
def interpreter(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TROUPE_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "python"))


@pytest.fixture
def make_config(tmp_path):
    """Settings are given as stop__env_steps=100, with values in TOML."""

    def make(name="dqn", **settings):
        lines = [f"{key.replace('__', '.')} = {value}" for key, value in settings.items()]
        (tmp_path / "my config.toml").write_text("\n".join([f'algorithm.name = "{name}"', *lines]))
        return tmp_path / "my config.toml"

    return make


@pytest.fixture
def replayed():
    """What a run's replay table holds: for each step its observation, its reward and how its next ends."""

    def read(run, policy="agent"):
        table = load_file(max(run.glob("checkpoints/*")) / "replay-0.safetensors")
        observations, links = table[f"{policy}/obs"], table[f"{policy}/next"]
        tails = table[f"{policy}/tails"][:, : observations[0].nbytes].copy().view(observations.dtype)
        kinds = [["", "terminated", "truncated", ""][kind] for kind in table[f"{policy}/tail_kinds"]]
        return [
            (
                float(first),
                float(reward),
                *(
                    (float(observations[link, 0]), "")
                    if link >= 0
                    else (float(tails[~link, 0]), kinds[~link])
                ),
            )
            for first, reward, link in zip(observations[:, 0], table[f"{policy}/reward"], links, strict=True)
        ]

    return read


@pytest.fixture
def train(troupe, tmp_path):
    def run(config, **settings):
        return json.loads(troupe("train", config, "--out", tmp_path / "run", **settings).stdout)

    return run


@pytest.fixture
def learnt(troupe, make_config, tmp_path):
    """Trains on one of `pitfalls`, and gives the last policy's return and the log."""

    def run(env, algorithm="ppo", steps=10_000, args=None, **settings):
        given = {
            f"env__args__{name}": json.dumps(value, ensure_ascii=False)
            for name, value in (args or {}).items()
        }
        config = make_config(
            algorithm, env__factory=f'"pitfalls:{env}"', stop__env_steps=steps, **given, **settings
        )
        log = troupe("train", config, "--out", tmp_path / "run").stderr
        return json.loads(troupe("eval", tmp_path / "run", "--episodes", 30).stdout)["episode_return"], log

    return run
