"""What is learnt across nodes is what is learnt in one process."""

import itertools
import json
import re
import signal
import subprocess

import numpy as np
import pytest
from clusters import free_address
from safetensors.numpy import load_file

APART = {
    "head": ["coordinator"],
    "learner-a": ["learner"],
    "learner-b": ["learner"],
    "replay": ["replay"],
    "worker-a": ["worker"],
    "worker-b": ["worker", "evaluator"],
}


def finish(cluster, *words):
    cluster.supervise(*words)
    assert cluster.exit_status("cluster") == 0, cluster.log("cluster")
    return cluster.result()


def in_one_process(cluster, *settings):
    out = cluster.folder / "alone"
    command = [cluster.program, "train", cluster.config, "--out", out, *(f"--set={one}" for one in settings)]
    return json.loads(
        subprocess.run(command, env=cluster.environment, capture_output=True, check=True).stdout
    ), out


def saved(run, name):
    return load_file(max(run.glob("checkpoints/*")) / f"{name}.safetensors")


@pytest.mark.parametrize("name", ["cluster_impala", "cluster_central_impala"])
def test_the_example_meets_its_row(troupe, tmp_path, name):
    def on_free_ports():
        config = tmp_path / f"{next(copies)}.toml"
        example = troupe.example(name).read_text()
        config.write_text(re.sub(r"127.0.0.1:700\d", lambda _: free_address(), example))
        return config

    copies = itertools.count()
    troupe.learns(name, config=on_free_ports)


def test_the_best_policy_and_its_stop_rule_work_across_nodes(troupe, make_cluster):
    cluster = make_cluster(APART, "ppo", evaluation__every_env_steps=2000, stop__evaluation_return=100)
    result = finish(cluster)
    assert result["stopped_by"] == "evaluation_return"
    assert saved(cluster.run / "best", "weights").keys() == saved(cluster.run, "weights").keys()
    progress = json.loads(next(cluster.run.glob("best/checkpoints/*/progress.json")).read_text())
    assert progress["clock"]["env_steps"] == result["best_env_steps"]


def test_a_node_takes_what_the_coordinator_derived(troupe, make_cluster, tmp_path):
    """The worker's node cannot read the run that the model comes from."""
    troupe.train("cartpole_ppo", tmp_path / "first", model__hidden=[7], stop__updates=1)
    cluster = make_cluster(algorithm="ppo", stop__updates=50)
    cluster.start("head", f"--set=model.from={tmp_path / 'first'}")
    cluster.start("sampler", f"--set=model.from={tmp_path / 'elsewhere'}")
    assert cluster.exit_status("head") == 0, cluster.log("head")
    assert saved(cluster.run, "weights")["agent/model/policy.0.bias"].shape == (7,)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ppo", {"model__normalize_observations": True, "stop__env_steps": 10_000}),
        ("a2c", {"env__copies": 2, "stop__env_steps": 5000}),
        ("dqn", {"replay__selector": "prioritized", "stop__env_steps": 2000}),
        ("sac", {"env__id": "Pendulum-v1", "algorithm__warmup_steps": 100, "stop__env_steps": 400}),
        ("td3", {"env__id": "Pendulum-v1", "algorithm__warmup_steps": 100, "stop__env_steps": 400}),
        ("rainbow", {"stop__env_steps": 2000}),
        # Weights, gradients and checkpoints of 9 MB, which travel in pieces.
        ("ppo", {"model__hidden": [1024, 1024], "algorithm__fragment_steps": 2, "stop__updates": 12}),
    ],
)
def test_a_synchronous_run_has_the_same_weights_and_targets(make_cluster, algorithm, settings):
    cluster = make_cluster(APART, algorithm, workers__count=2, evaluation__episodes=2, **settings)
    spread = finish(cluster)
    alone, out = in_one_process(cluster, "workers.count=4", "learners.count=2")
    assert spread["updates"] > 0
    for key in ["weights_hash", "env_steps", "updates", "episode_return", "evaluation_return"]:
        assert spread[key] == alone[key]
    assert_same_optimiser(cluster.run, out, algorithm)


def test_unlike_nodes_make_the_weights_of_one_process(make_cluster):
    roles = {
        "large": ["coordinator", "learner", "worker"],
        "small": ["learner", "worker"],
        "plain": ["worker"],
    }
    cluster = make_cluster(roles, "ppo", workers__count=2, workers__envs=3, stop__env_steps=5000)
    own = {
        "large": 'workers = { count = 3, inference = "central" }\nlearners.count = 2',
        "small": "workers.count = 1",
    }
    text = cluster.config.read_text()
    for name, lines in own.items():
        text = text.replace(f'name = "{name}"', f'name = "{name}"\n{lines}')
    cluster.config.write_text(text)
    spread = finish(cluster)
    alone, _ = in_one_process(cluster, "workers.count=6", "learners.count=3")
    assert spread["inference_batch"] > 0
    assert "inference_batch" not in alone
    for key in ["weights_hash", "env_steps", "updates", "episode_return"]:
        assert spread[key] == alone[key]


def test_sixteen_workers_on_four_nodes_learn_as_one_process_does(troupe, make_cluster):
    roles = {"head": ["coordinator", "learner"]} | {f"worker-{i}": ["worker"] for i in range(4)}
    cluster = make_cluster(roles, "ppo", env__id="Pendulum-v1", workers__count=4, stop__env_steps=200_000)
    spread = finish(cluster)
    alone, _ = in_one_process(cluster, "workers.count=1")
    assert spread["weights_hash"] == alone["weights_hash"]
    assert spread["episode_return"] > -300


def test_a_round_keeps_its_size_when_a_node_joins(make_cluster):
    cluster = make_cluster(algorithm="a2c", slow=True)
    cluster.start("head")
    cluster.start("sampler")
    cluster.wait_for_steps()
    cluster.start("visitor")
    cluster.wait(
        "it samples", lambda: cluster.sample('actor_work_total{node="visitor",actor="worker 1"}') > 500
    )
    cluster.processes["head"].terminate()
    assert cluster.exit_status("head") == 143
    result = cluster.result()
    assert result["env_steps"] == 256 * result["updates"]
    assert result["credit_accepted"] > result["updates"] + 2


def assert_same_optimiser(run, other, algorithm):
    state, expected = saved(run, "optimiser"), saved(other, "optimiser")
    assert state.keys() == expected.keys()
    assert all(np.array_equal(state[name], expected[name]) for name in state)
    if algorithm in ("dqn", "rainbow", "sac", "td3", "cql"):
        assert state["agent/targets_moved_at"] > 0


@pytest.mark.parametrize("algorithm", ["cql", "bc"])
def test_an_offline_run_has_the_same_weights_and_targets(troupe, trained, make_cluster, tmp_path, algorithm):
    data = tmp_path / "data.safetensors"
    troupe("record", trained("pendulum_ppo"), "--steps", 100_000, "-o", data)
    roles = {name: APART[name] for name in ["head", "learner-a", "learner-b", "replay"]}
    settings = {"env__id": "Pendulum-v1", "offline__path": str(data), "stop__updates": 50}
    cluster = make_cluster(roles, algorithm, **settings)
    alone, out = in_one_process(cluster, "learners.count=2")
    assert finish(cluster)["weights_hash"] == alone["weights_hash"]
    assert_same_optimiser(cluster.run, out, algorithm)


@pytest.mark.parametrize("algorithm", ["a3c", "impala", "appo", "apex"])
def test_an_asynchronous_algorithm_learns(make_cluster, algorithm):
    roles = {name: own for name, own in APART.items() if (algorithm, name) != ("a3c", "learner-b")}
    cluster = make_cluster(
        roles,
        algorithm,
        workers__count=1,
        stop__episode_return=100,
        stop__window=20,
        stop__env_steps=3_000_000,
        **({"replay__shards": 2} if algorithm == "apex" else {}),
    )
    result = finish(cluster)
    assert (result["stopped_by"], result["worker_restarts"]) == ("episode_return", 0)


def test_weights_go_once_to_a_node_and_only_those_that_changed(make_cluster):
    roles = {"head": ["coordinator", "learner"], "a": ["worker"], "b": ["worker"]}
    policies = {
        "policies__new__agents": "agent_0",
        "policies__old__agents": "agent_1",
        "policies__old__frozen": True,
    }
    cluster = make_cluster(roles, "a2c", env__copies=2, workers__count=4, stop__updates=20, **policies)
    result = finish(cluster)
    acting = 4 * ((4 + 1) * 64 + (64 + 1) * 64 + (64 + 1) * 2)
    normaliser = 8 * (1 + 4 + 4 + 1)  # The frozen weights have none.
    assert result["weights_transfers"] == 2 * 20
    assert result["weights_bytes_sent"] == 2 * ((20 + 1) * acting + 20 * normaliser)


def test_weights_sent_grow_with_the_fragments_and_not_with_the_nodes_too(make_cluster):
    roles = {"head": ["coordinator", "learner"]} | {f"worker-{i}": ["worker"] for i in range(12)}
    settings = {"env__id": "test:sleep", "env__args__seconds": 0.01, "workers__envs": 1, "workers__count": 1}
    result = finish(make_cluster(roles, "a3c", stop__updates=120, **settings))
    # Each node is also sent the first weights, and may catch up once a second.
    assert 120 <= result["weights_transfers"] <= 4 * result["updates"] + 12 * (2 + result["seconds"])


def test_a_frozen_node_is_sent_one_version_and_holds_nobody_up(troupe, make_cluster):
    roles = {"head": ["coordinator", "learner", "worker"], "sampler": ["worker"]}
    cluster = make_cluster(roles, cluster__timeout_seconds=600, report__every_env_steps=1000)
    cluster.start("head")
    cluster.start("sampler")
    cluster.wait_for_steps()
    cluster.processes["sampler"].send_signal(signal.SIGSTOP)
    cluster.wait_for_steps(20_000)
    before = cluster.samples()
    cluster.wait_for_steps(200_000)
    after = cluster.samples()
    transfers, memory = 'metric{name="weights_transfers"}', 'node_memory_bytes{node="head"}'
    assert after[transfers] == before[transfers]
    assert troupe.sanitized or after[memory] < before[memory] + 10e6
    cluster.processes["sampler"].send_signal(signal.SIGCONT)
    cluster.wait("it gets weights again", lambda: cluster.sample(transfers) > after[transfers] + 10)


def test_a_run_resumes_on_a_cluster_of_another_shape(make_cluster):
    common = {"algorithm": "apex", "replay__capacity": 6000, "algorithm__updates_per_step": 0.01}
    first = finish(make_cluster(replay__shards=1, stop__env_steps=8000, **common))
    roles = APART | {"worker-b": ["worker", "replay"]}
    cluster = make_cluster(roles, replay__shards=3, stop__env_steps=first["env_steps"] + 1, **common)
    assert finish(cluster, "--resume")["updates"] >= first["updates"]
    assert [len(saved(cluster.run, f"replay-{i}")["agent/reward"]) for i in range(3)] == [2000] * 3


def test_a_league_is_the_same_across_nodes(make_cluster):
    cluster = make_cluster(
        APART, "ppo", env__id="TicTacToe-v0", league__every_env_steps=4096, stop__env_steps=20_000
    )
    apart = finish(cluster)
    alone, out = in_one_process(cluster, "workers.count=2", "learners.count=2")
    assert apart["league_size"] == 5
    assert apart["weights_hash"] == alone["weights_hash"]
    # The metric `elo` is a mean since the last report, whose moment varies. The saved ratings do not.
    state = saved(out, "optimiser")
    assert any("/league/" in name for name in state)
    np.testing.assert_equal(saved(cluster.run, "optimiser"), state)
