"""Who is let in, and what strangers cost."""

import os
import random
import socket
import socketserver
import struct
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from certificates import make_certificates
from clusters import SECRET, free_address


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def opening(version=6):
    return b"TROUPE\r\n" + struct.pack(">II", version, 0) + bytes(32)


def refusal(cluster, *words, **variables):
    cluster.start("sampler", *words, **variables)
    assert cluster.exit_status("sampler") == 2
    return cluster.log("sampler").splitlines()[-1]


def test_a_node_that_differs_is_refused_with_the_difference(make_cluster):
    cluster = make_cluster(slow=True)
    cluster.start("head")
    assert "it has a different secret" in refusal(cluster, TROUPE_SECRET="some other secret, as long")
    assert "shorter than 16 bytes" in refusal(cluster, TROUPE_SECRET="short")
    assert "set TROUPE_SECRET or cluster.secret_file" in refusal(cluster, TROUPE_SECRET="")
    assert "algorithm.gamma is 0.99 on head and 0.5 on sampler" in refusal(
        cluster, "--set=algorithm.gamma=0.5"
    )
    assert refusal(cluster, "--set=algorithm.name=ppo").endswith('is "impala" on head and "ppo" on sampler')
    assert "refused the node sampler: the configs differ" in cluster.log("head")

    # Settings that only the coordinator reads may differ, and a secret's file is as editors save it.
    file = cluster.folder / "my secret.txt"
    file.write_bytes(b"\xef\xbb\xbf" + SECRET.encode() + b"\r\n")
    cluster.start("sampler", "--set=checkpoint.keep=9", f"--set=cluster.secret_file={file}", TROUPE_SECRET="")
    cluster.wait_for_steps()


def test_another_protocol_version_is_named_on_both_sides(make_cluster):
    cluster = make_cluster()
    host, port = cluster.addresses["head"].split(":")
    with socket.create_server((host, int(port))) as server:

        def answer():
            with server.accept()[0] as caller:
                caller.recv(48, socket.MSG_WAITALL)
                caller.sendall(opening(7))

        thread = threading.Thread(target=answer)
        thread.start()
        assert "it speaks protocol version 7 and this node speaks 6" in refusal(cluster)
        thread.join()
    cluster.start("head")
    cluster.wait("it listens", lambda: cluster.get("/healthz")[0])
    with connect(cluster.addresses["head"]) as caller:
        caller.sendall(opening(7))
        cluster.wait("it is logged", lambda: "it speaks protocol version 7" in cluster.log("head"))


def test_a_second_node_of_one_name_waits_its_turn(make_cluster):
    cluster = make_cluster(slow=True, cluster__gather_seconds=0)
    cluster.start("head")
    cluster.start("twin")
    cluster.wait_for_steps()
    cluster.launch("second", ["node", "--name", "twin"])
    cluster.wait("it is told", lambda: 'another node is called "twin"' in cluster.log("second"))
    cluster.processes["twin"].kill()
    cluster.wait("it has joined", lambda: cluster.log("head").count("twin has joined") == 2)
    cluster.wait_for_steps()


def test_strangers_cost_nothing_and_keep_nobody_out(troupe, make_cluster):
    cluster = make_cluster(slow=True)
    cluster.start("head")
    cluster.start("sampler")
    cluster.wait_for_steps(1000)
    pid = cluster.pid("head")

    def descriptors():
        return len(os.listdir(f"/proc/{pid}/fd"))

    def resident():
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    before = descriptors(), resident()
    rng = random.Random(1)
    noise = [rng.randbytes(rng.choice([1, 32, 100, 100_000])) for _ in range(300)]
    noise += [
        opening() + bytes(32) + b"\xff" * 100,
        b"GET / HTTP/1.1\r\nHost: x\r\n\r\n",
        b"GET /" + b"x" * 100_000,
    ]
    with ExitStack() as silent:
        for address in [cluster.addresses["head"], cluster.addresses["sampler"], cluster.http]:
            for bytes_sent in noise:
                with connect(address) as stranger, suppress(ConnectionError):
                    stranger.sendall(bytes_sent)
        waiting = [silent.enter_context(connect(cluster.addresses["head"])) for _ in range(300)]
        waiting += [silent.enter_context(connect(cluster.http)) for _ in range(100)]
        cluster.start("visitor")
        cluster.wait_until_up("visitor")
        cluster.processes["visitor"].terminate()
        assert all(stranger.recv(1) == b"" for stranger in waiting)
        cluster.wait("their descriptors are closed", lambda: descriptors() <= before[0])
    assert troupe.sanitized or resident() < before[1] + 10e6
    cluster.wait_for_steps(1000)
    assert cluster.lines("restarts.jsonl") == []
    assert cluster.log("head").count("refused a connection") <= 12


def listening(pid):
    inodes = {os.readlink(f"/proc/{pid}/fd/{number}") for number in os.listdir(f"/proc/{pid}/fd")}
    rows = [
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()[1:]
    ]
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in inodes}


def test_the_secret_stays_private_and_only_the_stated_ports_are_open(make_cluster):
    cluster = make_cluster(slow=True)
    cluster.supervise()
    cluster.wait_for_steps()
    file = cluster.run / "nodes/secret"
    secret = file.read_bytes().strip()
    assert (len(secret), file.stat().st_mode & 0o777) == (64, 0o600)
    for name, addresses in [("head", [cluster.http]), ("sampler", [])]:
        ports = [int(address.split(":")[1]) for address in [cluster.addresses[name], *addresses]]
        expected = {f"0100007F:{port:04X}" for port in ports}

        def as_stated(name=name, expected=expected):
            with suppress(FileNotFoundError):
                return listening(cluster.pid(name)) == expected

        cluster.wait("only those ports are open", as_stated, 20)
        assert secret not in Path(f"/proc/{cluster.pid(name)}/cmdline").read_bytes()
    cluster.processes["cluster"].terminate()
    cluster.exit_status("cluster")
    assert not [path for path in cluster.folder.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_tls_checks_both_sides(troupe, make_cluster, tmp_path):
    good, foreign = make_certificates(tmp_path / "good"), make_certificates(tmp_path / "foreign")
    cluster = make_cluster(
        algorithm="ppo", model__hidden=[1024, 1024], algorithm__fragment_steps=2, stop__updates=12
    )
    cluster.start("head", f"--set=cluster.tls={good}")
    assert "cluster.tls is set there and not here" in refusal(cluster)
    assert "its certificate is not valid" in refusal(cluster, f"--set=cluster.tls={foreign}")
    (foreign / "ca.crt").write_bytes((good / "ca.crt").read_bytes())
    assert "it does not accept this node's certificate" in refusal(cluster, f"--set=cluster.tls={foreign}")
    (foreign / "tls.key").write_bytes((good / "tls.key").read_bytes())
    assert "tls.key" in refusal(cluster, f"--set=cluster.tls={foreign}")
    assert "ca.crt: No such file" in refusal(cluster, f"--set=cluster.tls={tmp_path}")
    assert "different secret" in refusal(cluster, f"--set=cluster.tls={good}", TROUPE_SECRET="x" * 20)

    cluster.start("sampler", f"--set=cluster.tls={good}")
    assert (cluster.exit_status("head"), cluster.exit_status("sampler")) == (0, 0)
    alone = troupe("train", cluster.config, "--out", tmp_path / "alone", callbacks="[]").stdout
    assert cluster.result()["weights_hash"] in alone


def test_tls_checks_the_host_that_was_dialled(make_cluster, tmp_path):
    elsewhere = make_certificates(tmp_path / "elsewhere", "DNS:some.other.test")
    cluster = make_cluster(cluster__tls=str(elsewhere))
    cluster.start("head")
    assert "its certificate is not valid: IP address mismatch" in refusal(cluster)


@pytest.mark.parametrize("command", ["cluster", "status", "node"])
def test_a_config_without_nodes_is_refused(troupe, tmp_path, command):
    words = ["--name", "head"] if command == "node" else []
    done = troupe(command, troupe.example("cartpole_ppo"), *words, status=2, cwd=tmp_path)
    assert "there are no [[nodes]]" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_node_listens_where_bind_says(make_cluster):
    cluster = make_cluster()
    bind = free_address()
    cluster.config.write_text(cluster.config.read_text() + f'bind = "{bind}"\n')
    cluster.start("sampler")
    cluster.wait("it has started", lambda: "waiting for head" in cluster.log("sampler"))
    connect(bind).close()
    with pytest.raises(ConnectionRefusedError):
        connect(cluster.addresses["sampler"])


@pytest.mark.parametrize(("encrypt", "is_readable"), [("true", False), ("false", True)])
def test_a_link_between_two_addresses_cannot_be_read_on_its_way(make_cluster, encrypt, is_readable):
    cluster, seen = make_cluster(stop__env_steps=1000), bytearray()

    def pass_on(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                seen.extend(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), connect(cluster.addresses["head"]) as head:
                back = threading.Thread(target=pass_on, args=(head, self.request))
                back.start()
                pass_on(self.request, head)
                back.join()

    with socketserver.ThreadingTCPServer(("127.0.0.2", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever).start()
        try:
            direct = f'address = "{cluster.addresses["head"]}"'
            around = f'address = "127.0.0.2:{relay.server_address[1]}"\nbind = "{cluster.addresses["head"]}"'
            cluster.config.write_text(cluster.config.read_text().replace(direct, around))
            for name in ["head", "sampler"]:
                cluster.start(name, f"--set=cluster.encrypt={encrypt}")
            assert cluster.exit_status("head") == 0
        finally:
            relay.shutdown()
    assert len(seen) > 10_000 and (b"algorithm.gamma" in seen) == is_readable
