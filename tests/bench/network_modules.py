"""The benchmark's networks as PyTorch modules. As a program, it times PyTorch's update of one: NAME ROWS."""

import statistics
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from networks import NETWORKS


class Noise(gymnasium.Env[Any, Any]):
    """Random observations for the network of that name, and random rewards."""

    def __init__(self, network: str) -> None:
        shape = NETWORKS[network].shape
        is_image = len(shape) == 3
        self.observation_space = (
            gymnasium.spaces.Box(0, 255, shape, np.uint8) if is_image else gymnasium.spaces.Box(0, 1, shape)
        )
        # One more output is the value.
        self.action_space = gymnasium.spaces.Discrete(NETWORKS[network].outputs - 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.observation_space.seed(seed)
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return (
            self.observation_space.sample(),
            self.np_random.normal(),
            self.np_random.random() < 0.02,
            False,
            {},
        )


class Block(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, *layers: Any) -> None:
        super().__init__()
        self.branch = torch.nn.Sequential(*layers)

    def forward(self, x: Any) -> Any:
        return x + self.branch(x)


class MeanOfEntities(torch.nn.Module):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return x.mean(dim=1)


def nature(_space: object) -> Any:
    """Mnih et al. 2015."""
    layers = torch.nn.Sequential()
    for sizes in [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
        layers.extend([torch.nn.Conv2d(*sizes), torch.nn.ReLU()])
    return layers.extend([torch.nn.Flatten(), torch.nn.Linear(64 * 7 * 7, 512), torch.nn.ReLU()])


def impala(_space: object) -> Any:
    """Espeholt et al. 2018."""
    nn = torch.nn
    layers = nn.Sequential()
    for before, channels in [(3, 16), (16, 32), (32, 32)]:
        layers.extend([nn.Conv2d(before, channels, 3, padding="same"), nn.MaxPool2d(3, stride=2, padding=1)])
        for _ in range(2):
            first, second = (nn.Conv2d(channels, channels, 3, padding="same") for _ in range(2))
            layers.append(Block(nn.ReLU(), first, nn.ReLU(), second))
    return layers.extend([nn.ReLU(), nn.Flatten(), nn.Linear(32 * 8 * 8, 256), nn.ReLU()])


def residual(_space: object) -> Any:
    nn = torch.nn
    layers = nn.Sequential(nn.Linear(48, 256))
    for _ in range(2):
        layers.append(Block(nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)))
    return layers


def attention(_space: object) -> Any:
    layers = torch.nn.Sequential(torch.nn.Linear(8, 64))
    for _ in range(2):
        layers.append(
            torch.nn.TransformerEncoderLayer(
                64, nhead=4, dim_feedforward=128, dropout=0, batch_first=True, norm_first=True
            )
        )
    return layers.append(MeanOfEntities())


def update_seconds(name: str, rows: int) -> float:
    """On one thread, with the channels last and fused Adam."""
    torch.set_num_threads(1)
    batch = torch.rand(rows, *NETWORKS[name].shape)
    model = globals()[name](None)
    model.append(torch.nn.Linear(model(batch[:2]).shape[1], NETWORKS[name].outputs))
    if batch.dim() == 4:
        model, batch = (one.to(memory_format=torch.channels_last) for one in (model, batch))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
    times = []
    for _ in range(9):
        began = time.perf_counter()
        optimiser.zero_grad()
        (model(batch) ** 2).mean().backward()
        optimiser.step()
        times.append(time.perf_counter() - began)
    return statistics.median(times[2:])


if __name__ == "__main__":
    print(update_seconds(sys.argv[1], int(sys.argv[2])))
