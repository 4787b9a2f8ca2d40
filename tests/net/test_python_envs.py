"""Gymnasium and PettingZoo through the bridge."""

import json
import random
import subprocess
import sys
import time
import venv

import numpy as np
import pytest
from clusters import is_running
from safetensors.numpy import load_file

COUNTER = {"env__factory": '"odd_envs:Counter"', "workers__envs": 1, "algorithm__fragment_steps": 4}


def noted(folder, kind):
    lines = (folder / kind).read_text().splitlines() if (folder / kind).exists() else []
    return [(int(line.split()[0]), line.partition(" ")[2]) for line in lines]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_ppo_learns_cartpole_with_default_settings(troupe):
    troupe.learns("gymnasium_cartpole_ppo")


@pytest.mark.parametrize(
    ("settings", "ending"),
    [
        ({}, "terminated"),
        ({"env__args": "{truncate = true, as_list = true}"}, "truncated"),
        ({"env__args__length": 50, "env__time_limit": 3}, "truncated"),
    ],
)
def test_no_last_observation_is_lost(train, make_config, replayed, tmp_path, settings, ending):
    result = train(make_config(**COUNTER, **settings, stop__env_steps=12, env__clip_rewards=7))
    steps = [(t, min(5 * t + 5, 7), t + 1, ending if t == 2 else "") for t in range(3)]
    expected = [
        (100 * n + before, r, 100 * n + after, end) for n in range(4) for before, r, after, end in steps
    ]
    assert replayed(tmp_path / "run") == expected
    assert result["episode_return"] == 30


def test_frames_are_stacked_and_copies_are_agents(train, make_config, replayed, tmp_path):
    train(make_config(**COUNTER, env__copies=2, env__frame_stack=2, stop__env_steps=8))
    assert [step[0] for step in replayed(tmp_path / "run", "agent_1")] == [0, 0, 1, 100, 100, 101, 200, 200]


def test_arguments_seeds_metrics_and_the_end(troupe, make_config, tmp_path):
    arguments = (
        f"{{notes = {json.dumps(str(tmp_path))}, x = [1, -inf, 2.0, 'é\"'], 'a.b' = {{c = {{}}, d = 1}}}}"
    )
    config = make_config(
        env__factory='"odd_envs:Counter"',
        env__args=arguments,
        workers__count=2,
        workers__envs=3,
        env__info_metrics='["time", "deep.last", "absent"]',
        algorithm__fragment_steps=3,
        env__trial="false",
        stop__env_steps=36,
    )
    done = troupe("train", config, "--out", tmp_path / "run", env__args__y="true")
    result = json.loads(done.stdout)
    assert "a new episode" in done.stderr
    assert (result["info/time"], result["info/deep.last"], "info/absent" in result) == (2, 7, False)
    given = {"a.b": {"c": {}, "d": 1}, "x": [1, -float("inf"), 2.0, 'é"'], "y": True}
    troupe("check", tmp_path / "run/config.toml")
    assert {text for _, text in noted(tmp_path, "made")} == {repr(given)}
    seeds = noted(tmp_path, "seeds")[:6]
    assert (len({pid for pid, _ in seeds}), len({seed for _, seed in seeds})) == (2, 6)
    assert sorted(noted(tmp_path, "closed")) == sorted((pid, "") for pid, _ in noted(tmp_path, "made"))


def test_a_run_repeats_and_so_does_its_evaluation(troupe, tmp_path):
    results = [
        troupe.train(
            "gymnasium_cartpole_ppo",
            tmp_path / str(count),
            workers__count=count,
            workers__envs=4 // count,
            stop__env_steps=2000,
            evaluation__episodes=5,
            evaluation__workers=count,
        )
        for count in (1, 2)
    ]
    assert len({(result["weights_hash"], result["evaluation_return"]) for result in results}) == 1


@pytest.mark.parametrize("mask_in", ["info", "observation"])
def test_nested_spaces_masks_and_choices_that_start_elsewhere(
    troupe, train, make_config, tmp_path, monkeypatch, mask_in
):
    config = make_config(
        "ppo",
        env__factory='"odd_envs:Bandit"',
        env__args__mask_in=f'"{mask_in}"',
        algorithm__fragment_steps=16,
        stop__episode_return=0.95,
        stop__env_steps=50_000,
    )
    assert (
        "Dict(goal: Tuple(Discrete(3), MultiBinary(2)), place: Box(2, 2)), acts in Discrete(4) with masks"
        in troupe("check", config).stdout
    )
    result = train(config)
    assert (result["stopped_by"], result["worker_restarts"]) == ("episode_return", 0)

    # The policy answers in the environment's numbering, and without Python.
    monkeypatch.setenv("TROUPE_PYTHON", "/no/python")
    requests = [
        {"obs": {"goal": [goal, [0, 1]], "place": [[0, 0], [0, 0]]}, "mask": [1, 1, 1, 0]}
        for goal in (-1, 0, 1)
    ]
    assert [reply["action"] for reply in troupe.act(tmp_path / "run", *requests)] == [-1, 0, 1]
    monkeypatch.setenv("TROUPE_PYTHON", sys.executable)
    troupe("record", tmp_path / "run", "--steps", 50, "-o", tmp_path / "data.safetensors")
    data = load_file(tmp_path / "data.safetensors")
    assert set(data["action"][:, 0]) == {-1, 0, 1}
    assert np.array_equal(data["action"][:, 0], data["obs"][:, 0])
    offline = make_config(
        "bc", env__factory='"odd_envs:Bandit"', offline__path='"data.safetensors"', stop__updates=300
    )
    assert json.loads(troupe("train", offline, "--out", tmp_path / "bc").stdout)["evaluation_return"] == 1


def test_an_image_comes_channel_first_and_a_nested_action_goes_back(train, make_config, tmp_path, troupe):
    assert (
        train(make_config("a2c", env__factory='"odd_envs:Picture"', stop__updates=1))["worker_restarts"] == 0
    )
    troupe("record", tmp_path / "run", "--steps", 1, "-o", tmp_path / "data.safetensors")
    expected = np.arange(216).reshape(8, 9, 3).transpose(2, 0, 1).ravel()
    assert np.array_equal(load_file(tmp_path / "data.safetensors")["obs"][0], expected)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("shape", "step 1: observation['place'] has the shape (3,), and its space has (2, 2)"),
        ("scalar", "observation['place'] has the shape ()"),
        ("text", "observation['place'] is 'here', and its space holds numbers"),
        ("choice", "observation['goal'][0] is 2, and its space runs from -1 to 1"),
        ("missing", "observation has no 'goal'"),
        ("old", "step() must return 5 values"),
        ("nan", 'has a part "place" that has nan at index 0'),
        ("bounds", 'has a part "place" that has 3 at index 0, outside [-1, 1]'),
    ],
)
def test_check_names_the_field_that_does_not_fit(troupe, make_config, mistake, words):
    config = make_config(env__factory='"odd_envs:Bandit"', env__args__mistake=f'"{mistake}"')
    assert words in troupe("check", config, status=0 if mistake == "bounds" else 1).stderr


def test_what_is_missing_is_named(troupe, make_config, tmp_path):
    def refusal(**settings):
        return troupe("check", make_config(**settings), status=2).stderr

    venv.create(tmp_path / "bare env")
    bare = refusal(env__id='"gymnasium:CartPole-v1"', env__python='"bare env/bin/python"')
    assert (
        f"no module 'numpy'; install it with: '{tmp_path}/bare env/bin/python' -m pip install numpy" in bare
    )
    assert "-m pip install 'gymnasium[box2d]'" in refusal(env__id='"gymnasium:LunarLander-v3"')
    assert "cannot run /no/python: No such file" in refusal(
        env__id='"gymnasium:CartPole-v1"', env__python='"/no/python"'
    )
    assert "Did you mean: `CartPole`?" in refusal(env__id='"gymnasium:CartPol-v1"')
    retired = refusal(env__id='"gymnasium:LunarLander-v2"')
    assert "Please use `LunarLander-v3`" in retired and "Traceback" not in retired
    unknown = refusal(env__id='"gymnasium:CartPole-v1"', env__args__mass=3)
    assert "unexpected keyword argument 'mass'" in unknown and "Traceback" not in unknown
    assert 'write "gymnasium:Taxi-v3"' in refusal(env__id='"Taxi-v3"')
    assert "put its folder in env.python_path or PYTHONPATH" in refusal(env__factory='"nowhere:make"')
    assert "the module odd_envs has no 'Nothing'" in refusal(env__factory='"odd_envs:Nothing"')
    assert "which is no Gymnasium or PettingZoo" in refusal(env__factory='"builtins:dict"')
    assert 'must be "module:name"' in refusal(env__factory='"odd_envs"')
    assert "not both" in refusal(env__factory='"a:b"', env__id='"CartPole-v1"')


def test_a_factory_beside_its_config_is_found_from_the_run_too(troupe, train, make_config, tmp_path):
    (tmp_path / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')")
    train(make_config("a2c", env__factory='"mine:make"', stop__updates=1))
    assert json.loads(troupe("eval", tmp_path / "run", "--episodes", 2).stdout)["episodes"] == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise", ["environment 0, step 1: Traceback", "in explode\n", "\n    ValueError: the joint broke"]),
        ("crash", ["has ended: it was killed by signal 6"]),
        ("hang", ["has not answered for 3 s, and was killed"]),
    ],
)
def test_a_failed_process_is_replaced(troupe, make_config, tmp_path, fault, words):
    config = make_config(
        **COUNTER,
        env__args=f'{{notes = "{tmp_path}", fault = "{fault}"}}',
        env__timeout_seconds=3,
        env__trial="false",
        stop__env_steps=40,
    )
    done = troupe("train", config, "--out", tmp_path / "run", cwd=tmp_path)
    assert json.loads(done.stdout)["worker_restarts"] == 1
    assert all(part in done.stderr for part in words), done.stderr
    assert not any(is_running(pid) for pid, _ in noted(tmp_path, "made"))


def test_no_process_outlives_a_trainer_that_is_killed(troupe, make_config, tmp_path):
    config = make_config(
        **COUNTER,
        env__args=f'{{notes = "{tmp_path}", fault = "hang!"}}',
        workers__count=2,
        env__trial="false",
    )
    with subprocess.Popen(troupe.command("train", config, "--out", tmp_path / "run")) as trainer:
        try:
            wait_for(lambda: len(noted(tmp_path, "helper")) == 2)
        finally:
            trainer.kill()
    wait_for(
        lambda: not any(is_running(pid) or is_running(helper) for pid, helper in noted(tmp_path, "helper"))
    )


def test_agents_come_and_go(train, make_config, replayed, tmp_path):
    result = train(
        make_config(
            env__factory='"odd_envs:Visitors"',
            workers__envs=1,
            algorithm__fragment_steps=1,
            stop__env_steps=10,
        )
    )
    a, b, c = (replayed(tmp_path / "run", agent) for agent in "abc")
    assert a == 2 * [(0, 1, 1, ""), (1, 1, 2, "terminated")]
    assert b == 2 * [(t, 1, t + 1, "truncated" if t == 4 else "") for t in range(5)]
    assert c == 2 * [(3, 1, 4, ""), (4, 1, 5, "truncated")]
    assert (result["episodes"], result["episode_return"]) == (2, 9)


@pytest.mark.parametrize("fragment_steps", [1, 2, 4])
def test_turns_get_their_rewards(train, make_config, replayed, tmp_path, fragment_steps):
    train(
        make_config(
            env__factory='"odd_envs:Duel"',
            workers__envs=1,
            algorithm__fragment_steps=fragment_steps,
            stop__env_steps=8,
        )
    )
    assert replayed(tmp_path / "run", "a") == 2 * [(0, 2, 2, ""), (2, -1, 4, "terminated")]
    assert replayed(tmp_path / "run", "b") == 2 * [(1, 0, 3, ""), (3, 1, 4, "terminated")]


def test_a_time_limit_ends_a_waiting_agent_on_a_current_observation(train, make_config, replayed, tmp_path):
    train(
        make_config(
            env__factory='"odd_envs:Duel"',
            env__time_limit=3,
            workers__envs=1,
            algorithm__fragment_steps=3,
            stop__env_steps=3,
        )
    )
    assert replayed(tmp_path / "run", "a") == [(0, 2, 2, ""), (2, 0, 3, "truncated")]


def test_a_waiting_agent_is_paid_up_to_a_time_limit(train, make_config):
    game = {"env__factory": '"pettingzoo.classic.rps.rps:env"', "env__time_limit": 2}
    result = train(make_config(**game, stop__env_steps=100, stop__window=1000))
    assert result["episode_return"] == 0
    assert result["player_0/episode_return"] == -result["player_1/episode_return"] != 0


def test_central_inference_steps_half_of_a_process_at_a_time_to_the_same_weights(troupe, tmp_path):
    settings = {"workers__count": 2, "workers__envs": 5, "stop__env_steps": 3000}
    local, central = (
        troupe.train("gymnasium_cartpole_ppo", tmp_path / mode, workers__inference=mode, **settings)
        for mode in ["local", "central"]
    )
    assert central["inference_batch"] >= 2
    assert central["weights_hash"] == local["weights_hash"]


def test_self_play_beats_a_random_opponent(troupe, tmp_path):
    from pettingzoo.classic.tictactoe.tictactoe import env as make_game

    troupe.train("pettingzoo_tictactoe_ppo", tmp_path)
    game, rng, scores = make_game(), random.Random(1), []
    with subprocess.Popen(
        troupe.command("act", tmp_path), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as policy:
        for number in range(1000):
            game.reset()
            own = game.possible_agents[number % 2]
            for agent in game.agent_iter():
                seen, reward, over, _, _ = game.last()
                if over:
                    scores += [reward] if agent == own else []
                    game.step(None)
                elif agent == own:
                    request = {"obs": seen["observation"].tolist(), "mask": seen["action_mask"].tolist()}
                    print(json.dumps(request), file=policy.stdin, flush=True)
                    game.step(json.loads(policy.stdout.readline())["action"])
                else:
                    game.step(rng.choice(np.flatnonzero(seen["action_mask"])))
    print(f"won {scores.count(1)}, drew {scores.count(0)}, lost {scores.count(-1)}", file=sys.stderr)
    assert scores.count(1) >= 0.9 * (len(scores) - scores.count(0))


def test_atari_reports_true_scores_and_mujoco_its_info(troupe, tmp_path):
    atari = troupe.train(
        "qbert_a3c",
        tmp_path / "atari",
        workers__count=1,
        workers__envs=2,
        stop__window=2,
        stop__episode_return=0,
    )
    assert atari["episode_return"] >= 25
    assert atari["episode_return"] * 2 % 25 == 0
    assert "info/x_velocity" in troupe.train("halfcheetah_sac", tmp_path / "mujoco", stop__env_steps=100)
