"""What 0.2 stored and offered still works. The files in `tests/released/0.2/` are never made again."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file

RELEASED = Path(__file__).parent.parent / "released/0.2"
with tarfile.open(RELEASED / "stored.tar.xz") as archive:
    FILES = [Path(name) for name in archive.getnames()]
RUNS = sorted(file.parent.name for file in FILES if file.name == "acted.jsonl")
EXPORTED = sorted(file.parent.name for file in FILES if file.name == "policy.safetensors")
OF_THE_RUN = ("stop.", "env.python", "offline.path")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    subprocess.run(["tar", "-xf", RELEASED / "stored.tar.xz", "-C", folder], check=True)
    return folder


def settings_of(file):
    def dotted(table, prefix):
        for name, value in table.items():
            if isinstance(value, dict):
                yield from dotted(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    return dict(dotted(tomllib.loads(file.read_text()) | {"derived": {}}, ""))


def run(troupe, folder, *args, input=None, **settings):
    """On the machine that it has come to. `released_0_2_troupe` is that release's example program."""
    saved = settings_of(folder / "config.toml")
    if "offline.path" in saved and args[0] == "train":
        settings["offline__path"] = folder.parent / Path(saved["offline.path"][0]).name
    if "env.python_path" in saved and args[0] in ("train", "eval"):
        python = os.environ["PYTORCH_PYTHON"] if "model.torch" in saved else sys.executable
        settings |= {"env__python_path": RELEASED, "env__python": python}
    command = troupe.command(*args, **settings)
    if "model.torch" in saved or ("env.python_path" in saved and args[0] in ("train", "eval")):
        command.append("--trust")
    if "model.custom" in saved:
        command[0] = troupe.bin / "released_0_2_troupe"
    done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


def acted(folder):
    return [json.loads(line) for line in (folder / "acted.jsonl").read_text().splitlines()]


def numbers(value):
    return np.hstack([np.ravel(part) for part in (value.values() if isinstance(value, dict) else [value])])


def check_acts_as_it_did(troupe, folder, stored_folder):
    steps = acted(stored_folder)
    requests = "".join(json.dumps(one["request"]) + "\n" for one in steps)
    replies = run(troupe, folder, "act", folder, input=requests).stdout.splitlines()
    for one, reply in zip(steps, map(json.loads, replies), strict=True):
        assert reply.keys() - one["reply"].keys() <= {"probabilities", "value"}
        for key, value in one["reply"].items():
            assert numbers(reply[key]) == pytest.approx(numbers(value), abs=2e-5, rel=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_acts_and_scores_as_it_did(troupe, stored, name):
    check_acts_as_it_did(troupe, stored / name, stored / name)
    now = json.loads(run(troupe, stored / name, "eval", stored / name, "--episodes", 3).stdout)
    then = json.loads((stored / name / "evaluated.json").read_text())
    assert now["policy_returns"].keys() == then["policy_returns"].keys()
    # Rounding grows over an episode of the built-in physics, and a wrapper's statistics never repeated.
    if "env.factory" in settings_of(stored / name / "config.toml") and name != "normalised_outside":
        assert now["returns"] == pytest.approx(then["returns"], rel=1e-4)


@pytest.mark.parametrize("name", EXPORTED)
def test_an_export_acts_as_its_run_did_and_is_written_again(troupe, stored, tmp_path, name):
    first, old = acted(stored / name)[0], stored / name / "policy.safetensors"
    line = " ".join(map(str, numbers(first["request"]["obs"])))
    command = [troupe.bin / "released_0_2_serve_policy", old]
    served = subprocess.run(command, input=line, capture_output=True, text=True, check=True).stdout
    assert np.array(served.split(), float) == pytest.approx(
        numbers(first["reply"]["action"]), abs=2e-5, rel=1e-4
    )
    policy = ["--policy", first["request"]["policy"]] if "policy" in first["request"] else []
    run(troupe, stored / name, "export", stored / name, "-o", tmp_path / "new.safetensors", *policy)
    now, then = load_file(tmp_path / "new.safetensors"), load_file(old)
    np.testing.assert_equal({key: now[key] for key in then}, then)
    command[1] = tmp_path / "new.safetensors"
    assert subprocess.run(command, input=line, capture_output=True, text=True, check=True).stdout == served


def test_an_onnx_export_acts_as_the_stored_one(troupe, stored, tmp_path):
    troupe("export", stored / "sac", "-o", tmp_path / "new.onnx")
    seen = {"obs": np.float32([one["request"]["obs"] for one in acted(stored / "sac")])}
    now, then = (
        onnxruntime.InferenceSession(file).run(None, seen)[0]
        for file in [tmp_path / "new.onnx", stored / "sac/policy.onnx"]
    )
    assert now == pytest.approx(then)


@pytest.mark.parametrize("config", ["config.toml", "short.toml"])
@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_with_its_settings_and_spaces(troupe, stored, tmp_path, name, config):
    folder = shutil.copytree(stored / name, stored / f"{name} from {config}")
    given = shutil.copy(folder / config, tmp_path)
    done = run(troupe, folder, "train", given, "--out", folder, "--resume", stop__updates=20)
    assert "resuming from" in done.stderr and "do not fit" not in done.stderr
    result = json.loads(done.stdout)
    assert result["updates"] == 20 and "reward_unit" not in result
    before, now = (settings_of(one / "config.toml") for one in [stored / name, folder])
    kept = {key: value for key, value in before.items() if not key.startswith(OF_THE_RUN)}
    assert kept == {key: now[key] for key in kept}
    assert not now.keys() & {"env.action_scale", "env.masks", "model.pixel_high"}
    first, last = (pick((folder / "checkpoints").iterdir()) for pick in [min, max])
    assert (last / "spaces.json").read_text() == (first / "spaces.json").read_text()
    assert load_file(last / "weights.safetensors").keys() == load_file(first / "weights.safetensors").keys()
    if name == "large_replay":
        assert result["replay_size"] > 17_500


@pytest.mark.parametrize("name", ["sac", "dqn", "iql", "faint", "codes", "table", "wide"])
def test_a_new_run_that_starts_from_one_acts_as_it_did(troupe, stored, tmp_path, name):
    lines = (stored / name / "short.toml").read_text().splitlines()
    (tmp_path / "new.toml").write_text("\n".join(line for line in lines if not line.startswith("model.")))
    frozen = {"model__from": stored / name, "algorithm__learning_rate": 0, "stop__updates": 1}
    run(troupe, stored / name, "train", tmp_path / "new.toml", "--out", tmp_path / "run", **frozen)
    now, then = (
        load_file(max(folder.glob("checkpoints/*")) / "weights.safetensors")
        for folder in [tmp_path / "run", stored / name]
    )
    is_ppo = settings_of(stored / name / "config.toml")["algorithm.name"] == "ppo"
    assert now.keys() == then.keys() | ({"agent/reward_unit"} if is_ppo else set())
    for key in [key for key in now if "/model/" in key]:
        assert now[key] == pytest.approx(then[key]), key
    assert not settings_of(tmp_path / "run/config.toml").keys() & {"env.action_scale", "model.pixel_high"}


def test_a_sweep_goes_on(troupe, stored):
    before = json.loads((stored / "sweep/ranking.json").read_text())
    options = ["--vary", "algorithm.gamma=[0.9, 0.99, 0.5]", "--seeds", 1, "--episodes", 3]
    ranking = json.loads(troupe("sweep", stored / "sweep.toml", *options, "--out", stored / "sweep").stdout)
    scores = {one["settings"]["algorithm.gamma"]: one["return"] for one in ranking}
    assert len(scores) == 3
    assert all(scores[one["settings"]["algorithm.gamma"]] == one["return"] for one in before)
    assert {settings_of(Path(one["runs"][0]) / "config.toml")["config_version"] for one in ranking} == {2}


def test_the_released_programs_run(troupe, tmp_path):
    subprocess.run([troupe.bin / "released_0_2_service", tmp_path / "service"], check=True, timeout=600)
    wired = subprocess.run([troupe.bin / "released_0_2_by_hand"], capture_output=True, text=True, timeout=600)
    assert wired.stdout.startswith("solved")
