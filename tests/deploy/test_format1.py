"""What format 1 stored opens whole. The files in `format1/` are never made again."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

STORED = Path(__file__).parent / "format1"


@pytest.mark.parametrize(
    ("name", "observation", "expected"),
    [
        ("ppo", [0.6, -0.8, 1.5], {"action": [0.35551465], "value": 0.47332585}),
        ("sac", [0.6, -0.8, 1.5], {"action": [0.25676963]}),
        ("dqn", [0, 0, 1, 1], {"action": 1, "q": [0.076876216, 0.13936694]}),
    ],
)
def test_a_checkpoint_acts_as_it_did(troupe, name, observation, expected):
    (reply,) = troupe.act(STORED / name, {"obs": observation})
    for key, value in expected.items():
        assert reply[key] == pytest.approx(value, abs=1e-5)


def test_a_checkpoint_without_spaces_acts_but_runs_no_python(troupe, tmp_path):
    old = shutil.copytree(STORED / "dqn", tmp_path / "old")
    manifest = json.loads((old / "manifest.json").read_text())
    del manifest["files"]["spaces.json"]
    (old / "spaces.json").unlink()
    (old / "manifest.json").write_text(json.dumps(manifest))
    request = {"obs": [0, 0, 1, 1]}
    assert troupe.act(old, request) == troupe.act(STORED / "dqn", request)
    python = shutil.copytree(
        max(STORED.parent.parent.glob("released/flattened/checkpoints/*")), tmp_path / "python"
    )
    manifest = json.loads((python / "manifest.json").read_text())
    del manifest["files"]["spaces.json"]
    (python / "manifest.json").write_text(json.dumps(manifest))
    assert "add --trust" in troupe("act", python, input="", status=2).stderr


@pytest.mark.parametrize(("name", "more_steps"), [("ppo", 2048), ("sac", 16), ("dqn", 16)])
def test_a_checkpoint_resumes(troupe, tmp_path, name, more_steps):
    old = shutil.copytree(STORED / name, tmp_path / "checkpoints/000001")
    before = json.loads((old / "progress.json").read_text())["tally"]
    steps = before["env_steps"] + more_steps
    done = troupe("train", old / "config.toml", "--out", tmp_path, "--resume", stop__env_steps=steps)
    result = json.loads(done.stdout)
    new = tmp_path / "checkpoints/000002"
    assert result["env_steps"] == steps
    assert load_file(new / "optimiser.safetensors")["agent/steps"] == result["updates"] > before["updates"]
    if name != "ppo":
        # The table is full, so the new steps push out as many of the oldest.
        was, now = (load_file(folder / "replay-0.safetensors")["agent/obs"] for folder in (old, new))
        np.testing.assert_array_equal(now[:-more_steps], was[more_steps:])


def test_an_exported_policy_acts_as_it_did(troupe):
    command = [troupe.bin / "serve_policy", STORED / "policy.safetensors"]
    served = subprocess.run(command, input="0.6 -0.8 1.5\n", capture_output=True, text=True, check=True)
    assert float(served.stdout) == pytest.approx(0.35551465, abs=1e-5)


def test_a_data_set_is_read_whole(troupe, tmp_path):
    data = STORED / "data.safetensors"
    done = troupe(
        "train", troupe.example("cartpole_bc"), "--out", tmp_path, offline__path=data, stop__updates=1
    )
    assert "443 steps in 5 episodes" in done.stderr and "dropped" not in done.stderr
