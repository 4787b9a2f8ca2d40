"""An operator's orders to a live cluster."""

import json

import pytest


def state_of(cluster):
    return json.loads(cluster.ask("status", cluster.run, "--json").stdout)["state"]


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
def test_pause_resume_checkpoint_and_set(make_cluster, algorithm):
    cluster = make_cluster(
        algorithm=algorithm,
        slow=True,
        checkpoint__every_seconds=1e6,
        workers__envs=2,
        algorithm__fragment_steps=8,
    )
    cluster.supervise()
    cluster.wait_for_steps(100)

    def order(*words):
        done = cluster.ask("control", cluster.run, *words)
        assert done.returncode == 0, done.stderr

    steps = cluster.sample("env_steps")
    order("checkpoint")
    assert cluster.saved_steps() >= steps

    order("pause")
    steps = cluster.saved_steps()
    order("set", "algorithm.learning_rate=0.125", "algorithm.gamma = 0.5")
    cluster.wait("it is still paused", lambda: state_of(cluster) == "paused")
    order("checkpoint")
    assert cluster.saved_steps() == steps
    assert {line["key"] for line in cluster.lines("changes.jsonl")} == {
        "algorithm.learning_rate",
        "algorithm.gamma",
    }

    order("resume")
    cluster.wait_for_steps(100)
    cluster.processes["cluster"].terminate()
    assert cluster.exit_status("cluster") == 143
    assert 0.01 < cluster.result()["learning_rate"] <= 0.125
    assert cluster.lines("restarts.jsonl") == []


def test_settings_change_while_no_worker_is_there(make_cluster):
    cluster = make_cluster(slow=True, cluster__patience_seconds=1e6)
    cluster.start("head")
    cluster.start("sampler")
    cluster.wait_for_steps()
    cluster.processes["sampler"].terminate()
    cluster.exit_status("sampler")
    for gamma in 0.5, 0.6:
        done = cluster.ask("control", cluster.run, "set", f"algorithm.gamma={gamma}")
        assert done.returncode == 0, done.stderr


def test_bad_orders_change_nothing(make_cluster):
    cluster = make_cluster(slow=True)
    assert cluster.ask("control", cluster.config, "pause").returncode == 1
    cluster.start("head")
    cluster.start("sampler")
    cluster.wait_for_steps()
    for words, reason in [
        (["pouse"], 'did you mean "pause"'),
        (["set"], "needs KEY=VALUE"),
        (["pause", "now"], "takes nothing after it"),
        (["pause", "--set=algorithm.gamma=0.5"], "give the order `set algorithm.gamma=0.5`"),
        (["set", "algorithm.gamma=0.5", "algorithm.gama=1"], "did you mean"),
        (["set", "algorithm.gamma=7"], "algorithm.gamma"),
        (["set", "plugins=['a.so']"], "cannot change while the run goes on"),
        (["set", "checkpoint.mirror=/tmp/elsewhere"], "cannot change while the run goes on"),
    ]:
        done = cluster.ask("control", cluster.addresses["head"], *words)
        assert done.returncode == 2 and reason in done.stderr, words
    stranger = cluster.ask(
        "control", cluster.config, "pause", TROUPE_SECRET="a guess that is long enough to be one"
    )
    assert stranger.returncode == 1 and "secret" in stranger.stderr
    assert "not the coordinator's" in cluster.ask("control", cluster.addresses["sampler"], "pause").stderr
    cluster.wait_for_steps(100)
    assert cluster.lines("changes.jsonl") == [] and not (cluster.run / "paused").exists()


def test_a_limit_that_has_passed_ends_every_node(make_cluster):
    cluster = make_cluster(slow=True)
    for name in ("head", "sampler", "visitor"):
        cluster.start(name)
    cluster.wait("it is there", lambda: "visitor has joined" in cluster.log("head"))
    cluster.wait_for_steps(100)
    assert cluster.ask("control", cluster.run, "set", "stop.env_steps=10").returncode == 0
    assert [cluster.exit_status(name) for name in ("head", "sampler", "visitor")] == [0, 0, 0]
    assert cluster.result()["stopped_by"] == "env_steps"


def test_a_paused_run_misses_no_workers(make_cluster):
    cluster = make_cluster(slow=True, cluster__patience_seconds=2)
    cluster.start("sampler", "--set=cluster.patience_seconds=100")
    cluster.start("head")
    cluster.wait_for_steps()
    assert cluster.ask("control", cluster.run, "pause").returncode == 0
    cluster.processes["sampler"].terminate()
    assert cluster.exit_status("sampler") == 143
    # This one has nobody to join, and ends after more than the head's patience.
    assert (
        cluster.ask("join", cluster.addresses["sampler"], "--set=cluster.patience_seconds=3").returncode == 1
    )
    assert state_of(cluster) == "paused"
