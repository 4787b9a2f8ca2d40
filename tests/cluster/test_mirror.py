"""`checkpoint.mirror`, through the real rclone."""

import json
import shutil
import signal
from contextlib import closing

import pytest
from object_store import ObjectStore

HEAD = {"head": ["coordinator", "learner"]}


def mirrored_steps(store, place):
    manifests = store.rclone("lsf", "-R", "--include=/*/manifest.json", f"{place}/checkpoints").stdout.split()
    newest = max((name for name in manifests if name.endswith("json")), default="")
    progress = (
        newest and store.rclone("cat", f"{place}/checkpoints/{newest.replace('manifest', 'progress')}").stdout
    )
    return json.loads(progress)["tally"]["env_steps"] if progress else 0


@pytest.mark.skipif(not shutil.which("weed"), reason="it needs SeaweedFS")
def test_a_head_that_loses_its_disk_goes_on_from_s3_and_reaches_its_target(make_cluster, tmp_path):
    place = "store:runs/my run"
    settings = {
        "checkpoint__every_seconds": 0.5,
        "checkpoint__keep": 2,
        "cluster__timeout_seconds": 5,
        "stop__episode_return": 450,
    }
    cluster = make_cluster(
        HEAD, "ppo", slow=True, checkpoint__mirror=place, stop__env_steps=1_000_000, **settings
    )
    with closing(ObjectStore(tmp_path / "s3")) as store:
        cluster.environment |= store.variables
        cluster.wait("the store is up", store.is_ready)
        cluster.start("head")
        cluster.join("a")
        cluster.join("b")
        cluster.wait("a checkpoint is copied", lambda: mirrored_steps(store, place))

        second = ["train", cluster.config, "--out", tmp_path / "second"]
        assert "it holds another run" in cluster.ask(*second).stderr
        assert "another run is using the mirror" in cluster.ask(*second, "--resume").stderr

        store.process.send_signal(signal.SIGSTOP)
        cluster.wait(
            "the mirror falls behind",
            lambda: cluster.sample("mirror_age_seconds") > 2 + cluster.sample("checkpoint_age_seconds"),
        )
        cluster.wait_for_steps(500)
        steps = cluster.saved_steps()
        store.process.send_signal(signal.SIGCONT)
        cluster.wait("it catches up", lambda: mirrored_steps(store, place) >= steps)

        cluster.processes["head"].kill()
        cluster.exit_status("head")
        shutil.rmtree(cluster.run)
        (cluster.folder / "brake").unlink()
        cluster.start("head")
        assert [cluster.exit_status(name) for name in ["head", "a", "b"]] == [0, 0, 0]
        result = cluster.result()
        assert result["stopped_by"] == "episode_return"
        resumed_at = int(
            cluster.log("head").partition("resuming from")[2].partition(" at ")[2].split()[0].replace(",", "")
        )
        assert resumed_at >= steps > 0
        assert cluster.lines("metrics.jsonl")[0]["env_steps"] <= resumed_at

        assert mirrored_steps(store, place) == result["env_steps"]
        assert store.rclone("copy", place, tmp_path / "fetched").returncode == 0
        assert len(list(tmp_path.glob("fetched/checkpoints/*"))) == 2
        best = cluster.ask("eval", tmp_path / "fetched/best", "--episodes=3")
        assert json.loads(best.stdout)["episode_return"] > 300


def test_an_outage_shows_in_the_status_and_the_last_copy_waits_for_it(make_cluster, tmp_path):
    (tmp_path / "share").mkdir()
    cluster = make_cluster(
        slow=True, checkpoint__mirror=str(tmp_path / "share/run"), checkpoint__every_seconds=0.3
    )
    # In an outage, every call of this rclone fails.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/rclone").write_text(
        '#!/bin/sh\ntest -e "$TROUPE_FAULTS/outage" && echo "no route to host" >&2 && exit 1\n'
        f'exec {shutil.which("rclone")} "$@"'
    )
    (tmp_path / "bin/rclone").chmod(0o755)
    cluster.environment["PATH"] = f"{tmp_path / 'bin'}:{cluster.environment['PATH']}"
    cluster.supervise()
    cluster.wait_for_steps()
    (tmp_path / "outage").touch()
    cluster.wait("it is counted", lambda: cluster.sample("mirror_failures") > 1)
    assert "FAILED since: rclone: no route to host" in cluster.ask("status", cluster.run).stdout
    cluster.wait_for_steps(100)
    cluster.processes["cluster"].terminate()
    cluster.wait("it waits", lambda: "waits for its mirror" in cluster.log("cluster"))
    (tmp_path / "outage").unlink()
    assert cluster.exit_status("cluster") == 143
    assert json.loads((tmp_path / "share/run/result.json").read_text()) == cluster.result()


def test_reports_that_pour_in_hold_up_no_copy(make_cluster, tmp_path):
    cluster = make_cluster(
        checkpoint__mirror=str(tmp_path / "mirror"), checkpoint__every_seconds=0.2, report__every_env_steps=1
    )
    cluster.supervise()
    cluster.wait("it is copied", lambda: list(tmp_path.glob("mirror/checkpoints/*/manifest.json")))
    assert "falls behind" not in cluster.log("cluster")


def test_a_resume_from_the_mirror_is_the_resume_from_the_disk(troupe, tmp_path):
    place = tmp_path / "the: mirror"
    troupe.train("cartpole_dqn", tmp_path / "first", stop__env_steps=2000, checkpoint__mirror=place)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    on_disk = troupe("train", "--out", tmp_path / "copy", "--resume", stop__env_steps=3000)
    assert "the run's checkpoint.mirror" in on_disk.stderr
    fetched = troupe(
        "train", "--out", tmp_path / "empty", "--resume", stop__env_steps=3000, checkpoint__mirror=place
    )
    assert json.loads(fetched.stdout)["weights_hash"] == json.loads(on_disk.stdout)["weights_hash"]
    assert [line["env_steps"] for line in troupe.metrics(tmp_path / "empty")] == [
        line["env_steps"] for line in troupe.metrics(tmp_path / "copy")
    ]

    # Without --out it makes a folder, and it finds its own mirror again without being told.
    troupe(
        "train",
        troupe.example("cartpole_dqn"),
        "--resume",
        cwd=tmp_path,
        stop__env_steps=3500,
        checkpoint__mirror=place,
    )
    (run,) = tmp_path.glob("runs/*")
    last = troupe("train", "--out", run, "--resume", stop__env_steps=4000).stdout
    assert json.loads((place / "result.json").read_text()) == json.loads(last)


def test_places_that_cannot_be_used_are_refused_at_the_start(troupe, tmp_path, monkeypatch):
    monkeypatch.setenv("RCLONE_CONFIG", "/dev/null")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/thesis.tex").touch()

    def refusal(place):
        return troupe(
            "train",
            troupe.example("cartpole_ppo"),
            "--out",
            tmp_path / "run",
            status=2,
            checkpoint__mirror=place,
        ).stderr

    assert "or a full path" in refusal("bucket/run")
    assert "rclone has no such remote" in refusal("s3://bucket/run")
    assert "choose an empty place" in refusal(tmp_path / "taken")
    assert "within the run's folder" in refusal(tmp_path / "run/mirror")
    monkeypatch.setenv("PATH", "/nowhere")
    assert "needs the program rclone" in refusal(tmp_path / "free")
    assert not (tmp_path / "run").exists()


def test_each_run_of_a_sweep_has_a_place_of_its_own(troupe, tmp_path):
    words = [
        "sweep",
        troupe.example("cartpole_ppo"),
        "--vary=algorithm.gamma=[0.9]",
        "--seeds=2",
        "--episodes=1",
    ]
    troupe(*words, "--out", tmp_path / "sweep", stop__updates=1, checkpoint__mirror=tmp_path / "mirror")
    assert len(list(tmp_path.glob("mirror/*/seed-*/checkpoints/*/manifest.json"))) == 2
