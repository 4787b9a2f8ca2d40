"""Nodes that have only the coordinator's address."""

import json
import sys

import pytest
from certificates import make_certificates
from clusters import free_address

HEAD = {"head": ["coordinator", "learner"]}
ENVIRONMENT = """
import gymnasium
from gymnasium.wrappers import TransformReward

def make():
    return TransformReward(gymnasium.make("CartPole-v1"), lambda reward: {reward})
"""


def write_module(folder, reward="reward"):
    folder.mkdir(exist_ok=True)
    (folder / "plant.py").write_text("import random\n" + ENVIRONMENT.format(reward=reward))
    return folder


def python_cluster(make_cluster, tmp_path, reward="reward", **settings):
    cluster = make_cluster(
        HEAD, "ppo", env__id="", env__factory="plant:make", workers__envs=2, workers__count=1, **settings
    )
    write_module(tmp_path, reward)
    cluster.environment["TROUPE_PYTHON"] = sys.executable
    return cluster


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ppo", {"algorithm__gamma": 0.9, "model__hidden": [16], "evaluation__episodes": 2, "seed": 4}),
        ("auto", {"env__id": "Pendulum-v1", "env__frame_stack": 2}),
        ("dqn", {"env__id": "TicTacToe-v0", "league__size": 3}),
    ],
)
def test_a_node_that_joins_by_address_makes_the_weights_of_one_process(make_cluster, algorithm, settings):
    cluster = make_cluster(HEAD, algorithm, stop__updates=20, workers__count=2, **settings)
    cluster.join("guest")
    cluster.wait("it waits", lambda: "waiting for the coordinator" in cluster.log("guest"))
    cluster.start("head")
    assert (cluster.exit_status("head"), cluster.exit_status("guest")) == (0, 0)
    alone = cluster.ask("train", cluster.config, "--out", cluster.folder / "alone")
    assert cluster.result()["weights_hash"] == json.loads(alone.stdout)["weights_hash"]


def test_it_has_its_own_count_and_follows_a_coordinator_with_new_settings(make_cluster):
    cluster = make_cluster(HEAD, slow=True, workers__count=1, workers__envs=2, algorithm__gamma=0.9)
    cluster.start("head")
    cluster.join("small")
    cluster.wait_until_up("small")
    cluster.join("large", "--set=workers.count=3")

    def workers_of(node):
        return sum(name.startswith(f'actor_work_total{{node="{node}"') for name in cluster.samples())

    cluster.wait("each has its workers", lambda: (workers_of("small"), workers_of("large")) == (1, 3))
    cluster.join("wrong", "--set=algorithm.gamma=0.5")
    assert cluster.exit_status("wrong") == 2
    assert "algorithm.gamma is 0.9 on head and 0.5 on wrong" in cluster.log("wrong")

    cluster.processes["head"].terminate()
    assert cluster.exit_status("head") == 143
    cluster.start("head", "--set=algorithm.gamma=0.8")
    cluster.wait_until_up("small", "large")
    cluster.wait_for_steps()


def test_tls_comes_from_the_node_that_joins(make_cluster, tmp_path):
    authority = make_certificates(tmp_path / "head tls")
    cluster = make_cluster(HEAD, cluster__tls=str(authority), stop__updates=2)
    cluster.start("head")
    cluster.join("bare")
    assert cluster.exit_status("bare") == 2 and "cluster.tls is set there and not here" in cluster.log("bare")
    cluster.join("guest", f"--set=cluster.tls={make_certificates(tmp_path / 'own', authority=authority)}")
    assert (cluster.exit_status("head"), cluster.exit_status("guest")) == (0, 0)


def test_code_runs_only_if_the_joiner_names_or_trusts_it_and_must_do_the_same(make_cluster, tmp_path):
    cluster = python_cluster(make_cluster, tmp_path, slow=True)
    cluster.start("head")
    tripwire = write_module(tmp_path / "tripwire")
    (tripwire / "plant.py").write_text("open('imported', 'w')")
    cluster.join("wary", cwd=tripwire)
    assert cluster.exit_status("wary") == 2
    assert (
        'env.factory = "plant:make"' in cluster.log("wary").replace("'", '"')
        and not (tripwire / "imported").exists()
    )

    cluster.join("stale", "--set=env.factory=plant:make", cwd=write_module(tmp_path / "old", "reward / 2"))
    assert cluster.exit_status("stale") == 2
    for log in ["stale", "head"]:
        assert "in step 1 of a seeded episode, the reward is 0.5, and on head it is 1" in cluster.log(log)

    cluster.join(
        "rounder", "--set=env.factory=plant:make", cwd=write_module(tmp_path / "new", "reward + 2e-7")
    )
    cluster.join("trusting", "--trust")
    cluster.wait_until_up("rounder", "trusting")


def test_where_no_trial_repeats_the_returns_by_node_tell(make_cluster, tmp_path):
    noisy = "reward + 1e-3 * random.SystemRandom().random()"
    cluster = python_cluster(make_cluster, tmp_path, noisy, algorithm__learning_rate=1e-9)
    cluster.start("head")
    for name, reward in [("a", noisy), ("b", noisy), ("stale", "-reward")]:
        cluster.join(name, "--set=env.factory=plant:make", cwd=write_module(tmp_path / name, reward))
    cluster.wait("it is named", lambda: "episodes on stale return -" in cluster.log("head"))

    def by_node():
        status = json.loads(cluster.ask("status", cluster.addresses["head"], "--json").stdout)
        returns = {node["name"]: node["episode_return"] for node in status["nodes"]}
        return all(returns.get(name) for name in ["a", "b", "stale"]) and returns

    returns = cluster.wait("all have episodes", by_node)
    assert returns["stale"] < -8 and min(returns["a"], returns["b"]) > 8
    assert cluster.sample('node_episode_return{node="stale"}') < -8
    assert any(line.get("node_return/stale", 0) < -8 for line in cluster.lines("metrics.jsonl"))


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_learners_join_unlisted_and_go_without_a_rollback(make_cluster, algorithm):
    roles = {"head": ["coordinator", "learner", "worker"]}
    cluster = make_cluster(
        roles, algorithm, slow=True, workers__envs=2, algorithm__fragment_steps=8, report__every_seconds=0.2
    )
    cluster.start("head")

    def sends(gradients):
        cluster.wait(
            "all share",
            lambda: cluster.sample('metric{name="gradients_sent"}') == pytest.approx(gradients, 0.01),
        )

    cluster.join("one", "--learner", free_address())
    sends(1)
    cluster.join("two", "--learner", free_address(), "--set=learners.count=2")
    sends(1.5)
    assert "too small for 3 learners" in cluster.log("two")
    cluster.processes["one"].kill()
    sends(4 / 3)
    (cluster.folder / f"{cluster.pid('two')}.learner.throw").touch()
    assert cluster.exit_status("two") == 1 and "the test broke this learner" in cluster.log("two")
    cluster.wait_for_steps(100)
    assert [line["reason"] for line in cluster.lines("restarts.jsonl")] == ["node_lost"] * 2


def test_a_learner_that_nobody_can_dial_costs_no_worker_its_place(make_cluster):
    cluster = make_cluster(slow=True)
    cluster.start("head")
    cluster.start("sampler")
    cluster.wait_for_steps()
    cluster.join("lost", "--learner", free_address(), "--bind", free_address())
    cluster.wait("it is told", lambda: "sampler says: waiting for lost" in cluster.log("lost"))
    cluster.wait_for_steps(100)
    assert cluster.lines("restarts.jsonl") == []


def test_a_run_that_has_one_learner_refuses_another(make_cluster):
    cluster = make_cluster(HEAD, "a3c")
    cluster.start("head")
    cluster.join("more", "--learner", free_address())
    assert cluster.exit_status("more") == 2 and "so it has one learner" in cluster.log("more")


def test_workers_fail_with_the_run_and_time_without_them_is_not_training(make_cluster):
    cluster = make_cluster(HEAD, slow=True, cluster__patience_seconds=1e6)
    cluster.start("head")
    cluster.join("first")
    cluster.wait_for_steps()
    cluster.processes["first"].terminate()
    assert cluster.exit_status("first") == 143
    cluster.wait(
        "it waits", lambda: "waiting for a worker" in cluster.log("head").partition("first has left")[2]
    )
    seconds = cluster.wait(
        "it has said so",
        lambda: (
            "waiting" in cluster.ask("status", cluster.run).stdout
            and cluster.sample('metric{name="seconds"}')
        ),
    )
    cluster.wait("what it has is saved", lambda: cluster.saved_steps() == cluster.sample("env_steps"))
    assert cluster.ask("control", cluster.run, "checkpoint").returncode == 0
    assert (
        json.loads(max(cluster.run.glob("checkpoints/*/progress.json")).read_text())["tally"]["seconds"]
        == seconds
    )

    cluster.join("second")
    cluster.wait_for_steps()
    (cluster.folder / f"{cluster.pid('head')}.learner.throw").touch()
    assert (cluster.exit_status("head"), cluster.exit_status("second")) == (1, 1)
    assert "the run failed: learner 0 on head failed" in cluster.log("second")
