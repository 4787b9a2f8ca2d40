"""Simulators with the interfaces of rsl_rl, Isaac Lab, ManiSkill, Stable-Baselines3 and dm_env."""

import json
import os

import pytest

# The factory, its arguments, and whether it shows an episode's last observation.
SIMULATORS = {
    "rsl_rl": ("RslRl", "{}", False),
    "rsl_rl 1": ("RslRl", "{ version = 1 }", False),
    "rsl_rl 2": ("RslRl", "{ version = 2 }", False),
    "rsl_rl with final_obs": ("RslRl", "{ gives_last = true }", True),
    "rsl_rl in torch": ("RslRl", "{ gives_last = true, torch = true }", True),
    "Isaac Lab in torch": ("isaac_lab", "{}", False),
    "ManiSkill in torch": ("ManiSkill", "{ torch = true }", True),
    "ManiSkill's vector in torch": ("ManiSkillVector", "{}", True),
    "Stable-Baselines3": ("StableBaselines", "{}", True),
    "dm_env": ("Dm", "{}", True),
}


@pytest.fixture
def clocks(make_config, monkeypatch):
    def make(case, algorithm="sac", **settings):
        factory, arguments, _ = SIMULATORS[case]
        if "torch" in case:
            monkeypatch.setenv("TROUPE_PYTHON", os.environ["PYTORCH_PYTHON"])
        if factory not in ("StableBaselines", "Dm"):
            settings["env__action_scale"] = 1
        given = {"env__args": arguments, "stop__env_steps": 200, "workers__max_restarts": 0} | settings
        return make_config(algorithm, env__factory=f'"simulators:{factory}"', **given)

    return make


def check_steps(steps, result, shows_last, scale=1):
    endings = []
    for before, reward, after, ending in steps:
        episode, time = divmod(before / scale, 100)
        assert reward == time + 1
        if ending != "terminated" or shows_last:
            assert after == before + scale
        if ending:
            assert ending == ("truncated" if episode % 2 else "terminated")
            endings.append(ending)
    assert set(endings) == {"terminated", "truncated"}
    # A step that timed out, and whose outcome was not shown, is counted and not learnt from.
    lost = result["env_steps"] - len(steps)
    assert lost == 0 if shows_last else abs(lost - result["episodes"] / 2) <= 3


@pytest.mark.parametrize("case", SIMULATORS)
def test_replay_gets_only_true_steps_and_time_outs_are_no_terminations(
    troupe, clocks, replayed, tmp_path, case
):
    done = troupe("train", clocks(case), "--out", tmp_path / "run")
    result = json.loads(done.stdout)
    check_steps(replayed(tmp_path / "run"), result, SIMULATORS[case][2])
    assert 'sees ["policy"] and not ["critic"]' in done.stderr
    if "rsl_rl" in case:
        assert (result["log/terms/ones"], "log/nan" in result) == (1, False)
    elif "ManiSkill" in case or "Stable" in case:
        assert result["success_rate"] == pytest.approx(0.5, abs=0.05)
    played = json.loads(troupe("eval", tmp_path / "run", "--episodes", 7).stdout)
    assert played["returns"] == [length * (length + 1) / 2 for length in played["lengths"]]


def test_a_round_of_one_step_in_each_copy_is_never_empty(train, clocks):
    assert train(clocks("rsl_rl", env__args="{ num_envs = 8 }"))["env_steps"] == 200


def test_an_on_policy_method_learns_from_every_step(train, clocks, troupe, tmp_path):
    result = train(clocks("rsl_rl", "ppo", algorithm__minibatch_size=1, algorithm__epochs=1))
    assert result["updates"] == result["env_steps"]


@pytest.mark.parametrize("case", ["rsl_rl", "rsl_rl with final_obs", "Stable-Baselines3"])
def test_gymnasiums_vector_wrappers_see_last_observations_too(train, clocks, replayed, tmp_path, case):
    wrappers = '["simulators:Doubling", "gymnasium.wrappers:RecordEpisodeStatistics"]'
    result = train(clocks(case, env__wrappers=wrappers))
    check_steps(replayed(tmp_path / "run"), result, SIMULATORS[case][2], scale=2)
    assert result["log/episode/r"] == pytest.approx(result["episode_return"], rel=0.1)


def test_a_curriculum_reaches_attributes_and_the_keys_of_dicts(troupe, train, clocks, replayed, tmp_path):
    schedule = '{ gain = 0, "cfg.rewards.bonus" = [[0, 1], [100, 1], [101, 7]] }'
    train(clocks("rsl_rl", env__schedule=schedule, stop__env_steps=400))
    assert {reward for _, reward, *_ in replayed(tmp_path / "run")} == {1, 7}
    assert "no attribute" in troupe("check", clocks("rsl_rl", env__schedule="{ gian = 1 }"), status=2).stderr


def test_a_large_simulator_is_made_once_and_gets_defaults_that_suit_it(troupe, clocks, tmp_path):
    arguments = f'{{ num_envs = 512, diary = "{tmp_path}/made" }}'
    config = clocks("rsl_rl", "auto", env__args=arguments, stop__env_steps=2_000_000, stop__updates=1)
    troupe("train", config, "--out", tmp_path / "run")
    assert len((tmp_path / "made").read_text().split()) == 1
    settings = (tmp_path / "run/config.toml").read_text()
    for line in ['name = "ppo"', "envs = 512", "fragment_steps = 24", "epochs = 5", "minibatch_size = 500"]:
        assert line in settings


def test_every_kind_of_space_goes_through_in_batches(troupe, train, make_config, tmp_path):
    config = make_config("ppo", env__factory='"simulators:Mixed"', stop__env_steps=8000, workers__envs=12)
    train(config, workers__max_restarts=0)
    assert json.loads(troupe("eval", tmp_path / "run", "--episodes", 5).stdout)["returns"] == [10] * 5


def test_the_infos_of_stable_baselines_become_metrics_and_its_normaliser_is_refused(
    troupe, train, clocks, make_config
):
    # Episodes of 2 to 5 steps end at 3 on average.
    assert 1.8 < train(clocks("Stable-Baselines3", env__info_metrics='"stats.time"'))["info/stats.time"] < 2.6
    config = make_config(env__factory='"simulators:VecNormalize"')
    assert "set model.normalize_observations" in troupe("check", config, status=2).stderr


def test_an_info_without_a_final_one_counts_each_step_once(train, clocks):
    result = train(clocks("rsl_rl", "ppo", env__info_metrics='"time_outs"', stop__env_steps=2000))
    # Of 2 and 3 to 5 steps, one times out.
    assert result["info/time_outs"] == pytest.approx((1 / 5 + 1 / 6 + 1 / 7) / 3, abs=0.01)


def test_a_wrapper_may_change_the_reward_of_a_step_that_only_resets(train, make_config):
    result = train(make_config("ppo", env__factory='"simulators:taxed"', stop__env_steps=1000))
    assert result["reward_per_step"] == 0.5


def test_bounds_that_mean_no_limit_are_not_played_and_a_path_reaches_each_copy(train, make_config):
    config = make_config("ppo", env__factory='"simulators:fragile"', env__schedule='{ "cfg.gain" = 3 }')
    assert train(config, stop__env_steps=1000)["episode_return"] == 3
