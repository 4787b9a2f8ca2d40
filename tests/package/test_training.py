import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
import venv
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest
import troupe
from troupe.runtime.command import PROGRAM, Listener, call


def test_the_tutorial_runs():
    page = (Path(__file__).parent.parent.parent / "docs/tutorial.md").read_text()
    checks = "assert score > 0.9 and troupe.evaluate(best, Corridor(9))['episode_return'] > 0.9"
    subprocess.run(
        [
            sys.executable,
            "-c",
            "\n".join([*re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:-1], checks]),
        ],
        check=True,
    )
    assert Path("corridor.mp4").stat().st_size > 1000


def test_the_tutorial_of_0_2_runs():
    program = (Path(__file__).parent.parent / "released/0.2/tutorial.py").read_text()
    subprocess.run([sys.executable, "-c", program + "assert score > 0.9"], check=True)


def test_the_readme_trains_and_acts():
    page = (Path(__file__).parent.parent.parent / "README.md").read_text()
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", code + "assert action == 1"], check=True)


def test_the_package_carries_what_it_links():
    runtimes = r"linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so"
    for binary in [PROGRAM, *PROGRAM.parent.parent.glob("_native*.so")]:
        lines = subprocess.check_output(["ldd", binary], text=True).splitlines()
        assert [
            line for line in lines if not re.search(runtimes, line) and str(PROGRAM.parent.parent) not in line
        ] == []


def test_a_callback_sees_each_report_and_can_stop_the_run():
    seen = []
    run = troupe.train(
        "CartPole-v1", steps=10**9, out="run", callback=lambda report: seen.append(report) or len(seen) < 3
    )
    assert seen == run.metrics[:3]
    assert run.result["stopped_by"] == "callback"
    stopped_at = run.result["env_steps"]

    seen.clear()
    run = troupe.train("CartPole-v1", steps=stopped_at + 30_000, out="run", resume=True, callback=seen.append)
    assert seen == [report for report in run.metrics if report["env_steps"] > stopped_at] != []
    assert run.result["mean_env_steps_per_second"] == run.result["env_steps"] / run.result["seconds"]


def test_ctrl_c_saves_a_checkpoint_and_is_raised():
    def press(report):
        if not pressed:
            pressed.append(report)
            signal.raise_signal(signal.SIGINT)

    pressed = []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    with pytest.raises(KeyboardInterrupt):
        troupe.train("CartPole-v1", steps=10**9, out="run", callback=press)
    run = troupe.Run("run")
    assert run.result["stopped_by"] == "signal"
    assert troupe.load(run.folder).predict([0, 0, 0, 0])[0] in (0, 1)


def test_no_process_outlives_a_caller_that_is_killed():
    training = "troupe.train('gymnasium:CartPole-v1', out='run', callback=lambda report: os._exit(0))"
    code = f"import os, troupe; {training}"
    subprocess.run([sys.executable, "-c", code], check=True)

    def is_ours(process):
        try:
            return process.name != str(os.getpid()) and (process / "cwd").readlink() == Path.cwd()
        except OSError:
            return False

    deadline = time.monotonic() + 120
    while any(map(is_ours, Path("/proc").glob("[0-9]*"))):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert troupe.Run(Path("run")).result["stopped_by"] == "signal"


def test_the_environments_own_traceback_is_raised():
    class Faulty(gym.Wrapper):
        def step(self, action):
            return {}["wheel"]

    with pytest.raises(troupe.TrainingError, match=r"(?s)in step.*KeyError: 'wheel'"):
        troupe.train(lambda: Faulty(gym.make("CartPole-v1")), steps=1000)


def test_wrong_arguments_are_named_and_leave_nothing():
    with pytest.raises(ValueError, match=r'nearest here is "learning_rate"'):
        troupe.train(lambda: gym.make("CartPole-v1"), out="run", settings={"algorithm.lr": 0.1})
    with pytest.raises(TypeError, match="a callable that makes the environment"):
        troupe.train(gym.make("CartPole-v1"), out="run")
    assert not Path("run").exists()


def test_a_run_is_never_replaced():
    run = troupe.train(lambda: gym.make("CartPole-v1"), steps=100, out="run")
    code = (run.folder / "environment.pickle").read_bytes()
    with pytest.raises(ValueError, match="already holds a run"):
        troupe.train(lambda: gym.make("Acrobot-v1"), steps=100, out="run")
    with pytest.raises(ValueError, match="cannot resume"):
        troupe.train(lambda: gym.make("Acrobot-v1"), steps=100, out="run", resume=True)
    assert (run.folder / "environment.pickle").read_bytes() == code


def test_an_id_that_the_caller_registered_is_carried_over():
    gym.register("Short-v0", lambda: gym.make("CartPole-v1").unwrapped, max_episode_steps=3)
    assert troupe.train("Short-v0", steps=100).result["episode_length"] == 3


def test_saved_code_runs_only_when_it_is_trusted(command):
    def make():
        Path("ran").touch()
        return gym.make("CartPole-v1")

    shutil.copytree(troupe.train(make, steps=2000, out="first").folder, "moved")
    command("eval", "first", "--episodes=1")
    Path("ran").unlink()
    troupe.load("moved").predict([0, 0, 0, 0])
    command("export", "moved", "-o", "policy.onnx")
    command("act", "moved", input='{"obs": [0, 0, 0, 0]}')
    assert "if you trust whoever made it, add --trust" in command("eval", "moved", status=2).stderr
    with pytest.raises(ValueError, match="trust=True"):
        troupe.train(out="moved", resume=True)
    Path("first/environment.pickle").write_bytes(cloudpickle.dumps(lambda: make()))
    command("eval", "first", status=2)
    assert not Path("ran").exists()
    for run in ["moved", "moved/best", max(Path("moved").glob("checkpoints/*"))]:
        assert json.loads(command("eval", run, "--trust", "--episodes=2").stdout)["episodes"] == 2


def test_what_a_notebook_registers_and_prints_is_there(capsys):
    class Talking(gym.Wrapper):
        def __init__(self):
            super().__init__(gym.make("Little-v0"))
            print("hello from the lake\n", end="")  # One write, since several processes share the log.

    gym.register("Little-v0", entry_point="gymnasium.envs.toy_text:FrozenLakeEnv", kwargs={"desc": ["SG"]})
    try:
        for env in ["Little-v0", Talking]:
            assert troupe.train(env, "ppo", steps=100, progress=False).result["episode_return"] == 1
    finally:
        del gym.registry["Little-v0"]
    assert set(capsys.readouterr().err.splitlines()) == {"hello from the lake"}


def test_a_line_that_is_logged_in_pieces_is_shown_whole(monkeypatch):
    program = Path("program").resolve()
    program.write_text(
        "#!/bin/sh\nprintf 'first\\nsec' >&2\n"
        "until [ -e seen ]; do sleep 0.01; done\nprintf 'ond\\nlast' >&2\n"
    )
    program.chmod(0o755)
    monkeypatch.setattr("troupe.runtime.command.PROGRAM", program)
    lines, listener = [], Listener()
    listener.show = lambda line: (lines.append(line), Path("seen").touch())
    call(listener=listener)
    assert lines == ["first", "second", "last"]


def test_saved_code_outlasts_a_failed_callback_and_a_failed_resume():
    def refuse(*_):
        raise ValueError("mine")

    with pytest.raises(ValueError, match="mine"):
        troupe.train(lambda: gym.make("CartPole-v1"), steps=10**9, out="run", callback=refuse)
    saved = Path("run/environment.pickle").read_bytes()
    with pytest.raises(troupe.TrainingError, match="mine"):
        troupe.train(refuse, out="run", resume=True)
    assert Path("run/environment.pickle").read_bytes() == saved


def test_a_sweep_does_not_take_another_callables_runs_for_its_own():
    options = {"steps": 100, "vary": {"algorithm.gamma": [0.9]}, "seeds": 1, "out": "sweep"}
    first = troupe.sweep(lambda: gym.make("CartPole-v1"), **options)
    with pytest.raises(ValueError, match="may differ"):
        troupe.sweep(lambda: gym.make("Acrobot-v1"), **options)
    assert troupe.sweep(lambda: gym.make("CartPole-v1"), **options, resume=True) == first


def test_a_run_that_somebody_else_stops_is_not_returned_as_finished():
    def warn(report):
        for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            os.kill(int(child), signal.SIGUSR1)

    with pytest.raises(troupe.TrainingError, match="stopped by SIGUSR1"):
        troupe.train("CartPole-v1", steps=10**9, out="run", callback=warn)
    troupe.load("run")


def test_a_resume_needs_only_the_folder_and_the_steps():
    settings = {"algorithm.gamma": 0.5, "env.args": {"length": 7}, "evaluation.episodes": 1}
    troupe.train(
        lambda length: gym.make("CartPole-v1", max_episode_steps=length),
        "dqn",
        steps=500,
        out="run",
        settings=settings,
    )
    result = troupe.train(out="run", resume=True, steps=1000).result
    assert result["env_steps"] >= 1000 and result["evaluation_return"] == 7
    troupe.train(out="run", resume=True, steps=1500, settings={"evaluation": None})
    config = tomllib.loads(Path("run/config.toml").read_text())
    assert (config["algorithm"]["name"], config["algorithm"]["gamma"], "evaluation" in config) == (
        "dqn",
        0.5,
        False,
    )


def test_another_callable_is_another_task():
    def maker(length):
        return lambda: gym.make("CartPole-v1", max_episode_steps=length)

    options = {"out": "run", "resume": True, "settings": {"evaluation.episodes": 1, "env.time_limit": 100}}
    assert troupe.train(maker(6), steps=100, **options).result["best_return"] == 6
    troupe.train(maker(6), steps=2000, **options)
    assert not Path("run/best-1").exists()
    assert troupe.train(maker(3), steps=4000, **options).result["best_return"] == 3
    assert Path("run/best-1").exists()


def test_the_users_own_files_in_the_folder_are_left_alone(command):
    own = [Path("out", name) for name in ["encoder.pickle", "environment.pickle"]]
    Path("out").mkdir()
    for file in own:
        file.write_text("mine")
    troupe.train(lambda: gym.make("CartPole-v1"), steps=100, out="out")
    troupe.train(lambda: gym.make("CartPole-v1"), steps=2000, out="out", resume=True)
    command("eval", "out", "--episodes=1")
    assert [file.read_text() for file in own] == ["mine", "mine"]


def test_a_url_is_refused():
    for out in ["s3://bucket/run", Path("s3://bucket/run")]:
        with pytest.raises(ValueError, match="is a URL"):
            troupe.train("CartPole-v1", steps=100, out=out)
    assert list(Path().iterdir()) == []


def test_another_interpreter_has_its_own_packages_and_the_callers_modules(monkeypatch):
    venv.create("other", symlinks=True)
    (packages,) = Path("other").glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(str(Path(gym.__file__).parent.parent))
    (packages / "cloudpickle.py").write_text("IS_THE_OTHERS = True")
    Path("my code").mkdir()
    Path("my code/mine.py").write_text(
        "import cloudpickle, gymnasium\nassert cloudpickle.IS_THE_OTHERS\n"
        "def make(): return gymnasium.make('CartPole-v1')"
    )
    monkeypatch.syspath_prepend("my code")
    assert troupe.train(
        steps=100, settings={"env.factory": "mine:make", "env.python": "other/bin/python"}
    ).result["updates"]
