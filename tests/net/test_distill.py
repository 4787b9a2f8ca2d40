"""A student learns on its own rollouts what a saved teacher would do."""

import json

import pytest

pytestmark = pytest.mark.usefixtures("one_core")

CUE = {"env__factory": '"groups:Cue"'}


@pytest.fixture
def teach(troupe, make_config, tmp_path):
    def run(**settings):
        config = make_config("ppo", **CUE, stop__env_steps=15_000, **settings)
        troupe("train", config, "--out", tmp_path / "teacher")
        assert score(troupe, tmp_path / "teacher") == 4

    return run


def score(troupe, run):
    return json.loads(troupe("eval", run, "--episodes", 40).stdout)["episode_return"]


@pytest.mark.parametrize(
    ("teacher", "student", "expected"),
    [
        ({"model__policy_inputs": '"privileged"'}, {}, 2.5),
        ({"model__policy_inputs": '"privileged"'}, {"env__history": "{ seen = 4 }", "workers__count": 3}, 4),
        ({"model__policy_inputs": "[]", "env__args__discrete": "true"}, {"model__gru": 16}, 4),
        ({"model__lstm": 16}, {"model__policy_inputs": '"privileged"', "algorithm__fragment_steps": 7}, 4),
        ({"env__history": "{ seen = 4 }"}, {"env__frame_stack": 6}, 4),
    ],
)
def test_a_student_with_other_senses_acts_as_its_teacher(
    troupe, teach, train, make_config, tmp_path, teacher, student, expected
):
    teach(**teacher)
    same = {key: value for key, value in teacher.items() if key.startswith("env__args")}
    train(
        make_config(
            "distill", **CUE, **same, **student, algorithm__teacher='"teacher"', stop__env_steps=15_000
        )
    )
    assert score(troupe, tmp_path / "run") == pytest.approx(expected, abs=0 if expected == 4 else 0.6)


def test_what_the_teacher_lacks_is_named_before_training(troupe, teach, make_config, tmp_path):
    teach(env__history="{ seen = 4 }")

    def refusal(**settings):
        return troupe("check", make_config("distill", **CUE, **settings), status=2).stderr

    assert "needs algorithm.teacher" in refusal()
    assert "does not exist" in refusal(algorithm__teacher='"nobody"')
    assert 'it needs 4 frames of the observation["seen"], which has 1' in refusal(
        algorithm__teacher='"teacher"'
    )
    assert 'it needs the observation["seen"], and' in refusal(
        algorithm__teacher='"teacher"', env__drop='"seen"'
    )
    settings = {"algorithm__teacher": '"teacher"', "env__history": "{ seen = 4 }"}
    assert "it acts in Box(1)" in refusal(**settings, env__args__discrete="true")
    assert "env.action_repeat = 1" in refusal(**settings, env__action_repeat=2)
    assert "auto chose distill" in troupe("check", make_config("auto", **CUE, **settings)).stderr


def test_a_student_finds_a_slow_drift_in_its_history_and_reaches_the_bounds(
    troupe, train, make_config, tmp_path
):
    drift = {"env__factory": '"groups:Drift"', "stop__env_steps": 10_000}
    troupe(
        "train",
        make_config("ppo", **drift, model__policy_inputs='"privileged"'),
        "--out",
        tmp_path / "teacher",
    )
    assert score(troupe, tmp_path / "teacher") == 1
    train(make_config("distill", **drift, algorithm__teacher='"teacher"', env__history="{ seen = 2 }"))
    assert score(troupe, tmp_path / "run") == 1
