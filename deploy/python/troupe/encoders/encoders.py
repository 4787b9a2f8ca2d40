"""Makes the module of `model.torch`, and sends it as records. net/python/python_encoder.cpp takes them."""

import json
import logging
import random
import socket
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from .. import framing, pickled
from ..errors import Misfit
from ..paths import named
from .encoder_inputs import Inputs
from .importing import exported, fill
from .probing import in_training
from .record import Record

PIECE_BYTES = 1 << 22
PROBE_ROWS = 7
Module: Any = torch.nn.Module


class OnRows(Module):  # type: ignore[misc]
    def __init__(self, encoder: Any, inputs: Inputs) -> None:
        super().__init__()
        self.encoder, self.inputs = encoder, inputs

    def forward(self, rows: Any) -> Any:
        features = self.encoder(self.inputs.take(rows))
        if not torch.is_tensor(features) or features.dtype != torch.float32 or features.dim() < 2:
            found = (
                f"{features.dtype} {list(features.shape)}"
                if torch.is_tensor(features)
                else type(features).__name__
            )
            raise Misfit(f"forward must return a float32 tensor of [rows, features], and returned {found}")
        return features.flatten(1)


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    yield
    for part, mode in modes.items():
        part.training = mode


def check_parts(whole: Any) -> None:
    for name, part in whole.named_modules():
        if hasattr(part, "_c") and hasattr(part, "original_name"):
            raise Misfit(
                f"{name} is TorchScript; return the module itself, with torch.where for an if on values"
            )
        if part._backward_hooks or part._backward_pre_hooks:
            raise Misfit(f"{name} has a backward hook, which is Python; remove it")
    for name, parameter in whole.named_parameters():
        if parameter.dtype != torch.float32:
            raise Misfit(f"{name} is {parameter.dtype}; call .float() on the module")


def check_is_a_function(whole: Any, rows: Any, features: Any) -> None:
    if not torch.allclose(features, whole(rows.clone()), 0, 0, equal_nan=True):
        raise Misfit(
            "in evaluation mode forward gives other features each time: "
            "it draws random numbers, or keeps state"
        )
    tolerance = 1e-6 + 1e-3 * float(features.nan_to_num(0, 0, 0).abs().max())
    if len(features) != len(rows) or not torch.allclose(
        features[-1:], whole(rows[-1:].clone()), 1e-3, tolerance, equal_nan=True
    ):
        raise Misfit(
            "forward must give each row its features, whatever the batch's other rows and their number"
        )


def held_tensors(whole: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """Those that are saved with the weights, and the name of each for all of its own. Any others, such as
    counts and masks of infinities, are constants."""
    first_names: dict[Any, str] = {}
    names = {}
    every = [*whole.named_parameters(remove_duplicate=False), *whole.named_buffers(remove_duplicate=False)]
    for name, tensor in every:
        if (
            tensor.dtype == torch.float32
            and tensor.numel()
            and (tensor.requires_grad or tensor.isfinite().all())
        ):
            names[name] = first_names.setdefault(tensor, name.removeprefix("encoder."))
    return {name: tensor for tensor, name in first_names.items()}, names


def imported(whole: Any, inputs: Inputs) -> tuple[dict[str, Any], list[Any]]:
    """A header, and the tensors that follow it."""
    rows = inputs.sample(PROBE_ROWS)
    check_parts(whole)
    with evaluating(whole), torch.no_grad():
        features = whole(rows.clone())  # Lazy layers make their tensors now.
        check_is_a_function(whole, rows, features)
    tensors, names = held_tensors(whole)
    weights = torch.randn_like(features)
    expected = in_training(whole, rows, weights, tensors)
    with evaluating(whole):
        acting = fill(Record(training=False), exported(whole, inputs.width), names)
    program = exported(whole, inputs.width)
    training, quiet = (fill(Record(training=True, noise=noise), program, names) for noise in (1, 0))

    calls: list[str] = []
    trained = training.trained()
    description: dict[str, Any] = {
        "tensors": [
            {
                "name": name,
                "shape": list(one.shape) or [1],
                "buffer": not one.requires_grad or name not in trained,
            }
            for name, one in tensors.items()
        ],
        "acting": acting.described(calls),
    }
    if training.described(calls) != description["acting"]:
        description["training"] = training.described(calls)
    header = {"description": description, "without_noise": quiet.described(calls), "rows": PROBE_ROWS}
    description["foreign"] = [json.loads(call)["name"] for call in calls]
    header["calls"] = list(map(json.loads, calls))
    return header, [list(tensors.values()), [rows], [features], [weights], expected[:1], expected[1:]]


def send_encoder(connection: socket.socket, task: Mapping[str, Any]) -> None:
    """Sends the sizes of a header and of some lists of numbers, and then each of those in pieces."""
    inputs = Inputs(json.loads(task["inputs"]))
    make = (
        pickled.load("encoder", task["pickle"])
        if task["callable"] == pickled.ENCODER
        else named(task["callable"])
    )
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(task["seed"] % 2**32)
    encoder = make if isinstance(make, Module) else make(inputs.space())
    if not isinstance(encoder, Module):
        raise Misfit(f"it must return a torch.nn.Module, and returned {type(encoder).__name__}")
    # In evaluation mode, that path would be one operation for a whole layer.
    torch.backends.mha.set_fastpath_enabled(False)
    logging.disable(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        header, lists = imported(OnRows(encoder.cpu(), inputs), inputs)
    parts = [json.dumps(header).encode()]
    parts += [b"".join(tensor.detach().numpy().tobytes() for tensor in tensors) for tensors in lists]
    framing.send(connection, framing.OK, json.dumps(list(map(len, parts))).encode())
    for part in parts:
        for start in range(0, len(part), PIECE_BYTES):
            framing.send(connection, framing.OK, part[start : start + PIECE_BYTES])
