"""Test hosts: network namespaces on one bridge, inside namespaces that end with this process."""

import os
import subprocess
import sys
from collections.abc import Sequence

INSIDE = "TROUPE_TEST_HOSTS"
SUBNET = "192.0.2"


def run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def enter_own_network() -> None:
    """Starts this program again where nothing can reach the real network, or outlive it."""
    if INSIDE in os.environ:
        return run("ip link set lo up")
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    spaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    environment = os.environ | {INSIDE: "1", "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    os.execvpe("unshare", ["unshare", *as_root, *spaces, sys.executable, *sys.argv], environment)


class Hosts:
    def __init__(self, names: Sequence[str]) -> None:
        if INSIDE not in os.environ:
            raise RuntimeError("call enter_own_network first")
        self.numbers = {name: number for number, name in enumerate(names, 1)}
        run("mount -t tmpfs none /run")
        # The links of any earlier hosts, which are in the same group as these will be.
        subprocess.run(["ip", "link", "delete", "group", "1"], check=False, capture_output=True)
        run("ip link add hub group 1 up type bridge")
        run(f"ip address add {SUBNET}.254/24 dev hub")
        for name, number in self.numbers.items():
            run(f"ip netns add {name}")
            run(f"ip link add port{number} group 1 master hub up type veth peer name eth0 netns {name}")
            run(f"ip -n {name} address add {self.address(name)}/24 dev eth0")
            run(f"ip -n {name} link set eth0 up")
            run(f"ip -n {name} link set lo up")

    def address(self, name: str) -> str:
        return f"{SUBNET}.{self.numbers[name]}"

    def prefix(self, name: str) -> list[str]:
        """Goes before a command that is to run on this host."""
        return ["ip", "netns", "exec", name]

    def cut(self, name: str) -> None:
        """Its packets vanish, and neither end is told."""
        run(f"ip link set port{self.numbers[name]} nomaster")

    def throttle(self, name: str, megabits: int) -> None:
        """What is sent to it arrives no faster than this."""
        run(
            f"tc qdisc add dev port{self.numbers[name]} root tbf rate {megabits}mbit burst 16kb latency 100ms"
        )

    def separate(self, one: str, other: str) -> None:
        """These two lose each other, and both still reach the rest."""
        for name in (one, other):
            run(f"bridge link set dev port{self.numbers[name]} isolated on")

    def heal(self) -> None:
        for name, number in self.numbers.items():
            run(f"ip link set port{number} master hub")
            run(f"bridge link set dev port{number} isolated off")
            run(f"ip -n {name} neighbour flush all")
        run("ip neighbour flush all")
