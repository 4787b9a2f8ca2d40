"""A policy is given what it was trained on, or says that it is not."""

import json

import imageio.v2 as imageio
import numpy as np
import onnxruntime
import pytest


@pytest.fixture
def run_of(train, make_config, tmp_path):
    def run(env, **settings):
        train(make_config("ppo", env__factory=f'"{env}"', stop__updates=1, env__trial="false", **settings))
        return tmp_path / "run"

    return run


def test_a_masked_policy_needs_a_mask(troupe, tmp_path):
    troupe.train("tictactoe_ppo", tmp_path / "run", stop__updates=1)
    request = {"obs": [0] * 9, "policy": "learner"}
    without, every, flags = troupe.act(
        tmp_path / "run", request, request | {"mask": "all"}, request | {"mask": [1] * 9}, status=2
    )
    assert '"mask": "all"' in without["error"]
    assert every == flags


def test_a_recurrent_policy_needs_its_state(troupe, run_of):
    run, request = run_of("quizzes:Quiz", model__lstm=4), {"obs": [0, 1, 0]}
    first, forgetful, anew = troupe.act(run, request, request, request | {"state": None}, status=2)
    assert '"state": null' in forgetful["error"] and anew == first
    replies = troupe.act(run, request, request | {"state": first["state"]}, request)
    assert replies[0] == replies[2] != replies[1]


@pytest.mark.parametrize("frames", [1, 2])
def test_the_nesting_says_where_a_pictures_channels_are(troupe, run_of, frames):
    run = run_of("pitfalls:Picture", env__frame_stack=frames)
    seen = np.random.default_rng(1).integers(0, 256, (frames, 8, 10, 3))
    planes = seen.transpose(0, 3, 1, 2)
    forms = [planes.ravel(), planes.reshape(-1, 8, 10), planes, seen, np.concatenate(seen, axis=2)]
    replies = troupe.act(run, *({"obs": form.tolist()} for form in forms))
    assert replies == [replies[0]] * len(forms)
    turned = {"obs": planes.reshape(-1, 8, 10).transpose(0, 2, 1).tolist()}
    assert "is nested as" in troupe.act(run, turned, status=2)[0]["error"]


def test_parts_that_have_changed_places_are_refused(troupe, run_of, make_config):
    run = run_of("pitfalls:Keyed")
    for words in [
        ["eval", run],
        ["train", "--out", run, "--resume"],
        ["check", make_config("ppo", env__factory='"pitfalls:Keyed"', model__from='"run"')],
    ]:
        log = troupe(*words, env__args__name="signal", status=2).stderr
        assert '["cue", "noise"] when it was trained, and has ["noise", "signal"] now' in log
    troupe("export", run, "-o", "policy.onnx")
    notes = onnxruntime.InferenceSession("policy.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(notes["obs_parts"]) == [
        {"name": "cue", "start": 0, "size": 3},
        {"name": "noise", "start": 3, "size": 3},
    ]


def test_frames_of_floats_make_a_film(troupe, run_of):
    troupe("eval", run_of("pitfalls:Picture"), "--episodes=1", "--video", "film.gif")
    frame = imageio.mimread("film.gif")[0]
    assert min(frame.shape[:2]) > 200 and sorted(frame[0, 0, :3]) == [0, 0, 255]


def test_success_is_read_under_either_name(troupe, run_of):
    assert json.loads(troupe("eval", run_of("pitfalls:Maze"), "--episodes=2").stdout)["success_rate"] == 1


def test_a_logs_columns_cannot_change_places(troupe, make_config, tmp_path):
    rows = "".join(f"{step % 7},{step % 5},{step % 3 - 1}\n" for step in range(60))
    (tmp_path / "log.csv").write_text("heat,pressure,valve\n" + rows)
    config = make_config(
        "bc",
        env__action='{kind = "box", low = [-1], high = [1]}',
        offline__path='"log.csv"',
        offline__columns='{obs = ["heat", "pressure"], action = ["valve"]}',
        stop__updates=1,
    )
    troupe("train", config, "--out", "run")
    for ending in ["onnx", "safetensors"]:
        troupe("export", "run", "-o", f"policy.{ending}")
    notes = onnxruntime.InferenceSession("policy.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(notes["columns"]) == {"obs": ["heat", "pressure"], "action": ["valve"]}
    for words in [
        ["--out=run", "--resume"],
        ["--set=model.from=run"],
        ["--set=model.from=policy.safetensors"],
    ]:
        done = troupe("train", config, *words, offline__columns__obs='["Pressure", "heat"]', status=2)
        assert "keep each column in its place" in done.stderr
