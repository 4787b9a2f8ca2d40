"""Encoders for `model.torch`. As a program, it prints what becomes of each that is to be refused."""

import json
import socket
import sys
import threading

import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Layered(nn.Module):
    """Its parts are frozen in both usual ways, tied, and left alone."""

    def __init__(self, space):
        super().__init__()
        self.frozen = nn.Linear(space.shape[0], 32).requires_grad_(False)
        self.ungraded = nn.Linear(space.shape[0], 32)
        self.norm = nn.BatchNorm1d(32).eval()
        self.norm.running_mean.uniform_(-0.1, 0.1)
        self.first, self.second = nn.Linear(32, 32), nn.Linear(32, 32)
        self.second.weight = self.first.weight

    def forward(self, x):
        with torch.no_grad():
            aside = self.ungraded(x)
        return self.second(self.first(self.norm(self.frozen(x) * 3 + aside)).tanh())


class Scene(gym.Env):
    observation_space = gym.spaces.Dict(
        camera=gym.spaces.Box(0, 255, (6, 8, 3), np.uint8),
        door=gym.spaces.Discrete(3, start=1),
        lamps=gym.spaces.MultiBinary(2),
        place=gym.spaces.Tuple([gym.spaces.Box(-np.inf, np.inf, (2, 2)), gym.spaces.MultiDiscrete([2, 3])]),
    )
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, True, False, {}


class Picking(nn.Module):
    """Its features are some of each part of `Scene`, and of the last frame of any stack."""

    def __init__(self, space):
        super().__init__()
        self.stacked = space["camera"].shape == (6, 6, 8)
        assert self.stacked or (
            space["camera"] == gym.spaces.Box(0, 255, (3, 6, 8), np.uint8) and space["door"].n == 3
        )
        assert space["place"][0].shape[-2:] == (2, 2) and space["place"][0].low.max() == -np.inf

    def forward(self, x):
        parts = [x["door"], x["lamps"], *x["place"]]
        rest = [(part[:, -1] if self.stacked else part).flatten(1) for part in parts]
        return torch.cat([x["camera"][:, -3:, 1, 2], *rest], 1)


def convolutions(space):
    return nn.Sequential(
        nn.Conv2d(space.shape[0], 4, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten(), nn.LazyLinear(8)
    )


class Doing(nn.Module):
    def __init__(self, what):
        super().__init__()
        self.what, self.layer = what, nn.Linear(4, 4)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        return self.what(self, x)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: -gradient)


def with_gradient_hook(space):
    module = nn.Linear(4, 4)
    module.bias.register_hook(lambda gradient: -gradient)
    return module


def counting_rows(space):
    return Doing(lambda _, x: x * (len(x) > 100))


def with_erf(space):
    return Doing(lambda module, x: torch.cat([module.layer(x).erf(), module.layer(x).sort(1).values], 1))


def noisy(space):
    return nn.Sequential(nn.Linear(4, 64), nn.BatchNorm1d(64), nn.Tanh(), nn.Dropout(0.05))


def with_hook():
    module = nn.Linear(4, 4)
    module.register_full_backward_hook(lambda *_: None)
    return module


REFUSED = {
    "encoder.weight is torch.float64": nn.Linear(4, 4).double(),
    "encoder has a backward hook": with_hook(),
    "reads a tensor's value in Python": Doing(lambda _, x: x if x.sum() < 1e6 else -x),
    "torch_modules.py, line": Doing(lambda _, x: torch.from_numpy(x.numpy())),
    "a shape that follows from values": Doing(lambda _, x: x + 0 * x[x > 0].sum()),
    "forward changes encoder.calls": Doing(lambda module, x: x + 0 * module.calls.add_(1)),
    "mixes the batch's rows": Doing(lambda _, x: x + 0 * x.flip(0)),
    "the batch's rows share": Doing(lambda module, x: x + torch.rand(4) if module.training else x),
    "draws random numbers": Doing(lambda _, x: x + torch.randn_like(x)),
    "whatever the batch's other rows": Doing(lambda _, x: x - x.mean(0)),
    "Reversed": Doing(lambda module, x: Reversed.apply(module.layer(x))),
    "and returned tuple": nn.GRU(4, 4),
    "and returned int": lambda space: 3,
}


def outcome(module):
    from troupe.encoders.encoders import send_encoder
    from troupe.errors import Misfit

    sys.modules["__main__"].chosen = module
    inputs = {"observation": {"kind": "box", "size": 4, "low": None, "high": None}, "images": []}
    ours, theirs = socket.socketpair()
    threading.Thread(target=lambda: theirs.makefile("rb").read(), daemon=True).start()
    try:
        send_encoder(ours, {"callable": "__main__:chosen", "seed": 1, "inputs": json.dumps(inputs)})
    except Misfit as error:
        return str(error)
    return "accepted"


if __name__ == "__main__":
    print(json.dumps({reason: outcome(module) for reason, module in REFUSED.items()}))
