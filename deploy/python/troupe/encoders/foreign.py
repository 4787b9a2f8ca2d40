"""An ATen operation that the graph lacks, as a node that libtorch runs by its name."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from ..errors import Misfit
from .table import Result
from .values import ROWS, Batch, Value, row_of


def type_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def rows_first(x: Value) -> list[int]:
    """Its shape, with -1 for the rows."""
    if x.batch and x.batch != Batch(-x.rank, x.shape[0]):
        raise Misfit(
            "the graph lacks it, and libtorch can run it only with the batch's rows on the first axis"
        )
    return [-1, *x.shape[1:]] if x.batch else list(x.shape)


def foreign(out: Result, arguments: Mapping[str, Any], dtypes: Mapping[int, Any]) -> Any:
    """core/backends/torch/foreign.cpp reads the call. `dtypes` has each value's, by its `id`."""
    operation = out.operation
    if operation.namespace != "aten":
        raise Misfit("it is not one of PyTorch's own operations")
    if torch.Tag.nondeterministic_seeded in operation.tags:
        raise Misfit("it draws random numbers of a kind that the graph lacks; make them from torch.rand")
    record, is_pointwise = out.record, torch.Tag.pointwise in operation.tags
    inputs: list[int] = []

    def described(given: Any) -> Any:
        if isinstance(given, Value) or torch.is_tensor(given):
            x = out.filled(given) if is_pointwise else out.value(given)
            inputs.append(record.add("spread", x.shape, [x.arranged()]) if x.batch else x.arranged())
            dtype = dtypes[id(given)] if isinstance(given, Value) else given.dtype
            shape = rows_first(x) if not is_pointwise else [-1]
            return {"input": len(inputs) - 1, "type": type_name(dtype), "shape": shape}
        if isinstance(given, (list, tuple)):
            return [described(item) for item in given]
        if isinstance(given, torch.dtype):
            return {"dtype": type_name(given)}
        if isinstance(given, float) and not math.isfinite(given):
            return {"float": str(given)}
        if isinstance(given, int) and given > 0 and given % ROWS == 0:
            return {"rows": given // ROWS}
        return given if isinstance(given, (int, float, str)) else None

    name, _, overload = operation.name().partition(".")
    call = {
        "name": name,
        "overload": overload,
        "arguments": {key: described(one) for key, one in arguments.items()},
    }

    def result(place: int, whole: Any) -> Value:
        if whole.dtype.is_complex:
            raise Misfit("it gives complex numbers")
        shape, batch = row_of(whole.shape)
        value = Value.of(
            record, record.add("foreign", shape, inputs, call={**call, "output": place}), shape, batch
        )
        if not is_pointwise:
            rows_first(value)
        return value

    several = isinstance(out.described, (list, tuple))
    return [result(*pair) for pair in enumerate(out.described)] if several else result(0, out.described)
