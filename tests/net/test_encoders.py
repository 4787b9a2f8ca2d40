"""`model.torch`, with modules that PyTorch compiles."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

PYTHON = os.environ.get("PYTORCH_PYTHON", "python3")
MODULES = Path(__file__).parent / "python"


def config_in(folder, env, encoder, algorithm="ppo"):
    file = folder / "run.toml"
    file.write_text(
        f"[env]\n{env}\npython = {json.dumps(PYTHON)}\npython_path = [{json.dumps(str(MODULES))}]\n"
        f'[algorithm]\nname = "{algorithm}"\n[model]\ntorch = "torch_modules:{encoder}"\n'
    )
    return file


def weights_of(run):
    saved = load_file(max((run / "checkpoints").iterdir()) / "weights.safetensors")
    return {name.rpartition("/")[2]: tensor for name, tensor in saved.items()}


@pytest.fixture(scope="module")
def layered(troupe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    troupe(
        "train",
        config_in(folder, 'id = "CartPole-v1"', "Layered"),
        "--out",
        folder / "run",
        stop__env_steps=30_000,
    )
    return folder / "run"


def test_a_module_learns_where_it_is_not_frozen_and_acts_as_in_pytorch(troupe, layered):
    assert json.loads(troupe("eval", layered, "--trust", "--episodes=5").stdout)["episode_return"] > 100
    weights, x = weights_of(layered), [0.1, -0.5, 0.05, 0.3]
    script = f"""
import json, gymnasium, numpy, torch, torch_modules
torch.manual_seed(1)
module = torch_modules.Layered(gymnasium.spaces.Box(0, 1, (4,)))
saved = {{name: torch.tensor(value) for name, value in json.loads(input()).items()}}
changed = [name for name, own in module.state_dict().items() if name in saved and not own.equal(saved[name])]
module.load_state_dict(saved, strict=False)
print(json.dumps([changed, module(torch.tensor([{x}]))[0].tolist()]))
"""
    own = {name[8:]: value.tolist() for name, value in weights.items() if name.startswith("encoder.")}
    changed, features = json.loads(
        subprocess.check_output([PYTHON, "-c", script], input=json.dumps(own), text=True, cwd=MODULES)
    )
    assert changed == ["norm.weight", "norm.bias", "first.weight", "first.bias", "second.bias"]
    for i in range(3):
        features = (
            weights[f"critic.{i}.weight"] @ (np.tanh(features) if i else features)
            + weights[f"critic.{i}.bias"]
        )
    answer = json.loads(troupe("act", layered, "--trust", input=json.dumps({"obs": x})).stdout)
    assert answer["value"] == pytest.approx(features[0], rel=1e-4, abs=1e-5)


def test_saved_code_runs_only_when_it_is_trusted(troupe, layered, tmp_path):
    assert "action" in troupe("act", layered, input='{"obs": [0, 0, 0, 0]}').stdout
    layered = shutil.copytree(layered, tmp_path / "copy")
    for words in [["eval", layered], ["act", layered / "best"], ["record", layered, "-o", tmp_path / "data"]]:
        assert "add --trust" in troupe(*words, status=2, input='{"obs": [0, 0, 0, 0]}').stderr
    assert "action" in troupe("act", layered / "best", "--trust", input='{"obs": [0, 0, 0, 0]}').stdout
    assert "is code" in troupe("export", layered, "-o", tmp_path / "policy.onnx", status=2).stderr
    plain = [troupe.example("cartpole_ppo"), "--out"]
    assert (
        "set model.torch" in troupe("train", *plain, tmp_path / "next", status=2, model__from=layered).stderr
    )
    assert "model.torch" in troupe("train", *plain, layered, "--resume", status=2, model__torch="").stderr


def test_it_resumes_as_one_run_and_gives_another_its_weights(troupe, layered, tmp_path):
    config = layered.parent / "run.toml"
    troupe("train", config, "--out", tmp_path / "next", model__from=layered, seed=2, stop__updates=1)
    troupe(
        "train",
        config,
        "--out",
        tmp_path / "next",
        "--resume",
        model__from=layered,
        seed=3,
        stop__env_steps=5000,
    )
    before, after = weights_of(layered), weights_of(tmp_path / "next")
    for name in ["encoder.frozen.weight", "encoder.norm.running_mean"]:
        assert np.array_equal(before[name], after[name])


@pytest.mark.parametrize("frames", [1, 2])
def test_each_part_of_an_observation_reaches_forward_in_its_own_shape(troupe, tmp_path, frames):
    config = config_in(tmp_path, f'factory = "torch_modules:Scene"\nframe_stack = {frames}', "Picking")
    troupe(
        "train",
        config,
        "--out",
        tmp_path / "run",
        model__hidden=[],
        stop__updates=1,
        workers__envs=2,
    )
    camera = np.arange(144).reshape(6, 8, 3)
    frame = {"camera": camera.tolist(), "door": 3, "lamps": [1, 0], "place": [[[1, 2], [3, 4]], [0, 1]]}
    earlier = {
        "camera": (0 * camera).tolist(),
        "door": 1,
        "lamps": [0, 1],
        "place": [[[0, 0], [0, 0]], [1, 2]],
    }
    request = json.dumps({"obs": frame if frames == 1 else [earlier, frame]})
    features = [*camera[1, 2] / 255, *[0, 0, 1], *[1, 0], *[1, 2, 3, 4], *[1, 0, 0, 1, 0]]
    weights = weights_of(tmp_path / "run")
    expected = weights["critic.0.weight"] @ features + weights["critic.0.bias"]
    answer = json.loads(troupe("act", tmp_path / "run", "--trust", input=request).stdout)
    assert answer["value"] == pytest.approx(expected[0], abs=1e-5)


def test_an_image_encoder_trains_beside_a_target_network(troupe, tmp_path):
    config = config_in(tmp_path, 'id = "Catch-v0"', "convolutions", "dqn")
    result = json.loads(troupe("train", config, "--out", tmp_path / "run", stop__updates=20).stdout)
    assert result["updates"] >= 20 and weights_of(tmp_path / "run")["encoder.0.weight"].shape[::2] == (4, 3)


def test_what_cannot_be_carried_over_is_refused_by_name(troupe):
    variables = {**os.environ, "PYTHONPATH": str(troupe.root / "deploy/python")}
    outcomes = json.loads(subprocess.check_output([PYTHON, MODULES / "torch_modules.py"], env=variables))
    assert {reason: text for reason, text in outcomes.items() if reason not in text} == {} != outcomes
