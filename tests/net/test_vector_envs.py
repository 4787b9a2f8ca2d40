"""Gymnasium's `VectorEnv`."""

import json

import pytest

MODES = ["NextStep", "SameStep", "Disabled"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "settings",
    [
        {"workers__envs": 3},
        {"workers__envs": 4, "workers__inference": '"central"', "env__info_metrics": '"is_success"'},
        {"workers__envs": 3, "env__time_limit": 3},
    ],
)
def test_every_step_is_real_and_every_last_observation_true(
    train, make_config, replayed, tmp_path, mode, settings
):
    config = make_config(
        env__factory='"quizzes:clocks"', env__args__mode=f'"{mode}"', stop__env_steps=200, **settings
    )
    result = train(config, workers__max_restarts=0)
    steps = replayed(tmp_path / "run")
    assert len(steps) == result["env_steps"]
    lengths = set()
    for before, reward, after, ending in steps:
        episode, time = divmod(after, 100)
        assert (before, reward) == (after - 1, time)
        if episode % 2 == 1:
            assert ending == ("truncated" if time == 2 else "")
        elif ending:
            lengths.add((time, ending))
    whole = {(3, "terminated"), (4, "terminated"), (5, "terminated")}
    assert lengths == ({(3, "terminated"), (3, "truncated")} if "env__time_limit" in settings else whole)
    endings = [ending for *_, ending in steps if ending]
    assert result["episodes"] == len(endings)
    assert result["success_rate"] == pytest.approx(endings.count("terminated") / len(endings))


def test_one_that_cannot_reset_a_single_copy_trains_and_evaluates_repeatably(
    troupe, train, make_config, tmp_path
):
    config = make_config(
        "ppo", env__factory='"quizzes:cart_poles"', stop__episode_return=450, stop__env_steps=300_000
    )
    assert "1000 random steps" in troupe("check", config).stdout
    assert train(config)["stopped_by"] == "episode_return"
    first, second = (
        json.loads(troupe("eval", tmp_path / "run", "--episodes", 21, "--actions", "random").stdout)
        for _ in range(2)
    )
    assert first == second
    assert first["returns"] == first["lengths"]
    assert len(set(first["returns"])) > 5


@pytest.mark.parametrize("mode", MODES[:2])
def test_the_arcade_learning_environments_own(train, make_config, mode):
    config = make_config(
        env__factory='"quizzes:breakouts"', env__args__mode=f'"{mode}"', workers__envs=2, stop__env_steps=300
    )
    result = train(config, workers__max_restarts=0)
    assert result["episodes"] >= 4
    assert 40 <= result["episode_length"] <= 50
