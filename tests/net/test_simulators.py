"""Simulators that own their loops."""

import json
import os
import resource
import socket
import ssl
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from certificates import make_certificates
from clusters import SECRET, free_address
from gymnasium import spaces
from troupe import Client, End, Refused, Start, Step

LINE = spaces.Box(-np.inf, np.inf, (1,))
TWO = spaces.Discrete(2)
SPACES = {
    "env__observation": '{kind = "box", low = -inf, high = [inf]}',
    "env__action": '{kind = "discrete", n = 2}',
}


class Trainer:
    def __init__(self, troupe, folder, stack):
        self.troupe, self.run, self.stack = troupe, folder / "run", stack
        self.address = free_address()

    def spawn(self, command):
        process = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.stack.callback(process.kill)
        return process

    def start(self, config, **settings):
        self.process = self.spawn(
            self.troupe.command("train", config, "--out", self.run, env__listen=self.address, **settings)
        )

    def client(self, observation=LINE, action=TWO, **options):
        return self.stack.enter_context(
            Client(self.address, observation, action, connect_seconds=120, **options)
        )

    def result(self):
        assert self.process.wait(300) == 0
        return json.loads(self.process.stdout.read())

    def steps(self):
        file = self.run / "metrics.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return json.loads(lines[-1])["env_steps"] if lines else 0


@pytest.fixture
def trainer(troupe, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPE_SECRET", SECRET)
    monkeypatch.setenv("PYTHONPATH", str(troupe.root / "deploy/python"))
    with ExitStack() as stack:
        yield Trainer(troupe, tmp_path, stack)


def test_a_client_sends_a_nested_image_and_gets_a_mixed_action(trainer, make_config):
    observation = """{kind = "dict", parts = [
        {name = "eye", kind = "box", shape = [8, 9, 3], low = 0, high = 255, whole = true}]}"""
    action = """{kind = "tuple", parts = [
        {kind = "discrete", n = 2, start = 5}, {kind = "box", low = [2], high = [3]}]}"""
    trainer.start(make_config("a2c", env__id='"external"', env__observation=observation, env__action=action))
    mixed = spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(2, 3, (1,))])
    with pytest.raises(Refused, match=r"Box\(3, 8, 9\)\) in the client and .*Box\(8, 9, 3\)"):
        trainer.client(spaces.Dict(eye=spaces.Box(0, 255, (3, 8, 9), np.uint8)), mixed)
    seen = spaces.Dict(eye=spaces.Box(0, 255, (8, 9, 3), np.uint8))
    client = trainer.client(seen, mixed)
    assert client.exchange([Start(1, seen.sample())])[1] in mixed
    with pytest.raises(Refused, match='image "eye" has a pixel'):
        client.exchange([Step(1, {"eye": np.full((8, 9, 3), 0.5)}, 0)])
    assert 'images = ["eye"]' in (trainer.run / "config.toml").read_text()


def test_the_example_learns_while_its_clients_are_killed(troupe, trainer):
    trainer.start(troupe.example("external_cartpole"), report__every_env_steps=2000, stop__env_steps=3e6)
    commands = [
        [sys.executable, troupe.root / "examples/simulator/cartpole.py", trainer.address],
        [troupe.bin / "cartpole_simulator", trainer.address],
    ]
    deadline = time.monotonic() + 300
    for life in range(6):
        before, client = trainer.steps(), trainer.spawn(commands[life % 2])
        while trainer.steps() < before + 2000 and trainer.process.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        client.kill()
        client.wait()
    for command in commands:
        trainer.spawn(command)
    result = trainer.result()
    assert (result["stopped_by"], result["worker_restarts"]) == ("episode_return", 0)
    assert result["episodes_abandoned"] >= 8
    assert result["inference_batch"] > 6


@pytest.mark.parametrize(("envs", "steps"), [(1, 1), (1, 2), (10, 1), (1, 10)])
def test_episodes_are_recorded_as_told_and_a_vanished_client_truncates(
    trainer, make_config, replayed, envs, steps
):
    trainer.start(
        make_config(
            env__id='"external"',
            **SPACES,
            env__max_episodes=3,
            workers__envs=envs,
            algorithm__fragment_steps=steps,
            stop__episode_return=1000,
            stop__window=1,
        )
    )
    first = trainer.client()
    assert set(first.exchange([Start(7, [10]), Start(2**63, [20]), Start(0, [30])])) == {7, 2**63, 0}
    assert set(first.exchange([Step(7, [11], 1), End(2**63, [21], 2, True), Step(0, [31], 3)])) == {7, 0}
    assert set(first.exchange([End(7, [12], 4, False), Step(0, [32], 5), Start(8, [40])])) == {0, 8}
    first.close()

    # All three lanes are free only once the first client is known to be gone.
    while True:
        with suppress(Refused):
            second = trainer.client()
            second.exchange([Start(episode, [50]) for episode in range(3)])
            break
    with suppress(ConnectionError):
        while True:
            second.exchange([End(0, [51], 1000, True), Start(3, [50])])
            second.exchange([End(3, [51], 1000, True), Start(0, [50])])
    assert trainer.result()["episodes_abandoned"] == 2
    *whole, last = sorted(step for step in replayed(trainer.run) if step[0] < 50)
    assert whole == [(10, 1, 11, ""), (11, 4, 12, "truncated"), (20, 2, 21, "terminated"), (30, 3, 31, "")]
    # A short fragment may have cut the episode there first, which bootstraps as a truncation does.
    assert last in [(31, 5, 32, "truncated"), *([(31, 5, 32, "")] if steps < 10 else [])]


def test_masks_bounds_and_starts_hold(trainer, make_config):
    trainer.start(
        make_config(
            "ppo",
            env__id='"external"',
            env__masked="true",
            algorithm__fragment_steps=2,
            model__lstm=4,
            env__observation='{kind = "dict", parts = [{name = "x", kind = "discrete", n = 2, start = 3}]}',
            env__action='{kind = "discrete", n = 3, start = -1}',
        )
    )
    client = trainer.client(
        spaces.Dict(x=spaces.Discrete(2, start=3)), spaces.Discrete(3, start=-1), masked=True
    )
    actions = set(client.exchange([Start(n, {"x": 4}, [1, 0, 1]) for n in range(50)]).values())
    for _ in range(5):
        actions |= set(client.exchange([Step(n, {"x": 3}, 0, [1, 0, 1]) for n in range(50)]).values())
    assert actions == {-1, 1}
    assert client.exchange([End(0, {"x": 3}, 0, True, [0, 0, 0])]) == {}
    with pytest.raises(Refused, match="episode 1: the mask allows no action"):
        client.exchange([Step(1, {"x": 3}, 0, [0, 0, 0])])


def test_what_is_wrong_is_named_and_disturbs_nobody_else(troupe, trainer, make_config):
    trainer.start(make_config(env__id='"external"', **SPACES, env__max_episodes=4))
    good = trainer.client()
    good.exchange([Start(1, [0])])
    for words, arguments in [
        ("different secret", {"secret": "x" * 20}),
        (
            r"observation space is Box\(2\) in the client and Box\(1\) in the trainer",
            {"observation": spaces.Box(0, 1, (2,))},
        ),
        ('"high":1.0', {"observation": spaces.Box(0, 1, (1,))}),
        (r"action space is Discrete\(3\)", {"action": spaces.Discrete(3)}),
        ("masked in the client only", {"masked": True}),
    ]:
        with pytest.raises(Refused, match=words):
            trainer.client(**arguments)
    for words, events in [
        ("episode 1 is not open", [Step(1, [0], 0)]),
        ("episode 5 is open already", [Start(5, [0])]),
        ("in one request twice", [Step(5, [0], 0), Step(5, [0], 0)]),
        ("episode 5: the reward is not finite", [Step(5, [0], np.inf)]),
        ("episode 5: the observation has nan", [Step(5, [np.nan], 0)]),
        ("env.max_episodes", [Start(n, [0]) for n in range(3)]),
        ("over the limit of 160", [Start(n, [0]) for n in range(100_000)]),
    ]:
        client = trainer.client()
        client.exchange([Start(5, [0])])
        with pytest.raises(Refused, match=words):
            client.exchange(events)

    host, port = trainer.address.split(":")
    silent = [trainer.stack.enter_context(socket.create_connection((host, int(port)))) for _ in range(100)]
    silent[0].sendall(b"GET / HTTP/1.1\r\n\r\n")
    silent[1].sendall(b"TROUPSIM" + struct.pack("<I", 9) + bytes(32))
    assert silent[1].recv(100, socket.MSG_WAITALL)[:12] == b"TROUPSIM\1\0\0\0"
    done = subprocess.run(
        [troupe.bin / "cartpole_simulator", trainer.address], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (
        1,
        "the observation space is Box(4) in the client and Box(1) in the trainer\n",
    )
    assert set(good.exchange([Step(1, [0], 0)])) == {1}


def test_a_client_is_slowed_to_the_learners_pace(trainer, make_config):
    trainer.start(
        make_config(
            env__id='"external"',
            **SPACES,
            workers__sample_async="true",
            algorithm__warmup_steps=0,
            algorithm__updates_per_step=100,
            workers__envs=1,
            algorithm__fragment_steps=5,
            stop__updates=5000,
        )
    )
    client, steps = trainer.client(), 0
    client.exchange([Start(0, [0])])
    with suppress(ConnectionError):
        while True:
            client.exchange([Step(0, [0], 0)])
            steps += 1
    assert trainer.result()["updates"] == 5000
    assert 50 <= steps <= 50 + 6 * 5


def test_configs_that_cannot_work_are_refused(troupe, make_config, monkeypatch):
    def refusal(**settings):
        return troupe(
            "check", make_config(**{"env__id": '"external"', **SPACES, **settings}), status=2
        ).stderr

    monkeypatch.delitem(os.environ, "TROUPE_SECRET", raising=False)
    assert "set TROUPE_SECRET or env.secret_file" in refusal()
    assert "no [evaluation]" in refusal(evaluation__episodes=1)
    assert "set workers.count = 1" in refusal(workers__count=2)
    assert "only with an environment that Troupe steps" in refusal(env__frame_stack=2)
    assert "must be HOST:PORT" in refusal(env__listen='"7010"')
    assert '"env.action" is missing' in refusal(env__action="{}")
    assert 'a box has no "sise"' in refusal(env__observation='{kind = "box", sise = 1}')
    assert '"n" must hold whole numbers' in refusal(env__action='{kind = "discrete", n = 1e12}')
    assert '"high" has 1 numbers, and needs 2' in refusal(
        env__observation='{kind = "box", low = [0, 0], high = [1]}'
    )


def test_each_kind_has_its_own_policy_and_table(trainer, make_config, replayed):
    kind = '{{observation = {{kind = "box", size = 1}}, action = {{kind = "discrete", n = {}}}}}'.format
    kinds = {"env__kinds__ant": kind(2), "env__kinds__bee": kind(2), "env__kinds__cow": kind(3)}
    sizes = {"workers__envs": 3, "algorithm__fragment_steps": 1, "stop__env_steps": 3}
    trainer.start(make_config(env__id='"external"', **kinds, **sizes))
    for reason, options in {
        '2 of the kinds "ant", "bee", "cow" have': {},
        'there is no kind "dog"': {"kind": "dog"},
        r"Discrete\(2\) in the client and Discrete\(3\)": {"kind": "cow"},
    }.items():
        with pytest.raises(Refused, match=reason):
            trainer.client(**options)
    clients = [
        trainer.client(kind="ant"),
        trainer.client(kind="bee"),
        trainer.client(action=spaces.Discrete(3)),
    ]
    for i, client in enumerate(clients):
        client.exchange([Start(1, [i])])
    for i, client in enumerate(clients):
        client.exchange([End(1, [9], 10 + i, terminated=True)])
    assert trainer.result()["bee/episode_return"] == 11
    tables = [replayed(trainer.run, name) for name in ["ant", "bee", "cow"]]
    assert tables == [[(i, 10 + i, 9, "terminated")] for i in range(3)]


def test_tls_serves_both_clients_and_says_why_it_refuses_others(troupe, trainer, tmp_path):
    good, foreign = make_certificates(tmp_path / "good"), make_certificates(tmp_path / "foreign")
    trainer.start(troupe.example("external_cartpole"), env__tls=good, stop__env_steps=5000)
    cart = spaces.Box(-np.inf, np.inf, (4,))
    with pytest.raises(Refused, match="must connect through TLS"):
        trainer.client(cart)
    with pytest.raises(Refused, match="certificate is not valid"):
        trainer.client(cart, tls=ssl.create_default_context(cafile=foreign / "ca.crt"))
    client = trainer.client(cart, tls=ssl.create_default_context(cafile=good / "ca.crt"))
    assert client.exchange([Start(1, [0, 0, 0, 0])])[1] in TWO
    simulator = [troupe.bin / "cartpole_simulator", trainer.address]
    for words in [
        [*simulator, foreign / "ca.crt"],
        [simulator[0], trainer.address.replace("127.0.0.1", "localhost"), good / "ca.crt"],
    ]:
        assert "certificate is not valid" in subprocess.run(words, capture_output=True, text=True).stderr
    trainer.spawn([*simulator, good / "ca.crt"])
    assert trainer.result()["env_steps"] >= 5000
    with pytest.raises(ConnectionError):
        client.exchange([Step(1, [0, 0, 0, 0], 1)])


def test_clients_leave_the_descriptors_that_a_checkpoint_needs(trainer, make_config):
    trainer.start(make_config(env__id='"external"', **SPACES))
    trainer.client().exchange([Start(0, [0])])
    resource.prlimit(trainer.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    with pytest.raises(Refused, match="no descriptor to spare for another client"):
        for _ in range(200):
            trainer.stack.enter_context(Client(trainer.address, LINE, TWO, connect_seconds=5))
    host, port = trainer.address.split(":")
    for _ in range(100):
        trainer.stack.enter_context(socket.create_connection((host, int(port))))
    trainer.process.terminate()
    assert json.loads(trainer.process.stdout.read())["stopped_by"] == "signal"
    assert list(trainer.run.glob("checkpoints/*/manifest.json"))
