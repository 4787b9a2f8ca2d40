"""What version 0.1 stored still works. The files in `tests/released/` are never made again."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

RELEASED = Path(__file__).parent.parent / "released"
RUNS = sorted(path.name for path in (RELEASED / "runs").iterdir() if path.is_dir())
BUILT_IN = [name for name in RUNS if name != "reinforce_custom"]
NO_LIBTORCH = os.environ | {"TROUPE_TORCH_MODULE": "/nowhere/libtroupe_torch.so"}


def run(troupe, name, *args, env=None, input=None, status=0, **settings):
    """`released_0_2_troupe` is the last release's example program, with its algorithm and its model."""
    if name in ["bc", "cql"] and args[0] == "train":
        settings["offline__path"] = RELEASED / "runs/data.safetensors"
    if name == "sac_conv" and args[0] == "train":
        settings |= {"env__python_path": RELEASED, "env__python": sys.executable}
        args += ("--trust",)
    command = troupe.command(*args, **settings)
    if name not in BUILT_IN:
        command[0] = troupe.bin / "released_0_2_troupe"
    done = subprocess.run(command, input=input, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done


def acted(name):
    return [json.loads(line) for line in (RELEASED / "runs" / name / "acted.jsonl").read_text().splitlines()]


def check_acts_as_it_did(troupe, name, env=None):
    requests = "".join(json.dumps(one["request"]) + "\n" for one in acted(name))
    replies = run(troupe, name, "act", RELEASED / "runs" / name, input=requests, env=env).stdout.splitlines()
    for one, reply in zip(acted(name), map(json.loads, replies), strict=True):
        assert reply.keys() - one["reply"].keys() <= {"probabilities", "value"}
        for key, value in one["reply"].items():
            assert reply[key] == pytest.approx(value, abs=2e-5, rel=1e-5)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_acts_as_it_did(troupe, name):
    check_acts_as_it_did(troupe, name)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_run_acts_as_it_did_without_libtorch(troupe, name):
    check_acts_as_it_did(troupe, name, NO_LIBTORCH)


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_exported_policy_acts_as_its_run_did(troupe, name):
    steps = [one for one in acted(name) if not any(one["request"].get("state", []))]
    assert steps
    lines = "".join("reset\n" + " ".join(map(str, np.ravel(one["request"]["obs"]))) + "\n" for one in steps)
    command = [troupe.bin / "serve_policy", RELEASED / "runs" / name / "policy.safetensors"]
    served = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
    expected = np.ravel([one["reply"]["action"] for one in steps])
    np.testing.assert_allclose(np.array(served.stdout.split(), float), expected, rtol=0, atol=2e-5)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_exports_the_tensors_that_it_did(troupe, tmp_path, name):
    run(troupe, name, "export", RELEASED / "runs" / name, "-o", tmp_path / "policy.safetensors")
    new, old = (load_file(folder / "policy.safetensors") for folder in [tmp_path, RELEASED / "runs" / name])
    np.testing.assert_equal({key: new[key] for key in old}, old)


@pytest.mark.parametrize("config", ["config.toml", "short.toml"])
@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes(troupe, tmp_path, name, config):
    folder = shutil.copytree(RELEASED / "runs" / name, tmp_path / "run")
    given = shutil.copy(folder / config, tmp_path)
    done = run(troupe, name, "train", given, "--out", folder, "--resume", stop__updates=20)
    assert json.loads(done.stdout)["updates"] == 20
    assert "resuming from" in done.stderr
    newest = max((folder / "checkpoints").iterdir())
    assert load_file(newest / "optimiser.safetensors")["agent/steps"] == 20
    before, now = (
        tomllib.loads((one / "config.toml").read_text()) for one in [RELEASED / "runs" / name, folder]
    )
    assert now["config_version"] == 1
    assert before["algorithm"].items() <= now["algorithm"].items()
    if name == "bc":
        # Nothing in it is sampled, so it goes on to the same weights.
        now = load_file(newest / "weights.safetensors")
        for key, expected in load_file(folder / "weights_after_20_updates.safetensors").items():
            np.testing.assert_allclose(now[key], expected, rtol=0, atol=1e-5)


def test_images_and_lstms_train_without_loading_libtorch(troupe, tmp_path):
    config = RELEASED / "runs/impala_conv_lstm/short.toml"
    done = run(troupe, "ppo", "train", config, "--out", tmp_path, env=os.environ | {"LD_DEBUG": "files"})
    assert (
        "libcaf_core" in done.stderr
        and "libtorch_cpu" not in done.stderr
        and "libtroupe_torch" not in done.stderr
    )


def test_a_run_that_needs_libtorch_says_how_to_get_it(troupe, tmp_path):
    for name, setting in [
        ("ppo", {"model__backend": "torch"}),
        ("ppo", {"learners__device": "cuda"}),
        ("reinforce_custom", {}),
    ]:
        config = RELEASED / "runs" / name / "short.toml"
        done = run(
            troupe, name, "train", config, "--out", tmp_path / "run", env=NO_LIBTORCH, status=2, **setting
        )
        assert "libtorch is needed" in done.stderr and "`./run --version` installs it" in done.stderr


def test_a_run_that_flattened_an_image_keeps_its_model_and_its_data_suits_the_new_one(troupe, tmp_path):
    folder = shutil.copytree(RELEASED / "flattened", tmp_path / "run")
    env = {"env__python_path": RELEASED, "env__python": sys.executable}
    config = shutil.copy(folder / "short.toml", tmp_path)
    requests = [{"obs": row} for row in load_file(folder / "data.safetensors")["obs"][:3].tolist()]
    for reply, line in zip(
        troupe.act(folder, *requests), (folder / "replies.jsonl").read_text().splitlines(), strict=True
    ):
        assert reply["q"] == pytest.approx(json.loads(line)["q"], rel=1e-4)
    assert json.loads(troupe("eval", folder, "--episodes", 1, "--trust", **env).stdout)["episodes"] == 1

    assert "image.camera" in troupe("check", config, **env).stdout
    named = {"policies__agent__agents": "agent", "policies__agent__from": folder}
    assert "q: 217 ->" in troupe("check", config, **env, **named).stdout
    troupe("train", config, "--out", tmp_path / "next", **env, **named)
    for updates, given in [(3, config), (4, RELEASED / "flattened/config.toml")]:
        done = troupe("train", given, "--out", folder, "--resume", "--trust", stop__updates=updates, **env)
        assert "resuming from" in done.stderr
        assert json.loads(done.stdout)["replay_size"] > 16

    (tmp_path / "bc.toml").write_text('env.factory = "pixel_env:Camera"\nalgorithm.name = "bc"\n')
    checked = troupe("check", tmp_path / "bc.toml", offline__path=folder / "data.safetensors", **env)
    assert "12 steps" in checked.stderr and "image.camera" in checked.stdout
