"""Gymnasium's Sequence, from training to the exports."""

import json
import re
import subprocess

import numpy as np
import onnxruntime
import pytest
from entities import Heaviest
from safetensors.numpy import load_file

pytestmark = pytest.mark.usefixtures("one_core")

THINGS = {"env__factory": '"entities:Heaviest"', "env__max_entities": 6}


def flat(observation):
    things = [[thing["colour"], thing["serial"], *thing["weight"]] for thing in observation["things"]]
    return np.hstack([len(things), *things, *[[1, 0, 0]] * (6 - len(things)), 0]).astype(np.float32)


def test_a_set_is_learnt_from_and_exported(troupe, make_config, train, tmp_path):
    train(make_config("ppo", **THINGS, stop__env_steps=15_000))

    def score(run, **settings):
        return json.loads(troupe("eval", run, "--episodes=300", **settings).stdout)["episode_return"]

    assert score("run") > 0.85
    assert score("run", env__max_entities=9) == score("run")
    roomier = make_config("ppo", **THINGS | {"env__max_entities": 9}, model__from='"run"', stop__updates=1)
    troupe("train", roomier, "--out=roomier")
    assert score("roomier") > 0.85

    observations = [Heaviest().reset(seed=seed)[0] for seed in range(40)] + [{"things": (), "tilt": [0]}]
    requests = json.loads(json.dumps([{"obs": one} for one in observations], default=lambda x: x.tolist()))
    expected = [reply["action"] for reply in troupe.act("run", *requests)]
    assert len(set(expected)) == 3
    rows = np.stack([flat(one) for one in observations])
    for kind in ("onnx", "safetensors"):
        troupe("export", "run", "--format", kind, "-o", f"policy.{kind}")
    assert onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": rows})[0].tolist() == expected
    lines = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    served = subprocess.check_output(
        [troupe.bin / "serve_policy", "policy.safetensors"], input=lines, text=True
    )
    assert np.loadtxt(served.splitlines()).tolist() == expected


def test_stacked_entities_are_the_same_as_listed_ones(troupe, make_config):
    def weights(stack):
        config = make_config("ppo", **THINGS, env__args__stack=stack, stop__updates=3)
        return json.loads(troupe("train", config, "--out", stack).stdout)["weights_hash"]

    assert weights("true") == weights("false")


@pytest.mark.parametrize("stack", ["true", "false"])
def test_a_larger_set_is_an_error_that_names_the_setting(troupe, make_config, stack):
    config = make_config(
        "ppo", env__factory='"entities:Heaviest"', env__args__most=70, env__args__stack=stack
    )
    done = troupe("train", config, "--out", "run", status=None, stop__env_steps=1000)
    assert done.returncode != 0
    assert "entities, and env.max_entities is 64" in done.stderr


CROWD = {
    "env__factory": '"entities:Crowd"',
    "env__max_entities": 3,
    "model__images": '["c_camera"]',
    "model__hidden": "[16]",
}
SOON = {"algorithm__warmup_steps": 50, "algorithm__batch_size": 8}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("ppo", {"algorithm__fragment_steps": 16}), ("dqn", SOON), ("dqn", SOON | {"model__gru": 8})],
)
def test_a_resume_with_more_room_learns_what_one_without_does(
    troupe, make_config, tmp_path, algorithm, settings
):
    config = make_config(algorithm, **CROWD, **settings)

    def weights(run, limit):
        troupe("train", config, "--out", run, stop__env_steps=256)
        troupe("train", config, "--out", run, "--resume", stop__env_steps=512, env__max_entities=limit)
        return load_file(max((tmp_path / run).glob("checkpoints/*")) / "weights.safetensors")

    same, roomier = weights("same", 3), weights("roomier", 5)
    for name in same:
        if "/model/" in name:
            np.testing.assert_allclose(roomier[name], same[name], atol=1e-4, err_msg=name)
    kept = [*range(7), 11, *range(12, 19), 23]
    for name in ("agent/filter/mean", "agent/filter/squares"):
        np.testing.assert_allclose(roomier[name][kept], same[name])


def test_a_run_that_met_a_larger_set_goes_on_with_more_room(troupe, make_config):
    alone = {"workers__envs": 1, "workers__max_restarts": 0}
    config = make_config(**CROWD, **SOON, **alone, env__args__rush=300, stop__env_steps=900)
    assert "raise that, and resume" in troupe("train", config, "--out=run", status=1).stderr
    done = troupe("train", config, "--out=run", "--resume", env__max_entities=5)
    assert re.search(r"resuming from .* at [23]\d\d env steps", done.stderr)
    assert json.loads(done.stdout)["env_steps"] >= 900

    refused = troupe("train", config, "--out=run", "--resume", status=2, env__max_entities=4)
    assert "a step in its replay buffer has 5 entities, and the Sequence's limit is 4" in refused.stderr
    troupe("eval", "run", "--episodes=1")
