import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
import tomllib
from contextlib import contextmanager

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def scalars(run, tag):
    events = EventAccumulator(str(run))
    events.Reload()
    return [(event.step, event.value) for event in events.Scalars(tag)]


def checkpoints(run):
    return sorted(path for path in (run / "checkpoints").glob("*") if path.name.isdigit())


def saved_steps(checkpoint):
    return json.loads((checkpoint / "progress.json").read_text())["tally"]["env_steps"]


def contents(run):
    return {file.relative_to(run): file.read_bytes() for file in run.rglob("*") if file.is_file()}


@contextmanager
def start_endless(troupe, run, *args, variables=None, **settings):
    command = troupe.command(
        "train",
        troupe.example("cartpole_dqn"),
        "--out",
        run,
        *args,
        stop__episode_return=501,
        stop__env_steps="1e9",
        **settings,
    )
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | (variables or {})
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process, condition, pause=0.005):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(pause)


def test_a_run_folder_has_what_scripts_rely_on(troupe, trained):
    run = trained("cartpole_ppo")
    reports = troupe.metrics(run)
    required = {"seconds", "env_steps", "updates", "episodes", "episode_return", "worker_restarts"}
    assert all(required <= report.keys() for report in reports)
    result = json.loads((run / "result.json").read_text())
    assert all(result[key] == reports[-1][key] for key in required)
    for key in [
        "policy_loss",
        "value_loss",
        "kl",
        "entropy",
        "explained_variance",
        "gradient_norm",
        "policy_lag",
    ]:
        assert isinstance(result[key], int | float)
    assert 0 < result["seconds_gradients"] < result["seconds"] and result["seconds_env"] > 0


def test_the_resolved_config_reruns_to_the_same_weights(troupe, trained, tmp_path):
    run = trained("pendulum_ppo")
    assert tomllib.loads((run / "config.toml").read_text())["model"]["backend"] == "fused"
    again = json.loads(troupe("train", run / "config.toml", "--out", tmp_path).stdout)
    assert again["weights_hash"] == json.loads((run / "result.json").read_text())["weights_hash"]


def test_tensorboard_reads_the_same_metrics(troupe, trained):
    run = trained("cartpole_ppo")
    expected = [(r["env_steps"], pytest.approx(r["episode_return"])) for r in troupe.metrics(run)]
    assert len(expected) > 1 and scalars(run, "episode_return") == expected


def test_without_out_each_run_gets_a_folder_and_resume_finds_the_latest(troupe, tmp_path):
    for args, steps in [([], 1024), ([], 2048), (["--resume"], 3072)]:
        troupe("train", troupe.example("cartpole_ppo"), *args, cwd=tmp_path, stop__env_steps=steps)
    runs = sorted((tmp_path / "runs").iterdir())
    assert [[report["env_steps"] for report in troupe.metrics(run)] for run in runs] == [[1024], [2048, 3072]]


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU]
)
def test_a_signal_saves_a_checkpoint(troupe, tmp_path, number):
    with start_endless(troupe, tmp_path, report__every_env_steps=2000) as process:
        wait_for(
            process,
            lambda: (tmp_path / "metrics.jsonl").exists() and (tmp_path / "metrics.jsonl").stat().st_size,
        )
        process.send_signal(number)
        result = json.loads(process.communicate()[0])
    assert process.returncode == 128 + number
    assert result["stopped_by"] == "signal"
    assert saved_steps(checkpoints(tmp_path)[-1]) == result["env_steps"] >= 2000


def test_after_50_kills_metrics_neither_repeat_nor_go_back(troupe, tmp_path):
    rng = random.Random(1)
    settings = {"checkpoint__every_seconds": 0.01, "report__every_env_steps": 100, "replay__capacity": 10**6}
    whole = []
    for kill in range(50):
        with start_endless(troupe, tmp_path, "--resume", **settings) as process:
            if whole:
                assert f"resuming from {whole[-1]} " in process.stderr.readline()
            # Some kills come as the run starts, and the rest after a save, or during the next.
            if kill % 5 != 4:
                wait_for(process, lambda whole=whole: checkpoints(tmp_path)[-1:] != whole[-1:])
            if kill % 5 < 2:
                wait_for(process, lambda: any(tmp_path.glob("checkpoints/*.partial")), pause=0)
            else:
                time.sleep(rng.uniform(0, 0.03))
        whole = checkpoints(tmp_path)
    steps = saved_steps(checkpoints(tmp_path)[-1])
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"seconds": 1e9, "env_st')
    result = troupe.train(
        "cartpole_dqn", tmp_path, "--resume", stop__env_steps=steps + 16, replay__capacity=10**6
    )
    assert result["env_steps"] == result["replay_size"] == steps + 16
    reported = [report["env_steps"] for report in troupe.metrics(tmp_path)]
    assert reported == sorted(set(reported))
    assert [step for step, _ in scalars(tmp_path, "updates")] == reported
    assert "env_st" in (tmp_path / "metrics.discarded.jsonl").read_text()
    assert len(list((tmp_path / "checkpoints").iterdir())) == 3


@pytest.mark.parametrize("name", ["cartpole_dqn", "cartpole_ppo"])
def test_counters_pass_two_to_the_31(troupe, tmp_path, name):
    before = troupe.train(name, tmp_path, stop__env_steps=2048)
    jump = 2**31 - 10
    subprocess.run([troupe.bin / "faulty_troupe", "test:age", tmp_path, str(jump)], check=True)
    after = troupe.train(name, tmp_path, "--resume", stop__env_steps=jump + 4096)
    assert after["env_steps"] == jump + 4096
    assert 0 < after["updates"] - jump - before["updates"] <= 2048
    assert after["episodes"] > jump + before["episodes"] > 2**31
    assert scalars(tmp_path, "updates")[-1][0] == saved_steps(checkpoints(tmp_path)[-1]) == jump + 4096


def test_resume_names_a_damaged_checkpoint_and_keeps_it(troupe, tmp_path):
    for steps in [1024, 2048]:
        troupe.train("cartpole_ppo", tmp_path, "--resume", stop__env_steps=steps)
    (checkpoints(tmp_path)[-1] / "weights.safetensors").write_bytes(b"")
    done = troupe(
        "train", troupe.example("cartpole_ppo"), "--out", tmp_path, "--resume", stop__env_steps=3072
    )
    assert "000002: weights.safetensors has 0 bytes" in done.stderr
    assert "000001 at 1,024 env steps" in done.stderr
    assert (tmp_path / "checkpoints/000002.damaged").exists()
    assert [report["env_steps"] for report in troupe.metrics(tmp_path)] == [1024, 3072]
    assert [step for step, _ in scalars(tmp_path, "updates")] == [1024, 3072]


def test_a_checkpoint_that_cannot_be_written_keeps_the_older_ones(troupe, tmp_path):
    troupe.train("cartpole_ppo", tmp_path, stop__env_steps=1024, checkpoint__keep=1)
    done = subprocess.run(
        troupe.command(
            "train", tmp_path / "config.toml", "--out", tmp_path, "--resume", stop__env_steps=2048
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "no checkpoint was saved, and older ones are kept: cannot write" in done.stderr.splitlines()[-1]
    assert [saved_steps(path) for path in (tmp_path / "checkpoints").iterdir()] == [1024]
    assert json.loads((tmp_path / "result.json").read_text())["stopped_by"] == "error"


def test_a_resume_keeps_as_many_checkpoints_as_the_run_did(troupe, tmp_path):
    for steps in range(1, 6):
        kept = {"checkpoint__keep": 100} if steps == 1 else {}
        troupe.train("cartpole_ppo", tmp_path, "--resume", stop__env_steps=2000 * steps, **kept)
    assert len(checkpoints(tmp_path)) == 5


def test_a_resume_is_refused_when_every_checkpoint_is_damaged(troupe, tmp_path):
    troupe.train("cartpole_ppo", tmp_path, stop__env_steps=2000)
    (checkpoints(tmp_path)[0] / "weights.safetensors").write_bytes(b"damaged")
    before = contents(tmp_path)
    done = troupe("train", troupe.example("cartpole_ppo"), "--out", tmp_path, "--resume", status=2)
    assert "every checkpoint" in done.stderr
    assert contents(tmp_path) == before


def test_a_torn_report_costs_no_later_one(troupe, tmp_path):
    troupe.train("cartpole_ppo", tmp_path, stop__env_steps=5000, report__every_env_steps=500)
    file = tmp_path / "metrics.jsonl"
    first, second, *rest = file.read_text().splitlines()
    file.write_text("\n".join([first, second[:20], *rest, ""]))
    troupe.train("cartpole_ppo", tmp_path, "--resume", stop__env_steps=6000)
    assert rest[0] in file.read_text().splitlines()
    troupe("report", tmp_path, "-o", tmp_path / "report.html")


def test_closed_standard_streams_put_no_log_into_the_runs_files(troupe, tmp_path):
    command = troupe.command("train", troupe.example("cartpole_ppo"), "--out", tmp_path, stop__env_steps=2000)
    subprocess.run(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *command], check=False)
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and b"training ppo" in file.read_bytes()
    ]
    assert scalars(tmp_path, "episode_return")


def test_a_run_follows_its_renamed_folder_and_spares_the_next_one_there(troupe, tmp_path):
    run, moved = tmp_path / "run", tmp_path / "moved"
    with start_endless(troupe, run, checkpoint__every_seconds=0.05) as process:
        wait_for(process, lambda: checkpoints(run))
        run.rename(moved)
        troupe.train("cartpole_ppo", run, stop__env_steps=1024)
        second = contents(run)
        process.terminate()
        result = json.loads(process.communicate()[0])
    assert contents(run) == second
    assert json.loads((moved / "result.json").read_text()) == result
    assert saved_steps(checkpoints(moved)[-1]) == result["env_steps"]


def test_a_run_whose_folder_is_deleted_stops_and_saves_beside_it(troupe, tmp_path):
    run = tmp_path / "run"
    with start_endless(troupe, run, report__every_env_steps=500) as process:
        wait_for(process, lambda: (run / "metrics.jsonl").exists() and (run / "metrics.jsonl").stat().st_size)
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        shutil.rmtree(run)
        troupe.train("cartpole_ppo", run, stop__env_steps=1024)
        second = contents(run)
        process.send_signal(signal.SIGCONT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert f"the run's folder was deleted; its last checkpoint is in {run}.rescued" in errors
    assert contents(run) == second
    steps = saved_steps(checkpoints(tmp_path / "run.rescued")[-1])
    resumed = troupe.train("cartpole_dqn", tmp_path / "run.rescued", "--resume", stop__env_steps=steps + 1)
    assert resumed["env_steps"] > steps >= 500


def test_a_resume_reads_only_the_end_of_the_metrics(troupe, tmp_path):
    """It would blank the torn line if it saw that."""
    troupe.train("cartpole_ppo", tmp_path, stop__env_steps=1024)
    file = tmp_path / "metrics.jsonl"
    history = '{"seconds": 0, "env_st\n' + '{"seconds": 0, "env_steps": 0}\n' * 10_000 + file.read_text()
    file.write_text(history + '{"seconds": 1e9}\n' * 5000)
    troupe.train("cartpole_ppo", tmp_path, "--resume", stop__env_steps=2048)
    before, after = file.read_text()[: len(history)], file.read_text()[len(history) :]
    assert (before[:30], len(before)) == (history[:30], len(history))
    assert [json.loads(line)["env_steps"] for line in after.splitlines()] == [2048]


def test_time_spent_suspended_is_not_training_time(troupe, tmp_path):
    began = time.monotonic()
    with start_endless(troupe, tmp_path, checkpoint__every_seconds=0.05) as process:
        wait_for(process, lambda: checkpoints(tmp_path))
        process.send_signal(signal.SIGSTOP)
        time.sleep(4)
        process.send_signal(signal.SIGCONT)
        process.terminate()
        result = json.loads(process.communicate()[0])
    assert result["seconds"] < time.monotonic() - began - 3.5


@pytest.mark.unsanitized
def test_stacked_frames_are_saved_and_resumed_without_a_copy(troupe, tmp_path):
    frames = 30_000
    config = tmp_path / "frames.toml"
    config.write_text(f"""
        env = {{ id = "test:sleep", args.side = 84, frame_stack = 4 }}
        algorithm = {{ name = "dqn", warmup_steps = {frames}, batch_size = 1, updates_per_step = 0.001 }}
        model = {{ conv_channels = [1], conv_kernels = [8], conv_strides = [8], hidden = [4] }}
        replay.capacity = {frames}
        workers.envs = 32""")
    for steps in [frames + 1000, frames + 2000]:
        command = [troupe.bin / "faulty_troupe", "train", config, "--out", tmp_path / "run", "--resume"]
        with subprocess.Popen([*command, f"--set=stop.env_steps={steps}"], stdout=subprocess.PIPE) as process:
            result = json.loads(process.stdout.read())
            peak = 1024 * os.wait4(process.pid, 0)[2].ru_maxrss
        assert result["replay_size"] == frames
        assert peak < 2 * frames * 84 * 84
    last = checkpoints(tmp_path / "run")[-1]
    assert json.loads((last / "manifest.json").read_text())["format"] == 2
    assert (last / "replay-0.safetensors").stat().st_size < 1.1 * frames * 84 * 84


def test_a_derived_limit_on_lag_follows_the_workers_of_a_resume(troupe, tmp_path):
    def limit():
        return tomllib.loads((tmp_path / "config.toml").read_text())["algorithm"]["max_policy_lag"]

    troupe.train("cartpole_appo", tmp_path, workers__count=1, stop__env_steps=2000)
    assert limit() == 50
    resuming = ["train", tmp_path / "config.toml", "--out", tmp_path, "--resume"]
    more = {"workers__count": 16, "workers__envs": 8, "algorithm__fragment_steps": 16}
    result = json.loads(troupe(*resuming, **more, stop__env_steps=100_000).stdout)
    assert limit() == 128
    assert result.get("credit_dropped_stale", 0) < 0.1 * result["credit_accepted"]


def read_until(process, text):
    assert any(text in line for line in process.stderr), f"it never said {text}"


@pytest.mark.unsanitized
def test_a_disk_that_is_full_for_a_while_costs_nothing(troupe, disk, tmp_path):
    run = tmp_path / "run"
    settings = {"report__every_env_steps": 500, "checkpoint__every_env_steps": 5000}
    with start_endless(troupe, run, variables=disk.variables, **settings) as process:
        wait_for(process, lambda: checkpoints(run))
        disk.full.touch()
        read_until(process, "reports wait in memory, and training goes on: cannot write")
        before = checkpoints(run)[-1]
        process.terminate()
        read_until(process, "for room for the last checkpoint")
        disk.full.unlink()
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["stopped_by"]) == (143, "signal")
    assert saved_steps(checkpoints(run)[-1]) == result["env_steps"] > saved_steps(before)
    steps = [report["env_steps"] for report in troupe.metrics(run)]
    assert steps[-1] == result["env_steps"] and steps == sorted(steps)
    assert [step for step, _ in scalars(run, "updates")] == steps
    assert troupe("eval", run / "best", "--episodes=1").stdout


@pytest.mark.parametrize("url", ["s3://bucket/run", "gs://bucket", "s3:/bucket/run"])
def test_a_url_is_not_taken_for_a_folder(troupe, trained, tmp_path, url):
    run = trained("cartpole_ppo")
    for words in [
        ["train", troupe.example("cartpole_ppo"), "--out", url],
        ["export", run, "-o", f"{url}/policy.onnx"],
        ["record", run, "-o", f"{url}/data"],
        ["eval", run, "--video", f"{url}/film.mp4"],
    ]:
        assert "is a URL" in troupe(*words, cwd=tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_tilde_is_the_home_folder(troupe, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    troupe("train", troupe.example("cartpole_ppo"), "--out=~/run", cwd=tmp_path, stop__updates=1)
    assert [path.name for path in tmp_path.iterdir()] == ["home"] and checkpoints(tmp_path / "home/run")
