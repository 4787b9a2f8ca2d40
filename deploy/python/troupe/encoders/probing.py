"""What a module itself gives for some rows, which its records are held to."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import Misfit

DispatchMode: Any = TorchDispatchMode


class WithoutNoise(DispatchMode):  # type: ignore[misc]
    """Every random number is 0, so dropout keeps each unit."""

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = operation(*args, **(kwargs or {})), operation.__name__.partition(".")[0].rstrip("_")
        if name == "native_dropout" and args[2] is not False:
            return args[0] / (1 - args[1]), result[1].fill_(True)
        if name == "uniform":
            return result.fill_(args[1] if len(args) > 1 else 0)
        if name in ("bernoulli", "rand", "rand_like", "randn", "randn_like"):
            return result.fill_(name == "bernoulli")
        return result


def refuse_own_backward(features: Any) -> None:
    waiting, seen = [features.grad_fn], set()
    while waiting:
        if (step := waiting.pop()) is None or step in seen:
            continue
        if isinstance(step, torch.autograd.function.BackwardCFunction):
            raise Misfit(
                f"{step.name().removesuffix('Backward')} is a torch.autograd.Function, whose backward is "
                "Python; write it with tensor operations and .detach()"
            )
        seen.add(step)
        waiting += [earlier for earlier, _ in step.next_functions]


def in_training(module: Any, rows: Any, weights: Any, tensors: Mapping[str, Any]) -> list[Any]:
    """Its features, and then for each tensor the gradient of their weighted sum, or else what it loses."""
    before = {buffer: buffer.clone() for buffer in module.buffers()}
    with WithoutNoise():
        features = module(rows.clone())
    refuse_own_backward(features)
    if features.requires_grad:
        (features * weights).sum().backward()
    found = [
        before[one] - one if one in before else torch.zeros_like(one) if one.grad is None else one.grad
        for one in tensors.values()
    ]
    module.zero_grad()
    for buffer, own in before.items():
        buffer.detach().copy_(own)
    return [features, *found]
