"""A module as records, through `torch.export`."""

import contextlib
import io
import operator
import re
import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from unittest import mock

import torch

from ..errors import Misfit
from . import arithmetic, layers, moving  # noqa: F401  They fill the table.
from .foreign import foreign
from .record import Record
from .table import LOWERINGS, WHOLE, Result
from .values import ROWS, Batch, Lacking, MixesRows, Value, lifted, row_of

READS_VALUES = (
    "reads a tensor's value in Python, or gives a shape that follows from values; use tensor operations of a "
    "fixed shape, such as torch.where"
)

# Taking operations apart would lose `detach` and `torch.no_grad`, so this stands in for them.
stop_gradient = torch.library.custom_op(
    "troupe::stop_gradient", lambda x: x.clone(), mutates_args=(), schema="(Tensor x) -> Tensor"
)
stop_gradient.register_fake(lambda x: torch.empty_like(x))


def users_line(places: list[tuple[str, Any]]) -> str:
    """The innermost of these files and lines that is neither PyTorch's nor ours."""
    others = (torch.__path__[0], users_line.__code__.co_filename.rpartition("importing")[0], "<")
    return next(
        (f"{file}, line {line}" for file, line in reversed(places) if not file.startswith(others)), "forward"
    )


def keep_stopped_gradients(module: Any) -> None:
    graph, stop = module.graph, torch.ops.troupe.stop_gradient.default
    for node in list(graph.nodes):
        if node.target is torch.ops.aten.detach.default:
            node.target = stop
        if getattr(node.target, "__name__", "") != "wrap_with_set_grad_enabled" or node.args[0]:
            continue
        for result in [user for user in node.users if torch.is_tensor(user.meta.get("val"))]:
            with graph.inserting_after(result):
                stopped = graph.call_function(stop, (result,))
            stopped.meta = dict(result.meta)
            result.replace_all_uses_with(stopped, lambda user, stopped=stopped: user is not stopped)
    module.recompile()


def names_of(operation: Any) -> list[str]:
    """With its overload, and without."""
    return [operation.__name__, operation.__name__.partition(".")[0]]


def as_told(_: Any, is_causal: bool | None = None, *__: Any) -> bool:
    return bool(is_causal)


def exported(module: Any, width: int) -> Any:
    try:
        # A transformer looks at its mask's values only to choose a kernel. A failure prints whole programs.
        with (
            mock.patch.object(torch.nn.modules.transformer, "_detect_is_causal_mask", as_told, create=True),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            program = torch.export.export(module, (torch.zeros(1, width).expand(ROWS, width),), strict=False)
        keep_stopped_gradients(program.graph_module)
        table = torch.export.default_decompositions()
        for operation in [one for one in table if WHOLE.intersection(names_of(one))]:
            del table[operation]
        return program.run_decompositions(table)
    except Exception as error:
        line = users_line(
            [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        )
        if "DataDependent" in type(error).__name__ or ".numpy()" in str(error):
            raise Misfit(f"{line}, {READS_VALUES}") from None
        raise Misfit(f"torch.export cannot follow {line}: {str(error).strip().splitlines()[0]}") from None


def arguments_of(node: Any, values: Mapping[Any, Any]) -> dict[str, Any]:
    """All of them, in the schema's order."""
    listed, named = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    return {
        argument.name: listed[place]
        if place < len(listed)
        else named.get(argument.name, argument.default_value)
        for place, argument in enumerate(node.target._schema.arguments)
    }


def has_rows(tensors: Any) -> bool:
    leaves = torch.utils._pytree.tree_leaves(tensors)
    return any(size and size % ROWS == 0 for one in leaves if torch.is_tensor(one) for size in one.shape)


def lowered(node: Any, values: Mapping[Any, Any], record: Record) -> Any:
    out, inputs = (
        Result(record, node.meta["val"], node.target),
        [values[given] for given in node.all_input_nodes],
    )
    results = torch.utils._pytree.tree_leaves(out.described)
    if not all(torch.is_tensor(one) and all(isinstance(size, int) for size in one.shape) for one in results):
        raise Misfit(f"it {READS_VALUES}")
    lowering = next((LOWERINGS[name] for name in names_of(node.target) if name in LOWERINGS), None)
    is_constant = torch.Tag.nondeterministic_seeded not in node.target.tags and all(
        map(torch.is_tensor, inputs)
    )
    # A constant is not worked out for every row, which could fill the memory.
    if is_constant and not (lowering and has_rows(results) and not has_rows(inputs)):
        listed, named = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        return node.target(*listed, **named)
    arguments = arguments_of(node, values)
    try:
        if lowering:
            first, *rest = arguments.values()
            result = lowering(out, lifted(record, first) if torch.is_tensor(first) else first, *rest)
            places = [user.args[1] for user in node.users if user.target is operator.getitem]
            if all(result[place] is not None for place in places):
                return result
    except Lacking:
        pass
    dtypes = {id(values[given]): given.meta["val"].dtype for given in node.all_input_nodes}
    return foreign(out, arguments, dtypes)


def run(node: Any, values: Mapping[Any, Any], record: Record) -> Any:
    if node.target is operator.getitem:
        result = values[node.args[0]][node.args[1]]
    else:
        try:
            if not isinstance(node.target, torch._ops.OpOverload):
                raise Misfit("the graph has no such control flow; use tensor operations such as torch.where")
            result = lowered(node, values, record)
        except Misfit as error:
            line = users_line(re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or ""))
            raise Misfit(f"{line}, calls {names_of(node.target)[1]}: {error}") from None
    return (
        replace(result, is_truth=node.meta["val"].dtype == torch.bool)
        if isinstance(result, Value)
        else result
    )


def fill(record: Record, program: Any, names: Mapping[str, str]) -> Record:
    """`names` has the model's name for each tensor that it holds. Any other is a constant."""
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    targets = {spec.arg.name: spec.target for spec in signature.input_specs}
    values: dict[Any, Any] = {}
    for node in program.graph.find_nodes(op="placeholder"):
        tensor: Any = stored.get(targets[node.name])
        if targets[node.name] is None:
            shape = row_of(node.meta["val"].shape)[0]
            values[node] = Value.of(record, record.add("argument", shape[1:]), shape, Batch(-2, 1))
        elif name := names.get(targets[node.name]):
            values[node] = Value.of(
                record, record.add("parameter", tensor.shape, name=name), tensor.shape, None
            )
        else:
            values[node] = tensor.detach()
    results = program.graph.output_node().args[0]
    # Assertions are left out, with what only they need.
    needed = set(results)
    for node in reversed(program.graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    for node in program.graph.nodes:
        if node.op == "call_function" and node in needed:
            values[node] = run(node, values, record)
    for spec, node in zip(signature.output_specs, results, strict=True):
        if spec.kind.name == "USER_OUTPUT":
            features = lifted(record, values[node])
            if features.batch != Batch(-2, 1):
                raise MixesRows
            record.output = features.arranged([1])
        elif record.training and spec.kind.name == "BUFFER_MUTATION" and spec.target in names:
            value = lifted(record, values[node])
            record.assignments[names[spec.target]] = value.arranged()
        elif spec.kind.name != "USER_INPUT_MUTATION" and not spec.target.endswith(".num_batches_tracked"):
            raise Misfit(
                f"forward changes {spec.target}; only a float32 buffer may change, and only in training"
            )
    return record
