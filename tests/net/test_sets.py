"""Gymnasium's Sequence, from training to the exports."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest
from entities import Heaviest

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
    assert "env.max_entities = 6" in troupe("train", roomier, "--out=run", "--resume", status=2).stderr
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
