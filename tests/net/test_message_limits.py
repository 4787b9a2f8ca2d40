"""A peer that knows the secret is still held to the limits on messages."""

import hmac
import resource
import socket
import struct
from contextlib import ExitStack, suppress

import pytest
from clusters import SECRET, Cluster, free_address
from gymnasium import spaces
from troupe import Client, Refused, client, framing


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def test_a_simulator_is_told_which_limit_it_has_passed(troupe, tmp_path, stack):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, before)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 2048), before[1]))
    address = free_address()
    settings = {"env.id": "external", "env.listen": address, "env.max_episodes": 1e6, "algorithm.name": "dqn"}
    settings |= {"env.observation.kind": "multi_binary", "env.observation.n": 8}
    settings |= {"env.action.kind": "discrete", "env.action.n": 2}
    trainer = stack.enter_context(Cluster(troupe.bin / "troupe", tmp_path, {}, settings))
    trainer.config.write_text(trainer.config.read_text().replace("cluster.http", "# cluster.http"))
    trainer.launch("trainer", ["train"])

    def join():
        return stack.enter_context(
            Client(address, spaces.MultiBinary(8), spaces.Discrete(2), secret=SECRET, connect_seconds=120)
        )

    def answer_to(hello, length=None):
        with client.connect(address, 120) as connection:
            connection.sendall(own := client.OPENING.pack(client.MAGIC, client.VERSION, bytes(32)))
            theirs = framing.receive_exactly(connection, len(own))
            connection.sendall(hmac.digest(SECRET.encode(), b"simulator" + own + theirs, "sha256"))
            framing.receive_exactly(connection, 32)
            connection.sendall(struct.pack("<I", length or len(hello)) + hello)
            return framing.receive(connection).decode()

    first = join()
    assert "over the limit of 4194304" in answer_to(b"", 4 * 2**20 + 1)
    assert "deeper than the limit of 64" in answer_to(b"[" * 65)
    # A parser that looks back over a list after each object would never finish this.
    assert "not a JSON object" in answer_to(b"[" + b"{}," * 1_000_000 + b"0]")
    for _ in range(1023):
        join()
    with pytest.raises(Refused, match="1024 clients already"):
        join()
    first._connection.sendall(struct.pack("<I", 64 * 2**20 + 1))
    assert b"over the limit of 67108864" in framing.receive(first._connection)


def test_a_node_refuses_a_greeting_a_page_request_or_a_secret_past_its_limit(troupe, tmp_path, stack):
    roles = {"head": ["coordinator", "learner"], "sampler": ["worker"]}
    settings = {"env.id": "CartPole-v1", "algorithm.name": "ppo"}
    cluster = stack.enter_context(Cluster(troupe.bin / "troupe", tmp_path, roles, settings))
    cluster.start("head")

    def greet(text, length=None):
        with client.connect(cluster.addresses["head"], 120) as connection:
            connection.sendall(own := b"TROUPE\r\n" + struct.pack(">II", 6, 0) + bytes(32))
            theirs = framing.receive_exactly(connection, len(own))
            connection.sendall(hmac.digest(SECRET.encode(), b"caller" + own + theirs, "sha256"))
            framing.receive_exactly(connection, 32)
            connection.sendall(struct.pack(">I", length or len(text)) + text)
            assert connection.recv(1) == b""

    greet(b"", 16_000_001)
    greet(b"[" * 65)
    for cause in ["longer than 16000000 bytes", "deeper than the limit of 64"]:
        cluster.wait(cause, lambda cause=cause: cause in cluster.log("head"))

    def is_answered(padding):
        with client.connect(cluster.http, 120) as connection, suppress(ConnectionError):
            connection.sendall(b"GET /metrics HTTP/1.1\r\nPadding: " + b"x" * padding + b"\r\n\r\n")
            return connection.recv(4, socket.MSG_WAITALL) == b"HTTP"

    assert is_answered(8000) and not is_answered(8192)

    (tmp_path / "secret").write_text("x" * 4097)
    done = troupe("status", cluster.config, status=2, cluster__secret_file=tmp_path / "secret")
    assert "larger than the limit of 4.1 kB" in done.stderr
