"""Starting, joining, leaving and stopping."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from clusters import is_running

THREE_NODES = {"head": ["coordinator"], "learner": ["learner"], "sampler": ["worker"]}


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
def test_nodes_start_in_any_order_and_unlisted_ones_come_and_go(make_cluster, algorithm):
    cluster = make_cluster(
        THREE_NODES, algorithm, slow=True, workers__count=1, workers__envs=2, algorithm__fragment_steps=8
    )
    cluster.start("sampler")
    cluster.wait("it waits", lambda: "waiting for head" in cluster.log("sampler"))
    cluster.start("head")
    cluster.wait("it says who is missing", lambda: "waiting for learner" in cluster.get("/healthz")[1])
    cluster.start("learner")
    cluster.wait_for_steps()

    cluster.start("visitor")
    cluster.wait(
        "it samples", lambda: cluster.sample('actor_work_total{node="visitor",actor="worker 1"}') > 100
    )
    cluster.processes["sampler"].terminate()
    assert cluster.exit_status("sampler") == 143
    cluster.wait_for_steps(200)
    cluster.processes["visitor"].terminate()
    cluster.start("sampler")
    assert cluster.exit_status("visitor") == 143
    cluster.wait_for_steps(200)

    cluster.processes["head"].terminate()
    assert cluster.exit_status("head") == 143
    result = cluster.result()
    assert (result["worker_restarts"], cluster.lines("restarts.jsonl")) == (0, [])
    dropped = sum(count for name, count in result.items() if name.startswith("credit_dropped_"))
    assert result["credit_issued"] == result["credit_accepted"] + dropped

    # The others wait for a coordinator that was only stopped, and end with the run.
    cluster.start("head", f"--set=stop.env_steps={result['env_steps'] + 100}")
    assert [cluster.exit_status(name) for name in THREE_NODES] == [0, 0, 0]


def test_a_hub_that_is_stopped_has_its_state_saved_first(make_cluster):
    cluster = make_cluster(THREE_NODES, slow=True, checkpoint__every_seconds=1e6)
    for name in THREE_NODES:
        cluster.start(name)
    cluster.wait_for_steps(500)
    steps = cluster.sample("env_steps")
    cluster.processes["learner"].terminate()
    assert cluster.exit_status("learner") == 143
    assert cluster.saved_steps() >= steps
    cluster.start("learner")
    cluster.wait_until_up()
    cluster.wait_for_steps(500)

    # As Slurm and systemd do.
    steps = cluster.sample("env_steps")
    for name in reversed(THREE_NODES):
        cluster.processes[name].terminate()
    assert [cluster.exit_status(name) for name in THREE_NODES] == [143, 143, 143]
    assert cluster.saved_steps() >= steps
    assert cluster.result()["stopped_by"] == "signal"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_supervisor_leaves_no_orphan(make_cluster, number):
    cluster = make_cluster(THREE_NODES | {"frozen": ["worker"]}, slow=True, cluster__timeout_seconds=5)
    cluster.supervise()
    cluster.wait_for_steps()
    pids = [cluster.pid(name) for name in cluster.addresses]
    if number != signal.SIGINT:
        os.kill(cluster.pid("frozen"), signal.SIGSTOP)
    cluster.processes["cluster"].send_signal(number)
    assert cluster.exit_status("cluster") == (-9 if number == signal.SIGKILL else 128 + number)
    cluster.wait("every node has gone", lambda: not any(map(is_running, pids)))
    if number != signal.SIGKILL:
        assert cluster.result()["stopped_by"] == "signal"
        assert cluster.saved_steps() > 0
        assert {file.suffix for file in (cluster.run / "nodes").iterdir()} == {".log", ".toml"}


def test_restarts_of_a_node_back_off_and_have_a_budget(make_cluster):
    cluster = make_cluster(slow=True, cluster__max_restarts=3)
    cluster.supervise()
    cluster.wait_for_steps()
    killed = set()
    for _ in range(4):
        pid = cluster.wait("it is back", lambda: {cluster.pid("sampler")} - killed).pop()
        killed.add(pid)
        os.kill(pid, signal.SIGKILL)
    assert cluster.exit_status("cluster") == 1
    log = cluster.log("cluster")
    for count, delay in enumerate([0, 0.25, 0.5], 1):
        assert f"restarting sampler in {delay} s (restart {count} of 3): it was killed by signal 9" in log
    assert "sampler has spent the restarts of cluster.max_restarts" in log
    assert cluster.saved_steps() > 0


def test_rollbacks_have_a_budget(make_cluster):
    cluster = make_cluster(THREE_NODES, slow=True, cluster__max_restarts=0)
    for name in THREE_NODES:
        cluster.start(name)
    cluster.wait_for_steps()
    cluster.processes["learner"].kill()
    assert cluster.exit_status("head") == 1
    assert cluster.result()["error"] == (
        "learner was lost: its link was lost; the 0 rollbacks of cluster.max_restarts are spent"
    )


def test_a_remote_learner_that_throws_fails_the_run_with_its_words(make_cluster):
    cluster = make_cluster(THREE_NODES, slow=True)
    cluster.supervise()
    (cluster.folder / f"{cluster.pid('learner')}.learner.throw").touch()
    assert cluster.exit_status("cluster") == 1
    assert cluster.result()["error"] == "learner 0 on learner failed: the test broke this learner"


def test_two_coordinators_cannot_write_to_one_run(make_cluster):
    first = make_cluster(slow=True)
    first.supervise()
    first.wait_for_steps()
    second = make_cluster(folder="other")
    second.run = first.run
    second.start("head")
    second.supervise("--resume")
    assert (second.exit_status("head"), second.exit_status("cluster")) == (2, 2)
    assert "another process is training in" in second.log("head")
    assert "another cluster is running in" in second.log("cluster")
    first.wait_for_steps()


def test_a_port_that_is_taken_stops_the_cluster(make_cluster):
    cluster = make_cluster(slow=True)
    address = cluster.addresses["sampler"]
    with socket.create_server(("127.0.0.1", int(address.split(":")[1]))):
        cluster.supervise()
        assert cluster.exit_status("cluster") == 2
    assert f"cannot listen on {address}: Address already in use" in cluster.log("cluster")


def test_nodes_give_up_on_those_that_never_come(make_cluster):
    for name, words in [("head", "of waiting for learner"), ("sampler", "waiting for head at 127.0.0.1")]:
        cluster = make_cluster(THREE_NODES, folder=name, cluster__patience_seconds=0.5)
        cluster.start(name)
        assert cluster.exit_status(name) == 1
        last = cluster.log(name).splitlines()[-1]
        assert "gave up" in last
        assert words in last


def test_a_short_part_of_the_fault_suite(troupe):
    if subprocess.run(["unshare", "--net", *(["-r"] if os.geteuid() else []), "true"]).returncode != 0:
        pytest.skip("network namespaces are not allowed here")
    command = [sys.executable, troupe.root / "tests/cluster/faults.py", "--short", "--bin", troupe.bin]
    environment = os.environ | {"PYTHONPATH": str(troupe.root / "tests/bench")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert "7 faults; every run reached its return" in done.stdout


def test_a_stop_does_not_wait_for_a_lost_node_to_take_weights(make_cluster):
    cluster = make_cluster(slow=True, cluster__timeout_seconds=600, cluster__stall_seconds=1)
    cluster.config.write_text("weights.wait_seconds = inf\n" + cluster.config.read_text())
    for name in ["head", "sampler", "visitor"]:
        cluster.start(name)
    cluster.wait_until_up("visitor")
    cluster.wait_for_steps(1000)
    cluster.processes["sampler"].send_signal(signal.SIGSTOP)
    cluster.wait("the learner is held", lambda: cluster.get("/healthz")[0] == 503)
    cluster.processes["head"].terminate()
    assert cluster.exit_status("head") == 143
    assert cluster.saved_steps() >= 1000


def test_a_run_that_is_over_resumes_without_workers(make_cluster):
    cluster = make_cluster(stop__env_steps=1000)
    cluster.start("sampler")
    for _ in range(2):
        cluster.start("head")
        assert cluster.exit_status("head") == 0
        assert cluster.result()["stopped_by"] == "env_steps"


def test_a_cluster_resumes_from_its_folder_alone(troupe, make_cluster):
    cluster = make_cluster(algorithm="ppo", stop__env_steps=500)
    cluster.supervise()
    assert cluster.exit_status("cluster") == 0
    command = [cluster.program, "cluster", "--out", cluster.run, "--resume", "--set=stop.env_steps=5000"]
    subprocess.run(command, env=cluster.environment, check=True, timeout=300)
    assert cluster.saved_steps() >= 5000
