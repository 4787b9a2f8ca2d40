"""`auto` spreads Python's environments over processes, and learns what it would in one."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest


@pytest.fixture
def on_cores(troupe, make_config, monkeypatch):
    """Gives a run's hash, its log, and how many processes took its environments' first steps."""

    def run(cores, env, *words, out=None, **settings):
        monkeypatch.setenv("TROUPE_CORES", str(cores))
        usual = {"workers__envs": 5, "env__trial": "false", "stop__env_steps": 1000, "algorithm__epochs": 1}
        config = make_config("ppo", env__factory=f'"neighbours:{env}"', **(usual | settings))
        Path("pids").write_text("")
        done = troupe("train", config, "--out", out or f"on {cores}", *words)
        first_steps = Path("pids").read_text().split()[: 5 * settings.get("env__copies", 1)]
        return json.loads(done.stdout)["weights_hash"], done.stderr, len(set(first_steps))

    return run


@pytest.mark.parametrize(
    "settings", [{}, {"model__hidden": [800, 800]}, {"workers__inference": '"central"', "env__copies": 2}]
)
def test_the_cores_change_the_processes_and_not_the_weights(on_cores, settings):
    alone, shared = on_cores(1, "Slow", **settings), on_cores(3, "Slow", **settings)
    assert (alone[0], alone[2], shared[2]) == (shared[0], 1, 3)


def test_an_evaluation_is_divided_too_and_scores_the_same(on_cores):
    def evaluated(cores):
        on_cores(cores, "Gusty", env__args='{ in_steps = "numpy" }', evaluation__episodes=7)
        processes = len(set(Path("pids").read_text().split()))
        return json.loads(Path(f"on {cores}/result.json").read_text())["evaluation_return"], processes

    alone, shared = evaluated(1), evaluated(3)
    assert (alone, shared) == ((shared[0], 2), (alone[0], 6))


def test_a_resume_chooses_again_and_a_given_count_stays(on_cores):
    for cores in (1, 2):
        on_cores(cores, "Slow")
    moved = on_cores(3, "Slow", "--resume", out="on 1", stop__env_steps=2000)
    stayed = on_cores(2, "Slow", "--resume", stop__env_steps=2000)
    assert (moved[0], moved[2], stayed[2]) == (stayed[0], 3, 2)
    assert on_cores(4, "Slow", workers__count=1)[2] == 1


@pytest.mark.parametrize("steps, resets", [("numpy random", ""), ("random", "numpy"), ("", "numpy random")])
def test_so_it_is_for_those_that_draw_from_global_generators(on_cores, steps, resets):
    settings = {"env__args": f'{{ in_steps = "{steps}", in_resets = "{resets}" }}', "stop__env_steps": 4000}
    alone, shared = on_cores(1, "Gusty", **settings), on_cores(2, "Gusty", **settings)
    assert alone[0] == shared[0] and shared[2] == 2 and "warning" not in alone[1] + shared[1]


@pytest.mark.parametrize("source", ["numpy", "random"])
def test_one_that_begins_to_draw_late_is_warned_of_and_repeats_on_the_same_cores(on_cores, source):
    settings = {"env__args": f'{{ in_steps = "{source}", first = 600 }}', "stop__env_steps": 4000}
    first, second = on_cores(2, "Gusty", **settings), on_cores(2, "Gusty", out="again", **settings)
    assert first[0] == second[0] and first[1].count("may not repeat on another number of cores") == 1


def test_copies_that_share_state_stay_in_one_process_and_so_they_do_after_a_resume(on_cores):
    assert on_cores(1, "Numbered", env__trial="true")[0] == on_cores(3, "Numbered", env__trial="true")[0]
    assert on_cores(3, "Numbered", "--resume", env__trial="true", stop__env_steps=2000)[2] == 1
    _, log, processes = on_cores(2, "Numbered", env__copies_share='"nothing"')
    assert processes == 2 and "warning" not in log


@pytest.mark.parametrize(
    "env, way, name",
    [
        ("Sharing", "generator", "neighbours.GENERATOR"),
        ("Sharing", "clock", "Sharing.clock"),
        ("Sharing", "file", "the file scratch"),
        ("dealt", "", "self.deck"),
        ("Windy", "", "the global generator"),
    ],
)
def test_the_trial_names_what_they_share(troupe, make_config, monkeypatch, env, way, name):
    monkeypatch.setenv("TROUPE_CORES", "4")
    arguments = {"env__args__way": f'"{way}"'} if way else {}
    done = troupe("check", make_config("ppo", env__factory=f'"neighbours:{env}"', **arguments))
    assert f'they share "{name}' in done.stderr and "(its copies share state)" in done.stdout


def test_without_a_trial_the_run_warns_of_it(on_cores):
    log = on_cores(2, "Sharing", env__args='{ way = "clock", first = 70 }')[1]
    assert log.count("may not repeat on another number of cores") == 1


@pytest.mark.parametrize("settings", [{}, {"model__hidden": [800, 800]}])
def test_one_that_allows_only_one_process_gets_that(on_cores, settings):
    alone, shared = on_cores(1, "licensed", **settings), on_cores(3, "licensed", **settings)
    assert (shared[0], shared[2]) == (alone[0], 1) and "could not be made in several processes" in shared[1]


@pytest.mark.parametrize(
    "env, choice",
    [
        ("Slow", "32 cores; 1 worker on 16 threads; 1 learner on up to 32 threads"),
        ("together", "(a vector environment is not divided)"),
        ("locked", "(each process takes a lock on a file)"),
    ],
)
def test_check_shows_the_choice(troupe, make_config, monkeypatch, env, choice):
    monkeypatch.setenv("TROUPE_CORES", "32")
    shown = troupe("check", make_config("ppo", env__factory=f'"neighbours:{env}"')).stdout
    assert choice in shown and 'count = "auto"' in shown


def test_processes_are_added_only_while_memory_lasts(troupe, make_config, monkeypatch):
    monkeypatch.setenv("TROUPE_CORES", "32")
    config = make_config("ppo", env__factory='"neighbours:huge"', env__trial="false")
    refusal = troupe("check", config, env__args__gigabytes=1e6, status=2).stderr
    size, unit = re.search(r"this machine has ([\d.,]+) ([GT])B", refusal).groups()
    gigabytes = float(size) * (1000 if unit == "T" else 1)
    assert (
        "1 worker, acting on up to 32 threads (memory is short)"
        in troupe("check", config, env__args__gigabytes=0.4 * gigabytes).stdout
    )


@pytest.mark.parametrize("jobs, envs_in_each", [(1, 4), (2, 8), (8, 8)])
def test_the_runs_of_a_sweep_divide_the_cores(troupe, make_config, monkeypatch, jobs, envs_in_each):
    monkeypatch.setenv("TROUPE_CORES", "4")
    config = make_config("ppo", env__factory='"neighbours:Slow"', env__trial="false", stop__env_steps=500)
    troupe(
        "sweep",
        config,
        "--vary=algorithm.epochs=[1, 2]",
        "--seeds=1",
        f"--jobs={jobs}",
        "--episodes=1",
        "--out=sweep",
    )
    processes = Counter(Path("pids").read_text().split())
    assert list(processes.values()).count(envs_in_each) == 2 * 16 // envs_in_each
