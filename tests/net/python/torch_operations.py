"""Modules with every operation that is imported. Troupe holds each to PyTorch as it starts."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Table(gym.Env):
    """Six entities. Their last number is a kind, from 0 to 4."""

    observation_space = gym.spaces.Box(
        np.tile(np.float32([-1] * 7 + [0]), (6, 1)), np.tile(np.float32([1] * 7 + [4]), (6, 1))
    )
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, True, False, {}


class Camera(Table):
    observation_space = gym.spaces.Box(0, 255, (11, 14, 3), np.uint8)


class Case(nn.Module):
    """Its first layer's gradient has passed through the case alone."""

    def __init__(self, first, what):
        super().__init__()
        self.first, (self.what, *parts) = first, what if isinstance(what, tuple) else (what,)
        self.parts = nn.ModuleList(parts)
        self.gain = nn.Parameter(torch.randn(8))

    def forward(self, x):
        given = self.first(x)
        result = (
            self.what(given) if isinstance(self.what, nn.Module) else self.what(self, given, x, *self.parts)
        )
        return result.flatten(1).float()


class Side(nn.ModuleDict):
    def forward(self, x):
        return torch.cat([case(x) for case in self.values()], 1)


def assigned(case, y, x):
    y = y.clone()
    y[:, 1] = y[:, 2] * 2
    y[:, :, 2:5] += 1
    y[:, ::2] = 0.5 * y[:, 1::2]
    y[y > 1] = 0.25
    return y


def ungraded(case, y, x, layer):
    with torch.no_grad():
        aside = layer(y)
    return layer(aside * y) + y * y.detach()


def with_token(case, y, x, layer):
    tokens = torch.cat([case.gain.expand(len(y), 1, -1), y], 1)
    absent = torch.cat([torch.zeros(len(y), 1, dtype=torch.bool), x[..., 0] > 0], 1)
    return layer(tokens, src_key_padding_mask=absent)[:, 0]


def causal(case, y, x, layer):
    return layer(y.transpose(0, 1), nn.Transformer.generate_square_subsequent_mask(6)).transpose(0, 1)


def twins(case, y, x, layer):
    left, right = layer(torch.cat([y[:, :3], y[:, 3:]])).chunk(2)
    return left * right


def transformer(**options):
    return nn.TransformerEncoder(
        nn.TransformerEncoderLayer(8, 2, 16, **options), 2, enable_nested_tensor=False
    )


def elementwise(space):
    cases = {
        kind.__name__: kind()
        for kind in (
            *(
                nn.CELU,
                nn.ELU,
                nn.GELU,
                nn.GLU,
                nn.Hardsigmoid,
                nn.Hardswish,
                nn.LeakyReLU,
                nn.LogSigmoid,
                nn.Mish,
            ),
            *(
                nn.PReLU,
                nn.ReLU6,
                nn.SELU,
                nn.SiLU,
                nn.Sigmoid,
                nn.Softplus,
                nn.Softsign,
                nn.Dropout,
                nn.AlphaDropout,
            ),
        )
    }
    cases |= {
        "gelu": nn.GELU("tanh"),
        "powers": lambda _, y, x: y**3 + y.abs() ** 1.5 + (y * y + 1) ** -0.5 + 2**y + y.relu().sqrt(),
        "waves": lambda _, y, x: y.sin() * y.cos() + y.abs().log1p() * y.sign() + y.expm1(),
        "bounds": lambda case, y, x: y.clamp(-0.2, 0.3) + torch.maximum(y, x) - torch.minimum(y, case.gain),
        "truths": lambda _, y, x: y * ((x >= 0) & ~(x > 0.5) | (x <= -0.9)) + y.masked_fill(x.isnan(), 1),
        "whole": lambda _, y, x: y * ((3 * x).long() + (3 * x).ceil() + x % 0.3 + x // 0.4),
        "sums": lambda _, y, x: y.sum(1) + y.mean((1, 2))[:, None] + y.var(1) + y.std(1) + y.cumsum(1)[:, 3],
        "extremes": lambda _, y, x: (
            y.amax(1) + y.min(1).values * x.argmax(1) * (x > 0.9).any(1) + y.logsumexp(1)
        ),
        "softmax": lambda _, y, x: y.softmax(1) + y.log_softmax(2) + functional.normalize(y, dim=-1),
        "noise": lambda case, y, x: y + torch.randn_like(y) + torch.rand(y.shape) if case.training else y,
        "ungraded": (ungraded, nn.Linear(8, 8)),
    }
    return Side({name: Case(nn.Linear(8, 8), what) for name, what in cases.items()})


def entities(space):
    cases = {
        "assigned": assigned,
        "moved": lambda _, y, x: y.flip(1).roll(3, 2).permute(2, 0, 1).reshape(2, 4, -1, 6).movedim(2, 0),
        "repeated": lambda _, y, x: torch.stack(y.repeat(1, 2, 1)[:, 1::3].unbind(1), 2).repeat_interleave(
            2, 1
        ),
        "picked": lambda _, y, x: y[:, [4, 0, 1]] + y[torch.arange(len(y)), x[:, 0, -1].long()][:, None],
        "gathered": lambda _, y, x: y.gather(1, x[:, :2, -1:].long().expand(-1, -1, 8)),
        "kinds": (lambda _, y, x, table: y * table(x[..., -1].long()), nn.Embedding(5, 8, padding_idx=1)),
        "one_hot": lambda _, y, x: y[..., :5] * functional.one_hot(x[..., -1].long(), 5),
        "products": lambda case, y, x: torch.einsum("bik,bjk->bij", y, x) * (y @ case.gain)[..., None],
        "twins": (twins, nn.Linear(8, 3)),
        "norms": nn.Sequential(
            nn.LayerNorm((6, 8)), nn.Tanh(), nn.RMSNorm(8), nn.BatchNorm1d(6), nn.Conv1d(6, 3, 3, 2, 1)
        ),
        "token": (with_token, transformer(batch_first=True, norm_first=True)),
        "causal": (causal, transformer(activation="gelu")),
        "gru": (lambda _, y, x, cell: cell(y[:, :3])[1][0], nn.GRU(8, 5, batch_first=True)),
        "lstm": (
            lambda _, y, x, cell: cell(y[:, :3])[0],
            nn.LSTM(8, 5, batch_first=True, bidirectional=True),
        ),
    }
    return Side({name: Case(nn.Linear(8, 8), what) for name, what in cases.items()})


def images(space):
    cases = {
        "strided": nn.Conv2d(8, 5, (2, 3), (2, 1), (3, 1), bias=False),
        "dilated": nn.Conv2d(8, 4, 3, padding="same", dilation=2, groups=2),
        "depthwise": nn.Conv2d(8, 8, 3, 2, 1, groups=8),
        "reflected": nn.Conv2d(8, 4, 3, padding=1, padding_mode="reflect"),
        "highest": nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        "average": nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        "adaptive": nn.Sequential(
            nn.AdaptiveAvgPool2d((4, 3)), nn.Upsample(scale_factor=2), nn.PixelShuffle(2)
        ),
        "resized": nn.Upsample((5, 6), mode="bilinear"),
        "excited": lambda _, y, x: y * functional.adaptive_avg_pool2d(y, 1).sigmoid(),
        "batch": nn.Sequential(nn.BatchNorm2d(8), nn.Dropout2d(), nn.BatchNorm2d(8).eval()),
        "groups": nn.Sequential(nn.GroupNorm(2, 8), nn.Tanh(), nn.InstanceNorm2d(8, affine=True)),
        "patches": (lambda _, y, x, norm: norm(y.flatten(2).transpose(1, 2)), nn.LayerNorm(8)),
        "padded": lambda _, y, x: functional.pad(y, (2, -1, 0, 1), value=0.5),
    }
    return Side({name: Case(nn.Conv2d(3, 8, 3), what) for name, what in cases.items()})
