"""Times an update of four PyTorch modules, imported with `model.torch`, beside PyTorch's own."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from runs import Run, pin, print_heading, print_row, train, verdict, write_config

HERE = Path(__file__).parent
ROWS = 256


@dataclass
class Network:
    shape: tuple[int, ...]
    outputs: int
    updates: int
    target: float
    """Times PyTorch's speed."""


NETWORKS = {
    "nature": Network((4, 84, 84), 5, 16, 1.7),
    "impala": Network((3, 64, 64), 16, 8, 1.8),
    "residual": Network((48,), 12, 128, 1.3),
    "attention": Network((32, 8), 6, 32, 2),
}


def network_settings(python: Path, name: str, rows: int = ROWS) -> dict[str, object]:
    """PPO, with one linear layer after the module for the policy and the value."""
    return {
        "env.factory": "network_modules:Noise",
        "env.args.network": name,
        "env.python": str(python),
        "env.python_path": [str(HERE.resolve())],
        "env.trial": False,
        "algorithm.name": "ppo",
        "algorithm.fragment_steps": rows // 2,
        "algorithm.minibatch_size": rows,
        "algorithm.epochs": 4,
        "algorithm.learning_rate": 1e-4,
        "workers.count": 1,
        "workers.envs": 4,
        "model.torch": f"network_modules:{name}",
        "model.backend": "fused",
        "model.hidden": [],
        "model.shared": True,
    }


def train_network(programs: Path, python: Path, name: str, out: Path, updates: int, rows: int = ROWS) -> Run:
    """On one core."""
    settings = {**network_settings(python, name, rows), "stop.updates": updates}
    return train(programs, write_config(out.with_suffix(".toml"), settings), [], 1, out)


def peer_seconds(python: Path, name: str) -> float:
    command = [str(python), str(HERE / "network_modules.py"), name, str(ROWS)]
    return float(subprocess.check_output(command, preexec_fn=lambda: pin(1)))


def print_networks(programs: Path, python: Path, names: list[str], repeats: int) -> None:
    print()
    print_heading("Network", "An update", "PyTorch's", "Times as fast", "Target")
    for name in names:
        network = NETWORKS[name]
        own, peer = [], []
        for _ in range(repeats):
            with tempfile.TemporaryDirectory() as scratch:
                run = train_network(programs, python, name, Path(scratch) / "run", network.updates)
            own.append(run.update_seconds)
            peer.append(peer_seconds(python, name))
        ratio = median(peer) / median(own)
        print_row(
            f"`{name}`",
            f"{median(own) * 1e3:.3g} ms",
            f"{median(peer) * 1e3:.3g} ms",
            f"{ratio:.2f}",
            verdict(f"{network.target}", ratio >= network.target),
        )
