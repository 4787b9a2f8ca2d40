"""What is learnt on the defaults does not depend on units, bounds or shapes like a picture's."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest
from pitfalls import Boiler, Grid

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.mark.parametrize(
    "args", [{"scale": 1e-7, "bounds": [0, 1e-7]}, {"scale": [1e-9, 1, 1e6], "offset": [1e-6, -300, 1e9]}]
)
def test_faint_and_offset_signals(learnt, args):
    assert learnt("Sensors", args=args)[0] == 10


@pytest.mark.parametrize(
    ("algorithm", "args", "warning"),
    [
        ("ppo", {"part": "obs"}, "had an outlier of 1e+09"),
        ("ppo", {"part": "obs", "at": 1, "steps": 12, "size": 1e30}, "had an outlier of 1e+30"),
        ("ppo", {"part": "reward"}, "was an outlier, of size 1e+09"),
        ("sac", {"part": "obs", "size": 1e6}, "had an outlier of 1e+06"),
        ("sac", {"part": "reward", "steps": 3}, "was an outlier, of size 1e+09"),
    ],
)
def test_a_wild_reading_is_reported_and_does_no_harm(learnt, algorithm, args, warning):
    score, log = learnt("Glitch", algorithm, 10_000 if algorithm == "ppo" else 5000, args, seed=2)
    assert score > 9 and log.count(warning) == 1


@pytest.mark.parametrize(("algorithm", "pay"), [("sac", 1e5), ("td3", 1e-4)])
def test_rewards_in_other_units_and_q_values_in_those(learnt, tmp_path, algorithm, pay):
    assert learnt("Lever", algorithm, 5000, {"pay": pay})[0] > 9 * pay
    assert pay < json.loads((tmp_path / "run/result.json").read_text())["q_mean"] < 30 * pay


@pytest.mark.parametrize(
    ("algorithm", "chance", "loss"),
    [("dqn", 0.1, 50), ("dqn", 0.02, 500), ("rainbow", 0.1, 50), ("pqn", 0.1, 50)],
)
def test_q_values_are_expected_values(troupe, learnt, tmp_path, algorithm, chance, loss):
    learnt(
        "Lottery",
        algorithm,
        20_000 if algorithm == "dqn" else 100_000,
        {"chance": chance, "loss": loss},
        algorithm__epsilon=1,
    )
    expected = 2 * (1 - chance) - loss * chance
    (reply,) = troupe.act(tmp_path / "run", {"obs": [1]})
    assert reply["q"] == [pytest.approx(1, abs=0.3), pytest.approx(expected, rel=0.3)]


@pytest.mark.parametrize("algorithm", ["bc", "cql"])
def test_a_plants_log_in_its_own_units(troupe, make_config, train, tmp_path, algorithm):
    env, rows = Boiler(), []
    for seed in range(100):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            row = {"obs": observation.tolist(), "action": [(env.sign - 1) / 2]}
            observation, reward, ended, *_ = env.step(np.float32(row["action"]))
            rows.append(json.dumps(row | {"reward": reward, "terminated": ended}))
    (tmp_path / "log.jsonl").write_text("\n".join(rows))
    config = make_config(algorithm, env__factory='"pitfalls:Boiler"', offline__path='"log.jsonl"')
    assert train(config, stop__updates=3000)["evaluation_return"] > 9.5


@pytest.mark.parametrize(
    "args",
    [
        {"offset": 1.7e9, "dtype": "float64"},
        {"offset": 1.7e9, "dtype": "int64", "bounds": [0, 2e9]},
        {"offset": 20, "scale": 1e-7, "dtype": "float64"},
    ],
)
def test_what_float32_would_erase_is_refused(troupe, make_config, tmp_path, args):
    given = {f"env__args__{name}": json.dumps(value) for name, value in args.items()}
    config = make_config("ppo", env__factory='"pitfalls:Sensors"', **given)
    refusal = troupe("train", config, "--out", tmp_path / "run", status=2).stderr
    assert "observation is about" in refusal and "subtract a reference value" in refusal


def test_a_number_that_only_rounding_moves_is_no_fault(learnt):
    score, log = learnt("Resting")
    assert score == 10 and "warning" not in log


@pytest.mark.parametrize(
    ("algorithm", "args", "said"),
    [
        ("ppo", {"bound": 100}, "setting env.action_scale = 1.0"),
        ("sac", {"bound": 1e6, "useful": 30}, "setting env.action_scale = 30.0"),
        ("ppo", {"bound": 5000, "smooth": True}, 'taken to mean "no limit"'),
        ("ppo", {"bound": 5000, "useful": 5000}, None),
    ],
)
def test_wide_bounds_are_a_scale_only_if_they_are_one(learnt, algorithm, args, said):
    score, log = learnt("Lever", algorithm, 10_000 if algorithm == "ppo" else 5000, args)
    assert score > 9
    assert said in log if said else "action_scale" not in log


@pytest.mark.parametrize("settings", [{"env__args__smooth": "true"}, {"env__trial": "false"}])
def test_bounds_that_may_be_either_get_a_message_first(troupe, make_config, settings):
    config = make_config("ppo", env__factory='"pitfalls:Lever"', env__args__bound=100, **settings)
    assert "set env.action_scale" in troupe("check", config).stderr
    assert troupe("check", config, env__action_scale=100).stderr == ""


def exported_actions(troupe, run, rows):
    """By the inference library and by ONNX."""
    for file in ["policy.safetensors", "policy.onnx"]:
        troupe("export", run, "-o", run / file)
    lines = "\n".join(" ".join(map(str, row.ravel())) for row in rows)
    command = [troupe.bin / "serve_policy", run / "policy.safetensors"]
    served = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout
    (by_onnx,) = onnxruntime.InferenceSession(run / "policy.onnx").run(None, {"obs": rows})
    return np.array(served.split(), float), by_onnx.ravel()


def test_an_action_scale_goes_wherever_the_policy_does(troupe, learnt, tmp_path):
    learnt("Lever", "sac", 4000, {"bound": 100})
    run, config, signs = tmp_path / "run", tmp_path / "my config.toml", np.eye(3, dtype=np.float32)
    acted = [reply["action"][0] for reply in troupe.act(run, *({"obs": row} for row in signs.tolist()))]
    assert acted == pytest.approx([-0.5, 0, 0.5], abs=0.15)
    for actions in exported_actions(troupe, run, signs):
        assert actions == pytest.approx(acted, abs=1e-4)
    troupe("record", run, "--episodes", 20, "--out", tmp_path / "steps.safetensors")
    for out, settings in [
        (run, {"stop__env_steps": 4100}),
        (tmp_path / "tuned", {"model__from": run, "stop__env_steps": 100}),
        (tmp_path / "clone", {"algorithm__name": "bc", "offline__path": tmp_path / "steps.safetensors"}),
    ]:
        troupe("train", config, "--out", out, "--resume", **settings)
        assert json.loads(troupe("eval", out, "--episodes", 10).stdout)["episode_return"] > 9
    assert "trained with env.action_scale = 1" in troupe("eval", run, env__action_scale=2, status=2).stderr


BYTES = {"bounds": [0, 255], "dtype": "uint8"}


@pytest.mark.parametrize(
    ("args", "convolved"),
    [
        ({"shape": [32, 32], "cells": "columns", "dark": 1000, "lit": 1010}, False),
        ({"shape": [32, 32], "cells": "columns", "dark": 1000, "lit": 1010, "bounds": [0, 1e4]}, False),
        ({"shape": [50, 48], "cells": "last row"}, False),
        ({"shape": [50, 48], "cells": "last row", "bounds": [0, 1]}, False),
        ({"shape": [8, 8], "cells": "one", **BYTES}, "1 x 8 x 8"),
        ({"shape": [8, 8], "cells": "one", "nested": True, **BYTES}, "1 x 8 x 8"),
        ({"shape": [7, 7, 20], "cells": "plane", "lit": 255, **BYTES}, "20 x 7 x 7"),
        ({"shape": [8, 8, 3], "cells": "plane", "dark": 1000, "lit": 1002, "bounds": [0, 2000]}, "3 x 8 x 8"),
        ({"shape": [38, 38, 3], "cells": "last rows", "lit": 255, **BYTES}, "3 x 38 x 38"),
        ({"shape": [64, 64, 3], "cells": "last rows", "lit": 255, **BYTES}, "3 x 64 x 64"),
        ({"shape": [42, 37, 3], "cells": "last rows", "lit": 255, "nested": True, **BYTES}, "3 x 42 x 37"),
    ],
)
def test_only_a_picture_is_convolved_and_by_what_it_holds(troupe, learnt, tmp_path, args, convolved):
    assert learnt("Grid", steps=20_000, args=args)[0] == 10
    checked = troupe("check", tmp_path / "my config.toml").stdout
    assert convolved in checked if convolved else "images = []" in checked


@pytest.mark.parametrize(
    "args",
    [
        {"shape": [8, 8], "cells": "one", **BYTES},
        {"shape": [8, 8, 3], "cells": "plane", "dark": 1000, "lit": 1002, "bounds": [0, 2000]},
    ],
)
@pytest.mark.parametrize("backend", ["fused", "torch"])
def test_a_range_of_pixels_goes_wherever_the_policy_does(troupe, learnt, tmp_path, args, backend):
    assert learnt("Grid", args=args, model__backend=f'"{backend}"')[0] == 10
    env = Grid(**args)
    pictures, signs = zip(*[(env.reset(seed=seed)[0], env.sign) for seed in range(9)], strict=True)
    rows = np.array(pictures).reshape((9, 1, 8, 8) if args["cells"] == "one" else (9, -1))
    for actions in exported_actions(troupe, tmp_path / "run", rows):
        assert actions.tolist() == list(signs)
