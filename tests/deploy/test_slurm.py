"""The Slurm script. The last tests start a Slurm of their own, so they need its daemons, and root."""

import json
import os
import shutil
import signal
import subprocess
import time
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "deploy/operations/slurm/troupe.sbatch"
# They leave what they see in files. A node's first lives end with the statuses in NAME.plan, and its last
# goes on until the file `end` gives one.
STAND_INS = {
    "scontrol": 'if [ "$1" = show ]; then echo "$3" | tr , "\\n"; else echo "$*" >>scontrol.calls; fi',
    "scancel": '[ "$*" = "--signal=TERM 7" ] && echo "${SAVED:-143}" >end',
    "squeue": 'echo "${STATE:-RUNNING}"',
    "sleep": "",
    "srun": """
        case "$*" in *--exclude=*) SLURMD_NODENAME=n2 ;; *) SLURMD_NODENAME=n1 ;; esac
        export SLURMD_NODENAME
        while [ "${1#--}" != "$1" ]; do shift; done
        "$@"
        status=$?
        touch "$SLURMD_NODENAME.ended"
        exit $status""",
    "troupe": """
        printf '%s\\n' "$@" >"$SLURMD_NODENAME.arguments"
        echo >>"$SLURMD_NODENAME.lives"
        status=$(sed -n "$(wc -l <"$SLURMD_NODENAME.lives")p" "$SLURMD_NODENAME.plan" 2>/dev/null)
        until [ "$status" ]; do /bin/sleep 0.02; status=$(cat end 2>/dev/null); done
        exit "$status" """,
}


def until(condition, pause=0.01):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


def start(stack, command, **options):
    """It ends with the stack, and so do its children."""
    process = stack.enter_context(subprocess.Popen(command, start_new_session=True, **options))

    @stack.callback
    def end():
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    return process


@pytest.fixture
def submit(troupe, tmp_path):
    """Runs the script among the stand-ins, until its head has started."""
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    shutil.copy(troupe.example("cartpole_impala"), tmp_path / "given.toml")
    with ExitStack() as stack:

        def submit(*words, hosts="n1,n2", **variables):
            env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_NODELIST": hosts}
            env |= {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "1"} | variables
            job = start(stack, ["bash", SCRIPT, "given.toml", "run", *words], cwd=tmp_path, env=env)
            until((tmp_path / "n1.lives").exists)
            return job

        yield submit


def test_shellcheck_accepts_the_script():
    subprocess.run(
        [shutil.which("shellcheck") or pytest.skip("shellcheck is not installed"), SCRIPT], check=True
    )


def test_the_head_has_minutes_for_its_last_checkpoint_and_the_log_outlasts_a_requeue():
    options = {line.removeprefix("#SBATCH ") for line in SCRIPT.read_text().splitlines()}
    assert {"--signal=B:USR1@300", "--requeue", "--open-mode=append"} <= options


@pytest.mark.parametrize("hosts", ["n1", "n1,n2,n3"])
def test_a_job_has_a_config_and_a_private_secret(troupe, tmp_path, submit, hosts):
    job = submit(hosts=hosts)
    config = tomllib.loads(troupe("check", tmp_path / ".troupe-7.toml").stdout)
    assert [node["name"] for node in config["nodes"]] == hosts.split(",")
    assert (tmp_path / "run/nodes/secret-7").stat().st_mode & 0o777 == 0o600
    (tmp_path / "end").write_text("0")
    assert job.wait(60) == 0
    assert not [*tmp_path.glob(".troupe-*"), *tmp_path.glob("run/nodes/*")]


@pytest.mark.parametrize(
    ("statuses", "lives"), [("1 137 0", 3), ("1 2", 2), ("143", 1), ("1 1 1 1 1 1", 4)], ids=str
)
def test_a_worker_starts_again_only_after_a_failure(tmp_path, submit, statuses, lives):
    (tmp_path / "n2.plan").write_text(statuses.replace(" ", "\n") + "\n0\n")
    job = submit(TROUPE_RESTARTS="3")
    until((tmp_path / "n2.ended").exists)
    assert (tmp_path / "n2.lives").read_text().count("\n") == lives
    assert job.poll() is None


@pytest.mark.parametrize(
    ("variables", "status", "requeued"),
    [
        ({}, 143, True),
        ({"SLURM_RESTART_COUNT": "99"}, 143, True),
        ({"SLURM_RESTART_COUNT": "100"}, 143, False),
        ({"TROUPE_REQUEUES": "0"}, 143, False),
        ({"SAVED": "1"}, 1, False),
        ({"SAVED": "0"}, 0, False),
        ({"STATE": "COMPLETING"}, 143, False),
    ],
    ids=str,
)
def test_the_time_limit_requeues_a_job_that_has_saved_and_is_still_wanted(
    tmp_path, submit, variables, status, requeued
):
    job = submit(**variables)
    job.send_signal(signal.SIGUSR1)
    assert job.wait(60) == status
    calls = [path.read_text() for path in tmp_path.glob("scontrol.calls")]
    assert calls == ["requeue 7\n"] * requeued


@pytest.mark.parametrize("status", [0, 1, 2, 143])
def test_nothing_else_requeues_a_job(tmp_path, submit, status):
    (tmp_path / "n1.plan").write_text(f"{status}\n")
    assert submit().wait(60) == status
    assert not (tmp_path / "scontrol.calls").exists()


@pytest.mark.parametrize(("gpus", "device"), [("0", "cpu"), ("2", "cuda")])
def test_the_nodes_get_the_jobs_gpus_and_the_users_text(troupe, tmp_path, submit, gpus, device):
    text = """--set=env.args.name=a b;$(touch gotcha)'"*"""
    submit(text, SLURM_GPUS_ON_NODE=gpus)
    until((tmp_path / "n2.lives").exists)
    for node in ["n1", "n2"]:
        words = (tmp_path / f"{node}.arguments").read_text().splitlines()
        assert f"--name={node}" in words
        resolved = tomllib.loads(troupe("check", *words[1 : words.index(text)], cwd=tmp_path).stdout)
        assert resolved["learners"]["device"] == [device]
        assert resolved["workers"].get("device", "cpu") == device


class Slurm:
    """Three machines, which are addresses of the loopback device in a network namespace."""

    hosts = ("127.0.0.1", "127.0.0.2", "127.0.0.3")

    def __init__(self, stack, folder, troupe):
        self.folder = folder
        self.env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        self.env["TROUPE"] = str(troupe.bin.absolute() / "troupe")
        # Slurm resolves no name on a machine that has only loopback addresses.
        hold = "ip link set lo up && ip address add 192.0.2.1 dev lo && echo && exec sleep infinity"
        holder = start(stack, ["unshare", "--net", "sh", "-c", hold], stdout=subprocess.PIPE)
        holder.stdout.readline() or pytest.skip("no network namespace can be made")
        self.inside = ["nsenter", f"--target={holder.pid}", "--net"]
        self.configure()
        munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge"]
        munged += [f"--{name}-file={folder}/munge.{name}" for name in ["key", "pid", "seed"]]
        start(stack, munged)
        until((folder / "munge").exists)
        for daemon in [["slurmctld"], *(["slurmd", "-N", host] for host in self.hosts)]:
            start(stack, [*self.inside, *daemon, "-D"], env=self.env, cwd=folder)
        stack.callback(until, lambda: not self("squeue", "--noheader"), 0.2)
        stack.callback(self, "scancel", "--me")

    def configure(self):
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(64))
        (self.folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
        settings = f"""
            ClusterName=test SlurmctldHost=localhost(127.0.0.1) SlurmUser=root
            AuthInfo=socket={self.folder}/munge SlurmdParameters=config_overrides
            StateSaveLocation={self.folder}/state SlurmctldPidFile={self.folder}/slurmctld.pid
            SlurmdSpoolDir={self.folder}/%n SlurmdPidFile={self.folder}/%n.pid
            ProctrackType=proctrack/linuxproc SelectType=select/cons_tres GresTypes=gpu MailProg=/bin/true
            SchedulerParameters=sched_interval=1,batch_sched_delay=0""".split()
        for number, host in enumerate(self.hosts):
            settings.append(f"NodeName={host} NodeAddr={host} Port={7001 + number} CPUs=4 Gres=gpu:1")
        settings.append("PartitionName=all Nodes=ALL Default=YES")
        (self.folder / "slurm.conf").write_text("\n".join(settings) + "\n")

    def __call__(self, *words):
        return subprocess.check_output(
            [*self.inside, *words], env=self.env, cwd=self.folder, text=True
        ).strip()

    def submit(self, run, *settings, options=()):
        config = run.with_suffix(".toml")
        config.write_text('env.id = "CartPole-v1"\nalgorithm.name = "impala"\nworkers.count = 1\nseed = 1\n')
        options = ["--parsable", "--nodes=3", "--cpus-per-task=1", f"--output={run}.log", *options]
        return self("sbatch", *options, SCRIPT, config, run, *(f"--set={one}" for one in settings))

    def await_job(self, job, state, restarts):
        wanted = {f"JobState={state}", f"Restarts={restarts}"}
        until(lambda: wanted <= set(self("scontrol", "show", "job", job).split()), 0.2)


@pytest.fixture(scope="module")
def slurm(troupe, tmp_path_factory):
    if os.geteuid() != 0 or not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("Slurm's daemons are not installed, or this is not root")
    with ExitStack() as stack:
        yield Slurm(stack, tmp_path_factory.mktemp("slurm"), troupe)


def has_reports(run):
    return any(path.stat().st_size for path in run.glob("metrics.jsonl"))


def test_slurm_restarts_a_worker_requeues_at_the_limit_and_stops_when_cancelled(troupe, tmp_path, slurm):
    run = tmp_path / "run"
    job = slurm.submit(run)

    def worker():
        pattern = f"^[^ ]*troupe node {tmp_path}/.* --name=127.0.0.3$"
        return subprocess.run(["pgrep", "--full", pattern], capture_output=True, text=True).stdout

    until(lambda: has_reports(run))
    os.kill(int(first := worker()), signal.SIGKILL)
    until(lambda: worker() not in ("", first), 0.2)

    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    slurm.await_job(job, "PENDING", restarts=1)
    saved = json.loads((run / "result.json").read_text())
    assert saved["stopped_by"] == "signal"
    # Slurm would hold it back for two minutes, and fails a job that starts in the second of its requeue.
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=60", "StartTime=now+5")
    slurm.await_job(job, "RUNNING", restarts=1)
    reported = (run / "metrics.jsonl").stat().st_size
    until(lambda: (run / "metrics.jsonl").stat().st_size > reported)

    slurm("scancel", job)
    slurm.await_job(job, "CANCELLED", restarts=1)
    steps = [report["env_steps"] for report in troupe.metrics(run)]
    assert steps == sorted(steps) and saved["env_steps"] in steps and steps[-1] > saved["env_steps"]


@pytest.mark.parametrize(("setting", "state"), [("stop.updates=20", "COMPLETED"), ("stop.upd=20", "FAILED")])
def test_slurm_ends_the_job_with_the_run(tmp_path, slurm, setting, state):
    slurm.await_job(slurm.submit(tmp_path / "run", setting), state, restarts=0)


def test_slurm_does_not_requeue_a_job_that_was_told_to_stop(tmp_path, slurm):
    job = slurm.submit(tmp_path / "run")
    until(lambda: has_reports(tmp_path / "run"))
    slurm("scancel", "--signal=TERM", job)
    slurm.await_job(job, "FAILED", restarts=0)
    assert json.loads((tmp_path / "run/result.json").read_text())["stopped_by"] == "signal"


def test_slurm_gives_every_node_its_gpu(tmp_path, slurm, monkeypatch):
    (tmp_path / "troupe").write_text(f"""#!/bin/sh
        echo "$CUDA_VISIBLE_DEVICES $*" >>{tmp_path}/seen
        until [ "$(wc -l <{tmp_path}/seen)" = 3 ]; do sleep 0.1; done""")
    (tmp_path / "troupe").chmod(0o755)
    monkeypatch.setitem(slurm.env, "TROUPE", str(tmp_path / "troupe"))
    slurm.await_job(slurm.submit(tmp_path / "run", options=["--gpus-per-node=1"]), "COMPLETED", restarts=0)
    for line in (tmp_path / "seen").read_text().splitlines():
        assert line.startswith("0 node ") and "--set=learners.device=cuda" in line
