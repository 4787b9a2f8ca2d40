"""A data set without an environment, and what the data says of its actions."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from logs import save
from safetensors.numpy import save_file
from test_data_sets import collect

SIGNS = np.random.default_rng(5).integers(3, size=300)
SEEN = np.eye(3, dtype=np.float32)[SIGNS]
STEPS = {
    "obs": SEEN,
    "action": np.float32(SIGNS[:, None] - 1) / 2,
    "reward": np.ones(300, np.float32),
    "terminated": np.arange(300) % 10 == 9,
}
UNIT = '{ kind = "box", low = [-1], high = [1] }'


def actions_of(troupe, run, observations):
    answers = troupe.act(run, *({"obs": seen} for seen in observations))
    return np.ravel([answer["action"] for answer in answers])


@pytest.mark.parametrize("bounds", ["low = [0], high = [100]", "low = [-5000], high = [5000]", "size = 1"])
def test_sensors_and_a_valve_are_enough_to_train_act_and_export(troupe, make_config, bounds):
    readings = np.array([[350.0, 2e5], [353, 2e5], [350, 2.01e5]])
    save("log.csv", {"Heat": readings[SIGNS, 0], "Pressure": readings[SIGNS, 1], "Valve": 20 + 30 * SIGNS})
    columns = '{ obs = ["heat", "pressure"], action = ["valve"] }'
    config = make_config(
        "bc",
        env__action=f'{{ kind = "box", {bounds} }}',
        offline__path='"log.csv"',
        offline__columns=columns,
        stop__updates=500,
    )
    assert "300 steps in 1 episodes" in troupe("train", config, "--out", "run").stderr
    Path("log.csv").unlink()
    assert actions_of(troupe, "run", readings.tolist()) == pytest.approx([20, 50, 80], abs=1)
    troupe("export", "run", "-o", "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    exported = session.run(None, {session.get_inputs()[0].name: np.float32(readings)})[0]
    assert exported.ravel() == pytest.approx([20, 50, 80], abs=1)


@pytest.mark.parametrize(("algorithm", "name"), [("cql", "a.jsonl"), ("iql", "a.parquet"), ("marwil", "own")])
def test_the_policy_is_the_one_that_an_environment_would_have_given(troupe, make_config, algorithm, name):
    if name == "own":
        Path("own").mkdir()
        save_file(STEPS | {"truncated": STEPS["terminated"]}, "own/a.safetensors")
    else:
        save(name, STEPS)
    config = make_config(algorithm, env__action=UNIT, offline__path=f'"{name}"', stop__updates=5)
    alone = json.loads(troupe("train", config).stdout)
    beside = json.loads(troupe("train", config, env__factory="pitfalls:Lever").stdout)
    assert alone["weights_hash"] == beside["weights_hash"]
    assert "evaluation_return" in beside and "evaluation_return" not in alone


def test_such_a_run_is_checked_resumed_and_played_once_there_is_an_environment(troupe, make_config):
    config = make_config(
        "bc", env__action=UNIT, offline__path=f'"{save("log.npz", STEPS)}"', stop__updates=400
    )
    checked = troupe("check", config).stdout
    assert "observes Box(3)" in checked
    Path("resolved.toml").write_text(checked)
    troupe("train", "resolved.toml", "--out", "run", stop__updates=200)
    resumed = troupe("train", config, "--out", "run", "--resume")
    assert "at 200 env steps" in resumed.stderr and json.loads(resumed.stdout)["updates"] == 400
    assert "env.observation was" not in resumed.stderr

    for command in ["eval", "run"], ["record", "run", "-o", "played"]:
        assert "give an environment with --set env.id=" in troupe(*command, status=2).stderr
        played = troupe(*command, "--episodes", 3, env__factory="pitfalls:Lever")
        assert json.loads(played.stdout)["episode_return"] > 9.5
    assert "do not suit" in troupe("eval", "run", status=2, env__id="Pendulum-v1").stderr


def test_what_needs_an_environment_or_a_space_says_so(troupe, make_config):
    config = make_config("bc", env__action=UNIT, offline__path=f'"{save("log.npz", STEPS)}"', stop__updates=1)
    assert (
        "needs an environment" in troupe("sweep", config, "--vary=seed=[1]", "--out=sweep", status=2).stderr
    )
    for name, settings, cause in [
        ("bc", {}, '"env.action" is missing'),
        ("bc", {"env__action": UNIT, "stop__no_improvement": 3}, "evaluation needs an environment"),
        ("sac", {"env__action": UNIT}, '"env.id" is missing, and sac learns by playing'),
        (
            "bc",
            {"env__action": UNIT, "env__observation": '{ kind = "box", size = 4 }'},
            "300 rows of 4 are needed",
        ),
    ]:
        assert (
            cause
            in troupe("check", make_config(name, offline__path='"log.npz"', **settings), status=2).stderr
        )


@pytest.mark.filterwarnings("ignore")
def test_parts_images_masks_and_minaris_spaces_come_from_the_data(troupe, make_config, tmp_path, monkeypatch):
    def spaces(path, **settings):
        return troupe("check", make_config("bc", offline__path=f'"{path}"', **settings)).stdout

    choice = {"env__action": '{ kind = "discrete", n = 3 }'}
    np.savez("parts.npz", **{"obs/speed": SIGNS, "obs/place": SEEN, "obs/action_mask": SEEN, "action": SIGNS})
    assert "observes Dict(place: Box(3), speed: Box(1)), acts in Discrete(3) with masks" in spaces(
        "parts.npz", **choice
    )
    np.savez("camera.npz", obs=np.full((9, 16, 16, 3), 200, np.uint8), action=SIGNS[:9])
    assert '"kind" = "image", "shape" = [3, 16, 16]' in spaces("camera.npz", **choice)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    collect(gymnasium.make("CartPole-v1"), "pole-v0", 1, None)
    assert "observes Box(4), acts in Discrete(2)" in spaces("pole-v0")


def test_actions_that_may_be_on_rllibs_scale_are_refused_until_that_is_settled(troupe, make_config):
    def train(table, status=0, algorithm="bc", bound=100, **settings):
        config = make_config(
            algorithm, env__factory='"pitfalls:Lever"', env__args__bound=bound, stop__updates=500
        )
        command = ["check"] if status else ["train"]
        return troupe(*command, config, status=status, offline__path=save("a.jsonl", table), **settings)

    recorded = STEPS | {"eps_id": np.arange(300) // 10, "action": STEPS["action"] / 100}
    recorded["action"][0] = 1.02
    for algorithm in "bc", "sac":
        assert "set offline.actions" in train(recorded, 2, algorithm).stderr
    assert json.loads(train(recorded, offline__actions="normalized").stdout)["evaluation_return"] > 9.5

    assert "run from -1 to 1" in train(STEPS | {"action": 2 * STEPS["action"]}, 2, bound=2).stderr
    assert "offline.actions" not in train(recorded | {"action": 4 * STEPS["action"]}, bound=2).stderr
