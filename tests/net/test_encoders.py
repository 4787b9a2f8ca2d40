"""`model.torch`, with modules that are imported into the graph."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from networks import NETWORKS, train_network
from safetensors.numpy import load_file

pytestmark = pytest.mark.usefixtures("one_core")

PYTHON = os.environ.get("PYTORCH_PYTHON", "python3")
MODULES = Path(__file__).parent / "python"


def config_in(folder, env, encoder, algorithm="ppo", module="torch_modules"):
    file = folder / "run.toml"
    file.write_text(
        f"[env]\n{env}\npython = {json.dumps(PYTHON)}\npython_path = [{json.dumps(str(MODULES))}]\n"
        f'[algorithm]\nname = "{algorithm}"\n[model]\ntorch = "{module}:{encoder}"\n'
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
    assert answer["value"] / weights["reward_unit"].item() == pytest.approx(features[0], rel=1e-4, abs=1e-5)


def test_a_run_holds_no_code_and_gives_its_encoder_only_to_the_same_module(troupe, layered, tmp_path):
    layered = shutil.copytree(layered, tmp_path / "copy")
    assert {file.suffix for file in layered.rglob("encoder*")} == {".json"}
    assert "action" in troupe("act", layered / "best", input='{"obs": [0, 0, 0, 0]}').stdout
    plain = [troupe.example("cartpole_ppo"), "--out"]
    assert (
        "set model.torch" in troupe("train", *plain, tmp_path / "next", status=2, model__from=layered).stderr
    )
    assert "model.torch" in troupe("train", *plain, layered, "--resume", status=2, model__torch="").stderr


def test_an_operation_that_the_graph_lacks_is_named_and_needs_trust(troupe, tmp_path):
    config = config_in(tmp_path, 'id = "CartPole-v1"', "with_erf")
    log = troupe("train", config, "--out", tmp_path / "run", stop__updates=2).stderr
    assert "libtorch, because of aten::erf, aten::sort" in log
    request = '{"obs": [0, 0, 0, 0]}'
    assert "action" in troupe("act", tmp_path / "run", input=request).stdout
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert "add --trust" in troupe("act", copy, status=2, input=request).stderr
    assert "action" in troupe("act", copy, "--trust", input=request).stdout
    assert "aten::erf" in troupe("export", copy, "-o", tmp_path / "policy.onnx", status=2).stderr


@pytest.mark.parametrize("encoder", ["elementwise", "entities", "images"])
def test_each_imported_operation_trains_on_the_kernels_and_exports(troupe, tmp_path, encoder):
    env = f'factory = "torch_operations:{"Camera" if encoder == "images" else "Table"}"'
    config, run = config_in(tmp_path, env, encoder, module="torch_operations"), tmp_path / "run"
    settings = {"algorithm__fragment_steps": 32, "algorithm__minibatch_size": 32, "workers__envs": 2}
    log = troupe("train", config, "--out", run, model__hidden=[], stop__updates=2, **settings).stderr
    assert "fused backend" in log

    rng = np.random.default_rng(1)
    if encoder == "images":
        observations = rng.integers(0, 256, (5, 11, 14, 3)).astype(np.uint8)
    else:
        observations = np.dstack([rng.uniform(-1, 1, (5, 6, 7)), rng.integers(0, 5, (5, 6))]).astype(
            np.float32
        )
    replies = troupe.act(run, *({"obs": one.tolist()} for one in observations))
    troupe("export", run, "-o", tmp_path / "policy.onnx", "--outputs", "value,probabilities")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    shaped = observations.transpose(0, 3, 1, 2) if encoder == "images" else observations
    given = {"obs": shaped.reshape(5, *session.get_inputs()[0].shape[1:])}
    for name in ["value", "probabilities"]:
        expected = np.array([reply[name] for reply in replies])
        assert np.ptp(expected, axis=0).min() > 1e-4
        assert session.run([name], given)[0].ravel() == pytest.approx(expected.ravel(), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_benchmarks_networks_train_without_libtorch_and_agree_with_onnx_runtime(
    troupe, tmp_path, monkeypatch, name
):
    monkeypatch.setenv("LD_DEBUG", "files")
    monkeypatch.setenv("LD_DEBUG_OUTPUT", str(tmp_path / "loaded"))
    train_network(troupe.bin, Path(PYTHON), name, tmp_path / "run", updates=2, rows=8)
    monkeypatch.undo()
    loaded = [file.read_text() for file in tmp_path.glob("loaded.*")]
    assert any("libcaf_core" in text for text in loaded)
    assert not any("libtroupe_torch" in text for text in loaded)

    shape = NETWORKS[name].shape
    rows = np.random.default_rng(1).uniform(size=(4, *shape)).astype(np.float32)
    rows = (255 * rows).astype(np.uint8) if len(shape) == 3 else rows
    replies = troupe.act(tmp_path / "run", *({"obs": row.tolist()} for row in rows))
    troupe("export", tmp_path / "run", "-o", tmp_path / "policy.onnx", "--outputs", "value,probabilities")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    given = {"obs": rows.reshape(4, *session.get_inputs()[0].shape[1:])}
    for output in ["action", "value", "probabilities"]:
        expected = np.ravel([reply[output] for reply in replies])
        assert session.run([output], given)[0].ravel() == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_batch_norm_and_dropout_train_and_then_act_by_running_statistics(troupe, tmp_path):
    config, run = config_in(tmp_path, 'id = "CartPole-v1"', "noisy"), tmp_path / "run"
    # With an encoder of its own, the policy collapses on a third of the seeds, as it does in PyTorch.
    troupe("train", config, "--out", run, model__hidden=[], model__shared="true", stop__env_steps=30_000)
    assert json.loads(troupe("eval", run, "--episodes=5").stdout)["episode_return"] > 100
    weights, x = weights_of(run), np.float32([0.1, -0.5, 0.05, 0.3])
    assert np.median(np.abs(weights["encoder.1.running_var"] - 1)) > 0.5
    hidden = weights["encoder.0.weight"] @ x + weights["encoder.0.bias"] - weights["encoder.1.running_mean"]
    hidden *= weights["encoder.1.weight"] / np.sqrt(weights["encoder.1.running_var"] + 1e-5)
    logits = (
        weights["policy.0.weight"] @ np.tanh(hidden + weights["encoder.1.bias"]) + weights["policy.0.bias"]
    )[:2]
    assert troupe.act(run, {"obs": x.tolist()})[0]["probabilities"] == pytest.approx(
        np.exp(logits) / np.exp(logits).sum(), rel=1e-3
    )
    refusal = troupe("train", config, "--out", run, "--resume", status=2, learners__count=2).stderr
    assert "batch normalisation needs the whole minibatch" in refusal


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [("with_gradient_hook", "encoder.bias would get another gradient"), ("counting_rows", "number of rows")],
)
def test_a_module_that_would_then_do_something_else_is_refused(troupe, tmp_path, encoder, cause):
    assert cause in troupe("check", config_in(tmp_path, 'id = "CartPole-v1"', encoder), status=2).stderr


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
    assert answer["value"] / weights["reward_unit"].item() == pytest.approx(expected[0], abs=1e-5)


def test_an_image_encoder_trains_beside_a_target_network(troupe, tmp_path):
    config = config_in(tmp_path, 'id = "Catch-v0"', "convolutions", "dqn")
    result = json.loads(troupe("train", config, "--out", tmp_path / "run", stop__updates=20).stdout)
    assert result["updates"] >= 20 and weights_of(tmp_path / "run")["encoder.0.weight"].shape[::2] == (4, 3)


def test_what_cannot_be_carried_over_is_refused_by_name(troupe):
    variables = {**os.environ, "PYTHONPATH": str(troupe.root / "deploy/python")}
    outcomes = json.loads(subprocess.check_output([PYTHON, MODULES / "torch_modules.py"], env=variables))
    assert {reason: text for reason, text in outcomes.items() if reason not in text} == {} != outcomes
