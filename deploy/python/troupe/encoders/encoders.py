"""Compiles the module of `model.torch` to TorchScript, and refuses one that would then do something else."""

import io
import json
import random
import socket
import traceback
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .. import framing, pickled
from ..envs.making import named
from ..errors import Misfit
from .encoder_inputs import Inputs

PIECE_BYTES = 1 << 22
LEAVING_TORCH = {"__array__", "__bool__", "__float__", "__index__", "__int__", "item", "numpy", "tolist"}
Module: Any = torch.nn.Module
FunctionMode: Any = torch.overrides.TorchFunctionMode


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


class StayingInTorch(FunctionMode):  # type: ignore[misc]
    """A trace would keep whatever value Python saw first."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(function, "__name__", "")) in LEAVING_TORCH:
            frames = traceback.extract_stack()[:-1]
            place = next(
                frame for frame in reversed(frames) if not frame.filename.startswith(torch.__path__[0])
            )
            raise Misfit(
                f"{place.filename}, line {place.lineno}, reads a tensor's value in Python ({name}); use "
                "tensor operations such as torch.where, or return torch.jit.script(module)"
            )
        return function(*args, **(kwargs or {}))


def check_parts(whole: Any) -> None:
    for name, part in whole.named_modules():
        kind = getattr(part, "original_name", type(part).__name__)
        drops = "Dropout" in kind and getattr(part, "p", 1) > 0
        if part.training and (drops or "BatchNorm" in kind):
            raise Misfit(
                f"{name} is a {kind} in training mode, and acting and learning must compute the same; call "
                ".eval() on the module"
            )
        if part._backward_hooks or part._backward_pre_hooks:
            raise Misfit(f"{name} has a backward hook, which is Python; remove it")
        for key, value in vars(part).items():
            if torch.is_tensor(value) and value.is_floating_point():
                raise Misfit(
                    f"{name}.{key} is a tensor that would not be saved; make it a buffer or a parameter"
                )
    for name, parameter in whole.named_parameters():
        if parameter.dtype != torch.float32:
            raise Misfit(f"{name} is {parameter.dtype}; call .float() on the module")


def same(a: Any, b: Any) -> bool:
    largest = float(a.detach().nan_to_num(0, 0, 0).abs().max()) if a.numel() else 0
    return bool(a.shape == b.shape and torch.allclose(a, b, 1e-3, 1e-6 + 1e-3 * largest, equal_nan=True))


def check_is_a_function(whole: Any, rows: Any) -> None:
    before = {name: tensor.clone() for name, tensor in whole.state_dict().items() if torch.is_tensor(tensor)}
    with StayingInTorch():
        features = whole(rows)
    for name, tensor in whole.state_dict().items():
        if name in before and not torch.allclose(tensor, before[name], 0, 0, equal_nan=True):
            raise Misfit(f"forward changes {name}, and only the optimiser may; .eval() often stops that")
    if not torch.allclose(features, whole(rows), 0, 0, equal_nan=True):
        raise Misfit("forward gives other features each time: it draws random numbers, or keeps state")
    if len(features) != len(rows) or not same(features[-1:], whole(rows[-1:])):
        raise Misfit(
            "forward must give each row its features, whatever the batch's other rows and their number"
        )


def gradients(whole: Any, rows: Any) -> dict[str, Any]:
    features = whole(rows)
    if features.requires_grad:
        (features * torch.arange(features.numel()).cos().view_as(features)).sum().backward()
    found = {name: parameter.grad for name, parameter in whole.named_parameters()}
    for parameter in whole.parameters():
        parameter.grad = None
    return found


def compiled(whole: Any, rows: Any) -> bytes:
    # A trace does not record torch.no_grad(), which is a common way to freeze layers.
    expected = gradients(whole, rows)
    for name, parameter in whole.named_parameters():
        parameter.requires_grad_(expected[name] is not None)
    archive = io.BytesIO()
    try:
        torch.jit.save(torch.jit.trace(whole, rows[:2], check_trace=False), archive)
    except RuntimeError as error:
        raise Misfit(f"it cannot run without Python: {str(error).strip().splitlines()[0]}") from None
    loaded = torch.jit.load(io.BytesIO(archive.getvalue()))
    try:
        agrees = all(same(whole(rows[:count]), loaded(rows[:count])) for count in (1, 2, len(rows)))
    except RuntimeError:
        agrees = False
    if not agrees:
        raise Misfit("forward takes the number of rows into Python, as len(x) does; use x.shape[0] or -1")
    for name, found in gradients(loaded, rows).items():
        if expected.get(name) is not None and (found is None or not same(expected[name], found)):
            raise Misfit(
                f"{name} would get another gradient without Python; use .detach() for torch.no_grad()"
            )
    return archive.getvalue()


def send_encoder(connection: socket.socket, task: Mapping[str, Any]) -> None:
    """Sends a description, and then in pieces the archive and the tensors' values."""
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
    whole, rows = OnRows(encoder.cpu(), inputs), torch.rand(5, inputs.width)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check_parts(whole)
        features = whole(rows).shape[1]  # Lazy layers make their tensors now.
        check_is_a_function(whole, rows)
        code = compiled(whole, rows)
    # The others, such as counts and masks of infinities, stay in the archive.
    tensors = {
        name: tensor.detach()
        for name, tensor in [*whole.named_parameters(), *whole.named_buffers()]
        if tensor.dtype == torch.float32
        and tensor.numel()
        and (tensor.requires_grad or tensor.isfinite().all())
    }
    values = b"".join(tensor.numpy().tobytes() for tensor in tensors.values())
    shapes = [{"name": name, "shape": list(tensor.shape)} for name, tensor in tensors.items()]
    header = {
        "description": {"features": features, "tensors": shapes},
        "code_bytes": len(code),
        "numbers": len(values) // 4,
    }
    framing.send(connection, framing.OK, json.dumps(header).encode())
    for data in (code, values):
        for start in range(0, len(data), PIECE_BYTES):
            framing.send(connection, framing.OK, data[start : start + PIECE_BYTES])
