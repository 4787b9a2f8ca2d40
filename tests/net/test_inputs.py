"""Which keys of an observation a policy and its critic see, and evaluation on other conditions."""

import json

import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.usefixtures("one_core")

WAGER = {"env__factory": '"groups:Wager"'}


def whole(state, secret):
    return {"obs": {"state": [state], "privileged_state": [secret, 0]}}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ppo", {"stop__env_steps": 20_000}),
        ("ppo", {"stop__env_steps": 20_000, "model__gru": 8}),
        ("impala", {"stop__env_steps": 100_000}),
        ("sac", {}),
        ("sac", {"env__args__discrete": "true"}),
        ("sac", {"model__lstm": 8, "model__sequence_length": 1, "model__burn_in": 0}),
        ("td3", {}),
        ("tqc", {}),
        ("xqc", {}),
    ],
)
def test_by_default_only_the_critic_sees_what_is_privileged(
    troupe, make_config, tmp_path, algorithm, settings
):
    config = make_config(algorithm, **WAGER, **{"stop__env_steps": 3000} | settings)
    log = troupe("train", config, "--out", tmp_path / "run").stderr
    assert 'sees ["state"] and not ["privileged_state"]' in log
    requests = [whole(0.5, 0.8), whole(0.5, -0.8), {"obs": {"state": [0.5]}}, {"obs": [-0.5]}]
    rich, poor, alone, other = troupe.act(tmp_path / "run", *(one | {"state": None} for one in requests))
    assert rich["action"] == poor["action"] == alone["action"]
    assert rich["value"] - poor["value"] > 0.3 * abs(rich["value"]) + 0.3 * abs(poor["value"])
    assert "value" not in alone
    wanted = [1, 0] if "env__args__discrete" in settings else [0.5, -0.5]
    assert np.ravel([alone["action"], other["action"]]) == pytest.approx(wanted, abs=0.25)


@pytest.mark.parametrize("algorithm", ["iql", "cql", "marwil", "bc", "dqn"])
def test_so_it_is_with_data_sets_and_without_a_critic(troupe, train, make_config, tmp_path, algorithm):
    settings = WAGER | {"env__args__discrete": "true"}
    train(make_config("dqn", **settings, stop__env_steps=100))
    troupe("record", tmp_path / "run", "--actions", "random", "--episodes", 300, "-o", tmp_path / "data")
    config = make_config(algorithm, **settings, offline__path='"data"', stop__updates=50)
    troupe("train", config, "--out", tmp_path / "other")
    rich, poor, alone = troupe.act(tmp_path / "other", whole(0.5, 0.8), whole(0.5, -0.8), {"obs": [0.5]})
    scores = "q" if algorithm == "dqn" else "probabilities"
    assert rich[scores] == poor[scores] == alone[scores]
    assert (rich.get("value") != poor.get("value")) == (algorithm in ["iql", "cql", "marwil"])


def test_the_settings_choose_the_keys(troupe, train, make_config, tmp_path):
    inputs = {"model__policy_inputs": "[]", "model__critic_inputs": '["state"]'}
    train(make_config("ppo", **WAGER, **inputs, stop__env_steps=2000))
    rich, poor = troupe.act(tmp_path / "run", whole(0.5, 0.8), whole(0.5, -0.8))
    assert (rich["action"] == poor["action"], rich["value"] == poor["value"]) == (False, True)
    # A run that starts from it goes on seeing everything.
    config = make_config("sac", **WAGER, model__from='"run"', stop__env_steps=10)
    troupe("train", config, "--out", tmp_path / "next")
    assert troupe.act(tmp_path / "next", whole(0.5, 0.8))[0]["action"] == pytest.approx(
        rich["action"], abs=0.01
    )
    assert (
        "leave model.policy_inputs" in troupe("check", config, model__policy_inputs="state", status=2).stderr
    )


@pytest.mark.parametrize(
    ("first", "then", "extras"), [("ppo", "ppo", "true"), ("ppo", "sac", "false"), ("sac", "sac", "false")]
)
def test_a_policy_is_tuned_where_the_critics_keys_are_gone(troupe, train, make_config, first, then, extras):
    settings = {"env__args__extras": extras} | ({"env__max_entities": 3} if extras == "true" else {})
    steps = {"ppo": 4000, "sac": 1500}[first]
    stated = {
        "model__images": '["critic_map", "arm.camera"]',
        "model__pixel_high": "[255, 200]",
        "model__critic_inputs": '["critic_map", "critic_id", "state"]',
    }
    train(
        make_config(first, **WAGER, **settings, **stated if extras == "true" else {}, stop__env_steps=steps)
    )
    robot = {"env__factory": '"groups:on_the_robot"', "model__from": '"run"', "stop__env_steps": 10}
    troupe("train", make_config(then, **robot, **settings), "--out=tuned", algorithm__learning_rate=1e-9)
    others = {"arm": {"camera": np.full((9, 9, 3), 90).tolist(), "tool": 3}, "things": [[0.5, -0.2]]}
    requests = [{"obs": {"state": [x]} | (others if extras == "true" else {})} for x in (-0.9, 0, 0.9)]
    before, after = ([one["action"][0] for one in troupe.act(run, *requests)] for run in ("run", "tuned"))
    assert np.abs(before).max() > 0.01
    assert after == pytest.approx(before, abs=0.1 * np.abs(before).max())


def test_a_critics_key_of_another_size_is_refused_at_the_start(troupe, train, make_config):
    train(make_config("ppo", **WAGER, stop__env_steps=100))
    config = make_config("ppo", **WAGER, env__args__secrets=5, model__from='"run"')
    assert "observes Dict(privileged_state: Box(5)" in troupe("check", config, status=2).stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model__policy_inputs": '["State"]'}, 'has the keys ["privileged_state", "state"]'),
        ({"model__critic_inputs": '["state.x"]'}, 'model.critic_inputs has "state.x"'),
        ({"model__critic_inputs": '["state"]', "model__shared": "true"}, "only with model.shared = false"),
        ({"env__history": "{ stat = 2 }"}, "no key of the observation"),
        ({"env__history": "{ state = 0 }"}, "from 1 to 256"),
        ({"env__history": "{ state = 2 }", "env__frame_stack": 2}, "choose one"),
        ({"evaluation__env": "{ args = { extras = true } }"}, "cannot be evaluated in evaluation.env"),
        ({"evaluation__env": "{ arg = { bonus = 1 } }"}, "in evaluation.env"),
        ({"evaluation__env": "{ frame_stack = 2 }"}, "cannot differ"),
    ],
)
def test_wrong_settings_are_refused_at_the_start(troupe, make_config, settings, message):
    assert message in troupe("check", make_config("ppo", **WAGER, **settings), status=2).stderr


def test_nested_keys_images_sets_and_histories_reach_an_input_each_in_onnx(
    troupe, train, make_config, tmp_path
):
    settings = {
        "env__args__extras": "true",
        "env__max_entities": 3,
        "env__history": '{ state = 3, "arm.camera" = 2 }',
        "model__policy_inputs": '["things", "arm.camera", "state"]',
    }
    train(make_config("ppo", **WAGER, **settings, stop__env_steps=2000))
    troupe("export", tmp_path / "run", "--keys", "-o", tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    shapes = {given.name: given.shape[1:] for given in session.get_inputs()}
    assert shapes == {"obs.state": [3, 1], "obs.arm.camera": [2, 9, 9, 3], "obs.things": [7]}
    rng = np.random.default_rng(0)
    state, camera, things = rng.random((3, 1)), rng.integers(256, size=(2, 9, 9, 3)), rng.random((2, 2))
    given = {"state": state.tolist(), "arm": {"camera": camera.tolist()}, "things": things.tolist()}
    (reply,) = troupe.act(tmp_path / "run", {"obs": given})
    flat = {"obs.state": state, "obs.arm.camera": camera, "obs.things": [2, *things.ravel(), 0, 0]}
    (actions,) = session.run(None, {name: np.float32([value]) for name, value in flat.items()})
    assert actions[0] == pytest.approx(reply["action"], abs=1e-5)


def test_evaluation_plays_the_conditions_that_it_is_given(troupe, train, make_config, tmp_path):
    settings = {
        "env__args": "{ discrete = true, bonus = 10 }",
        "evaluation__env": "{ args = { bonus = 100 } }",
        "env__schedule": "{ bonus = 10 }",
    }
    result = train(make_config("ppo", **WAGER, **settings, stop__env_steps=2000))
    assert (result["episode_return"], result["evaluation_return"]) == pytest.approx((10, 100), abs=1)

    def played(**overrides):
        return json.loads(troupe("eval", tmp_path / "run", **overrides).stdout)["episode_return"]

    returns = played(), played(evaluation__env=""), played(env__schedule__bonus=50)
    assert returns == pytest.approx((100, 10, 50), abs=1)


def test_a_built_in_environment_too_and_code_there_needs_trust(
    troupe, train, make_config, tmp_path, monkeypatch
):
    settings = {"env__id": '"CartPole-v1"', "stop__env_steps": 2000}
    assert (
        train(make_config("ppo", **settings, evaluation__env="{ time_limit = 5 }"))["evaluation_return"] == 5
    )
    config = make_config("ppo", **settings, evaluation__env='{ factory = "quizzes:cart_poles" }')
    troupe("train", config, "--out", tmp_path / "other")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "somebody else"))
    assert "evaluation.env.factory" in troupe("eval", tmp_path / "other", status=2).stderr


def test_a_run_that_is_evaluated_on_another_environment_can_be_opened_again(troupe, train, make_config):
    settings = {"env__id": '"CartPole-v1"', "evaluation__env": '{ id = "gymnasium:CartPole-v1" }'}
    train(make_config("ppo", **settings, stop__updates=1))
    assert json.loads(troupe("eval", "run", "--episodes=2").stdout)["episodes"] == 2
    assert json.loads(troupe("train", "--out=run", "--resume", stop__updates=2).stdout)["updates"] == 2


def test_dqn_with_memory_keeps_to_its_keys(troupe, train, make_config):
    settings = WAGER | {"env__args__discrete": "true", "model__lstm": 4, "algorithm__warmup_steps": 100}
    assert train(make_config("dqn", **settings, stop__updates=2))["updates"] == 2
    rich, poor = troupe.act("run", *(whole(0.5, secret) | {"state": None} for secret in (0.8, -0.8)))
    assert rich["q"] == poor["q"]
