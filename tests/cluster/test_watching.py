"""Status, Prometheus, health and logs."""

import json
import os
import re
import signal
import subprocess

import pytest

ROLES = {"head": ["coordinator", "learner", "replay"], "sampler": ["worker", "evaluator"]}


@pytest.fixture
def running(make_cluster):
    cluster = make_cluster(
        ROLES,
        "apex",
        slow=True,
        evaluation__episodes=1,
        algorithm__warmup_steps=100,
        report__every_env_steps=100,
        cluster__stall_seconds=3,
        cluster__timeout_seconds=600,
    )
    cluster.supervise()
    (cluster.folder / f"{cluster.pid('sampler')}.worker.throw").touch()
    cluster.wait("a worker is replaced", lambda: cluster.sample('restarts_total{reason="failed"}'))
    return cluster


def test_status_shows_each_node_and_actor(troupe, running):
    def busy():
        status = json.loads(troupe("status", running.run, "--json").stdout)
        actors = {actor["name"]: actor for node in status["nodes"] for actor in node["actors"]}
        working = [actor for name, actor in actors.items() if not name.startswith("evaluation")]
        lags = [actor["lag"] for name, actor in actors.items() if name.startswith(("worker", "learner"))]
        return (
            len(actors) == 7 and all(one["rate"] for one in working) and None not in lags and (status, actors)
        )

    status, actors = running.wait("every actor is at work", busy)
    assert status["state"] == "training"
    assert [(node["name"], node["state"]) for node in status["nodes"]] == [("head", "up"), ("sampler", "up")]
    assert all(5e6 < node["memory"] < 1e9 for node in status["nodes"])
    assert sum(actor["restarts"] for actor in actors.values()) == 1
    assert all(
        0 < actors[f"worker {i}"]["rate"] < 700 and actors[f"worker {i}"]["queue"] <= 2 for i in range(3)
    )
    assert actors["replay shard 0"]["memory"] > 0

    table = troupe("status", running.run).stdout
    assert re.search(
        r"rate +lag +queue +restarts +memory +return\nhead +0 +[\d.]+ MB +up: coordinator, learner, replay",
        table,
    )
    assert re.search(r"\n  learner 0 +[\d,]+ updates/s +[\d,]+ +\d+ +0 +[\d.]+ kB\n", table)
    assert re.search(
        r"Z head: warning: replacing worker \d on sampler .*the test broke this worker",
        (running.run / "nodes/head.log").read_text(),
    )

    running.processes["cluster"].terminate()
    running.exit_status("cluster")
    done = subprocess.run(
        troupe.command("status", running.run),
        env=os.environ | {"TROUPE_SECRET": "x" * 20},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert f"the coordinator at {running.addresses['head']}: Connection refused" in done.stderr


def test_promtool_accepts_the_metrics(running):
    running.wait("there are losses", lambda: running.sample('metric{name="gradient_norm"}'))
    status, text = running.get("/metrics?any=query")
    done = subprocess.run(
        [os.environ.get("PROMTOOL", "promtool"), "check", "metrics"],
        input=text,
        text=True,
        capture_output=True,
    )
    assert (status, done.returncode, done.stderr) == (200, 0, "")
    assert running.get("/other")[0] == 404


def test_health_means_progress(running):
    running.wait("it is healthy", lambda: running.get("/healthz") == (200, "ok\n"))
    os.kill(running.pid("sampler"), signal.SIGSTOP)
    running.wait("it is stalled", lambda: running.get("/healthz")[0] == 503)
    assert running.sample('node_up{node="sampler"}') == 1
    os.kill(running.pid("sampler"), signal.SIGCONT)
    running.wait("it is healthy again", lambda: running.get("/healthz")[0] == 200)


def test_logs_are_rotated(make_cluster):
    cluster = make_cluster(stop__env_steps=1000, cluster__log_megabytes=1e-4, cluster__log_files=2)
    cluster.supervise()
    assert cluster.exit_status("cluster") == 0
    logs = sorted((cluster.run / "nodes").glob("head.log*"))
    assert [log.name for log in logs] == ["head.log", "head.log.1", "head.log.2"]
    assert "head: stopped by env_steps" in logs[0].read_text()

    cluster.start(
        "sampler",
        "--log",
        cluster.folder / "own.txt",
        "--set=cluster.patience_seconds=0.1",
        TROUPE_SECRET="x" * 20,
    )
    assert cluster.exit_status("sampler") == 1
    assert "sampler: waiting for head" in (cluster.folder / "own.txt.1").read_text()
    assert len(cluster.log("sampler").splitlines()) == 1


def test_checkpoints_that_keep_failing_are_unhealthy(troupe, make_cluster):
    cluster = make_cluster(slow=True, checkpoint__every_seconds=0.1)
    cluster.supervise()
    cluster.wait("it is saved", cluster.saved_steps)
    with cluster.without_checkpoints():
        cluster.wait("it is unhealthy", lambda: "checkpoints have failed" in cluster.get("/healthz")[1], 30)
        assert cluster.get("/healthz")[0] == 503
        cluster.wait("the last good one ages", lambda: cluster.sample("checkpoint_age_seconds") > 1)
        status = troupe("status", cluster.run).stdout
        assert re.search(r"of training since the last good checkpoint; \d+ FAILED since: cannot", status)
    cluster.wait("it is healthy again", lambda: cluster.get("/healthz")[0] == 200)
    assert cluster.sample("checkpoint_failures") == 0


def test_the_worker_that_holds_up_the_rounds_is_named(make_cluster):
    roles = {"head": ["coordinator", "learner", "worker"], "fast": ["worker"], "slow": ["worker"]}
    cluster = make_cluster(roles, "a2c", workers__count=1, workers__envs=8, algorithm__fragment_steps=32)
    cluster.supervise()
    (cluster.folder / f"{cluster.pid('slow')}.brake").touch()
    cluster.wait(
        "it is named", lambda: "of the time waiting for worker 2 on slow" in cluster.log("cluster"), 60
    )
    cluster.wait("it is reported", lambda: cluster.sample('metric{name="slowest_worker"}') == 2)


def test_the_progress_line_shows_a_stall(make_cluster):
    cluster = make_cluster(algorithm="ppo", workers__count=1, workers__timeout_seconds=600)
    cluster.launch("train", ["train"])
    cluster.wait("it trains", lambda: re.findall(r"\| [1-9][\d,.]*\w? steps/s", cluster.log("train"))[1:])
    (cluster.folder / f"{cluster.pid('train')}.worker.hang").touch()
    cluster.wait("the rate is 0", lambda: "| 0 steps/s" in cluster.log("train").splitlines()[-1], 30)


@pytest.mark.unsanitized
def test_a_full_disk_is_unhealthy_until_saving_has_caught_up(make_cluster, disk):
    cluster = make_cluster(slow=True, report__every_env_steps=10, checkpoint__every_env_steps=100)
    cluster.start("head", **disk.variables)
    cluster.start("sampler")
    cluster.wait("it is saved", cluster.saved_steps)
    disk.full.touch()
    cluster.wait("it says why", lambda: "No space left" in cluster.get("/healthz")[1])
    assert cluster.get("/healthz")[0] == 503
    cluster.wait_for_steps(300)
    steps = cluster.sample("env_steps")
    disk.full.unlink()
    cluster.wait("it is healthy again", lambda: cluster.get("/healthz")[0] == 200)
    cluster.wait("it is saved again", lambda: cluster.saved_steps() >= steps)


def test_a_schedulers_warning_saves_a_cluster(make_cluster):
    cluster = make_cluster(slow=True)
    cluster.supervise()
    cluster.wait_for_steps(100)
    cluster.processes["cluster"].send_signal(signal.SIGUSR1)
    assert cluster.exit_status("cluster") == 128 + signal.SIGUSR1
    assert cluster.saved_steps() >= 100
