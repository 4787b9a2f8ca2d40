"""Several agents through the bridge: masks for some, clipping in turns, and those that come and go."""

import pytest

BRIEF = {"workers__envs": 1, "algorithm__fragment_steps": 8, "stop__env_steps": 8, "workers__max_restarts": 0}


def test_what_a_step_earned_is_clipped_and_not_its_instalments(train, make_config, replayed, tmp_path):
    train(make_config(env__factory='"crowds:in_turns"', env__clip_rewards=1, **BRIEF))
    for agent in "ab":
        assert [reward for _, reward, *_ in replayed(tmp_path / "run", agent)] == [1, 1, 1, -1]


@pytest.mark.parametrize("factory", ["Shift", "in_turns"])
@pytest.mark.parametrize("masked", "ab")
def test_each_agent_has_a_mask_or_not(troupe, train, make_config, factory, masked):
    config = make_config(env__factory=f'"crowds:{factory}"', env__args__masked=f'"{masked}"', **BRIEF)
    lines = troupe("check", config).stdout.splitlines()
    assert [line.split('"')[1] for line in lines if "with masks" in line] == [masked]
    assert train(config, stop__env_steps=80)["episode_return"] == 20


def test_an_agent_comes_back_after_it_has_ended(train, make_config, replayed, tmp_path):
    train(make_config(env__factory='"crowds:Shift"', env__args__roster='["ab", "a", "a", "ab"]', **BRIEF))
    assert replayed(tmp_path / "run", "b") == [(0, 5, 1, "terminated"), (3, -5, 4, "terminated")] * 2


def test_agents_named_at_run_time_share_a_policy_by_kind(train, make_config, replayed, tmp_path):
    result = train(make_config(env__factory='"crowds:Hatchery"', **BRIEF))
    assert (result["hen/episode_return"], result["chick/episode_return"]) == (10, 10)
    lives = [(1, 5, 2, ""), (2, 5, 3, "terminated"), (2, 5, 3, ""), (3, -5, 4, "terminated")]
    assert sorted(replayed(tmp_path / "run", "chick")) == sorted(lives * 2)


def test_they_are_matched_to_policies_by_pattern_and_have_a_limit(troupe, train, make_config):
    config = make_config(env__factory='"crowds:Hatchery"', policies__young__agents='["chick_*"]', **BRIEF)
    assert train(config)["young/episode_return"] == 10
    assert "raise env.max_agents" in troupe("check", config, env__max_agents=1, status=1).stderr
