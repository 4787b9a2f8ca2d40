"""Images wherever they are, mixed and whole actions, and masks in every form."""

import json
import shutil
import subprocess

import numpy as np
import onnxruntime
import pyarrow
import pyarrow.parquet
import pytest
from safetensors.numpy import load_file

pytestmark = pytest.mark.usefixtures("one_core")

SIGNS = np.eye(3, dtype=np.float32)


def quiz(name, **arguments):
    return {"env__factory": f'"quizzes:{name}"'} | {
        f"env__args__{key}": json.dumps(value) for key, value in arguments.items()
    }


def flat(value):
    if isinstance(value, dict):
        value = list(value.values())
    return [x for part in value for x in flat(part)] if isinstance(value, list) else [float(value)]


def onnx_actions(troupe, run, observations):
    troupe("export", run, "-o", run / "policy.onnx")
    return onnxruntime.InferenceSession(run / "policy.onnx").run(["action"], {"obs": observations})[0]


@pytest.mark.parametrize(
    ("env", "encoders", "stored"),
    [
        (quiz("Lamps", form="dict"), ["image.camera: 3 x 18 x 18"], ("uint8", 4 + 972)),
        (quiz("Lamps", form="two"), ["image.0: 1 x 7 x 7", "image.1.rear: 3 x 18 x 18"], ("uint8", 52 + 972)),
        (quiz("Lamps", form="float"), ["image: 3 x 18 x 18"], ("float32", 972)),
        (quiz("Lamps", form="bool"), ["image: 3 x 18 x 18"], ("uint8", 972)),
        (quiz("stacked_lamps"), ["image: 6 x 18 x 18"], ("uint8", 2 * 972)),
        (
            quiz("Lamps", form="dict") | {"env__frame_stack": 2},
            ["image.camera: 6 x 18 x 18"],
            ("uint8", 2 * 976),
        ),
    ],
)
def test_an_image_gets_an_encoder_wherever_it_is(troupe, train, make_config, tmp_path, env, encoders, stored):
    config = make_config(
        "ppo",
        **env,
        algorithm__epochs=2,
        algorithm__fragment_steps=16,
        stop__episode_return=9,
        stop__env_steps=40_000,
    )
    checked = troupe("check", config).stdout
    assert [line[4:].partition(" ->")[0] for line in checked.splitlines() if "kernel" in line] == encoders
    assert train(config)["stopped_by"] == "episode_return"

    troupe("train", make_config("dqn", **env, stop__env_steps=16), "--out", tmp_path / "dqn")
    replayed = load_file(max(tmp_path.glob("dqn/checkpoints/*")) / "replay-0.safetensors")["agent/obs"]
    assert (replayed.dtype, replayed.shape[1]) == stored


def test_model_images_overrides_the_guess(troupe, make_config):
    two = make_config("ppo", **quiz("Lamps", form="two"))
    assert 'images = ["0", "1.rear"]' in troupe("check", two).stdout
    assert troupe("check", two, model__images='["1.rear"]').stdout.count("kernel 3") == 2
    assert "kernel" not in troupe("check", two, model__images="[]").stdout
    assert 'those that can are ["0", "1.rear"]' in troupe("check", two, model__images="rear", status=2).stderr
    plain = make_config("ppo", **quiz("Lamps", form="plain"))
    assert "policy: 972 ->" in troupe("check", plain, model__images="[]").stdout


def test_a_field_that_is_no_space_of_numbers_can_be_dropped(troupe, train, make_config):
    config = make_config(
        "ppo",
        env__id='"gymnasium:minigrid:MiniGrid-Empty-5x5-v0"',
        stop__episode_return=0.9,
        stop__env_steps=50_000,
    )
    assert 'leave it out with env.drop = ["mission"]' in troupe("check", config, status=2).stderr
    assert (
        "'misson', which is no key"
        in troupe("check", config, env__drop='["mission", "misson"]', status=2).stderr
    )
    assert train(config, env__drop="mission")["stopped_by"] == "episode_return"


@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "a3c", "impala", "appo"])
def test_mixed_actions_are_learnt(troupe, train, make_config, tmp_path, algorithm):
    config = make_config(
        algorithm,
        **quiz("Lever"),
        algorithm__gamma=0,
        stop__episode_return=8.5,
        stop__env_steps=600_000,
    )
    assert train(config)["stopped_by"] == "episode_return"
    for sign, reply in enumerate(troupe.act(tmp_path / "run", *({"obs": one} for one in SIGNS.tolist()))):
        assert reply["action"] == {"pull": [pytest.approx(3, abs=0.7)], "lever": sign + 1}
    if algorithm == "ppo":
        troupe("record", tmp_path / "run", "--steps", 300, "-o", "data.safetensors")
        cloning = make_config("bc", **quiz("Lever"), offline__path='"data.safetensors"', stop__updates=500)
        assert json.loads(troupe("train", cloning, "--out", "bc").stdout)["evaluation_return"] > 8.5


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_an_algorithm_that_cannot_mix_says_so(troupe, make_config, algorithm):
    assert (
        "Dict(pull: Box(1), lever: Discrete(3))"
        in troupe("check", make_config(algorithm, **quiz("Lever")), status=2).stderr
    )


def test_whole_actions_are_whole_everywhere(troupe, train, make_config, tmp_path):
    train(make_config("ppo", **quiz("Count"), algorithm__gamma=0, stop__env_steps=30_000))
    run = tmp_path / "run"
    lines = troupe(
        "act", run, input="".join(json.dumps({"obs": one}) + "\n" for one in SIGNS.tolist())
    ).stdout
    assert [line.partition(",")[0] for line in lines.splitlines()] == [
        '{"action":[0]',
        '{"action":[3]',
        '{"action":[6]',
    ]
    assert onnx_actions(troupe, run, SIGNS).tolist() == [[0], [3], [6]]
    troupe("record", run, "--steps", 60, "-o", "data.safetensors")
    assert set(load_file("data.safetensors")["action"][:, 0]) == {0, 3, 6}


@pytest.mark.parametrize("form", ["switches", "flat switches", "several", "dict", "flat dict", "mixed"])
def test_a_mask_holds_in_each_of_its_forms(train, make_config, form):
    result = train(
        make_config(
            "a2c",
            **quiz("Forbidding", form=form),
            stop__updates=2,
            workers__max_restarts=0,
            evaluation__episodes=2,
        )
    )
    if form in ("switches", "dict"):
        assert 2 < result["episode_return"] < 8


@pytest.mark.parametrize(
    "env",
    [
        quiz("MaskMethod") | {"env__wrappers": '["gymnasium.wrappers:RecordEpisodeStatistics"]'},
        quiz("mask_methods"),
    ],
)
def test_a_mask_from_a_method_holds(troupe, train, make_config, env):
    config = make_config("dqn", **env, stop__env_steps=1000, algorithm__epsilon=1, workers__max_restarts=0)
    assert "with masks" in troupe("check", config).stdout
    # A random answer is right in half the steps if the mask holds, and in a third if not.
    assert train(config)["episode_return"] == pytest.approx(5, abs=0.7)


def test_other_bounds_for_an_action_are_refused(troupe, train, make_config, tmp_path):
    config = make_config("ppo", **quiz("Push"), stop__updates=1)
    train(config)
    run = tmp_path / "run"
    for words, settings in [
        (["eval", run], {}),
        (["record", run, "--steps", 1, "-o", "data.safetensors"], {}),
        (["train", config, "--out", run, "--resume"], {}),
        (
            ["train", config, "--out", "next"],
            {"policies__agent__agents": "agent", "policies__agent__from": run},
        ),
    ]:
        said = troupe(*words, env__args__most=4, status=2, **settings).stderr
        assert "had the bounds [-1, 1] when it was trained, and has [-4, 4] now" in said


def cloned(troupe, make_config, env, path, **settings):
    config = make_config("bc", **env, offline__path=json.dumps(path), stop__updates=400)
    shutil.rmtree("bc", ignore_errors=True)
    done = troupe("train", config, "--out", "bc", **settings)
    return json.loads(done.stdout)["evaluation_return"], done.stderr


def test_normalised_actions_are_scaled_or_warned_of(troupe, make_config):
    signs = SIGNS[np.arange(201) % 3].tolist()
    columns = {"obs": signs[:-1], "new_obs": signs[1:], "rewards": [1.0] * 200, "actions": [[0.125]] * 200}
    pyarrow.parquet.write_table(
        pyarrow.table(columns | {"terminateds": np.arange(200) % 10 == 9}), "steps.parquet"
    )
    arguments = troupe, make_config, quiz("Push", most=4), "steps.parquet"
    assert 'set offline.actions = "normalized"' in cloned(*arguments)[1]
    for units, expected in [("normalized", 10), ("env", 6.25)]:
        score, said = cloned(*arguments, offline__actions=units)
        assert score == pytest.approx(expected, abs=0.4)
        assert "warning" not in said


def test_the_parts_of_a_recorded_action_match_by_name(troupe, make_config):
    parts = {"actions/clutch": np.full((50, 1), -0.9), "actions/throttle": np.full((50, 1), 0.9)}
    np.savez(
        "steps.npz",
        obs=SIGNS[np.arange(50) % 3],
        rewards=np.ones(50),
        terminals=np.arange(50) % 10 == 9,
        **parts,
    )
    assert cloned(troupe, make_config, quiz("Pedals"), "steps.npz")[0] == 10


@pytest.mark.parametrize("env", ["Pendulum-v1", "gymnasium:Pendulum-v1"])
@pytest.mark.parametrize("flag", ["terminals", "dones"])
def test_episodes_without_marks_are_cut_at_the_time_limit(troupe, make_config, env, flag):
    ends = (np.arange(600) % 200 == 199) & (flag == "dones")
    np.savez(
        "steps.npz",
        observations=np.zeros((600, 3)),
        actions=np.full((600, 1), 2),
        rewards=np.ones(600),
        **{flag: ends},
    )
    said = troupe("check", make_config("bc", env__id=f'"{env}"', offline__path='"steps.npz"')).stderr
    assert "600 steps in 3 episodes" in said
    assert "3 episodes were cut at the environment's time limit" in said


@pytest.mark.parametrize("seed", range(10))
def test_random_spaces_come_through_unchanged(troupe, train, make_config, tmp_path, seed):
    settings = {"env__factory": '"random_spaces:Drawn"', "env__args__seed": seed, "workers__envs": 2}
    train(
        make_config(
            "a2c", **settings, algorithm__learning_rate=0.01, stop__updates=8, workers__max_restarts=0
        )
    )
    run = tmp_path / "run"
    troupe("record", run, "--steps", 24, "-o", "data.safetensors", env__args__notes=tmp_path / "notes")
    steps = [json.loads(line) for line in (tmp_path / "notes").read_text().splitlines()]
    observations, actions = (
        np.array([flat(step[key]) for step in steps], np.float32) for key in ["obs", "action"]
    )
    data = load_file("data.safetensors")
    assert np.array_equal(data["obs"], observations)
    assert np.array_equal(data["action"], actions)

    replies = troupe.act(run, *({"obs": step["obs"]} for step in steps))
    assert np.array_equal(np.array([flat(reply["action"]) for reply in replies], np.float32), actions)
    assert np.allclose(onnx_actions(troupe, run, observations).reshape(actions.shape), actions, atol=1e-4)
    troupe("export", run, "-o", "policy.safetensors")
    lines = "".join(" ".join(map(repr, row)) + "\n" for row in observations.tolist())
    served = subprocess.check_output(
        [troupe.bin / "serve_policy", "policy.safetensors"], input=lines, text=True
    )
    assert np.allclose(np.array(served.split(), float).reshape(actions.shape), actions, atol=1e-5)
