"""A tensor of an exported program as a node of a record, which describes a single row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from ..errors import Misfit
from .record import Record

# A program is exported for this many rows. It is a prime, so it shows in any size that it is a factor of.
ROWS = 10007


class MixesRows(Misfit):
    def __init__(self) -> None:
        super().__init__("it mixes the batch's rows, and each row's features must follow from that row alone")


class Lacking(Exception):
    """The graph has no form of this operation."""


class Batch(NamedTuple):
    """Where the rows lie: along `axis`, which counts from the end, each for `run` places at a time."""

    axis: int
    run: int


def row_of(shape: Sequence[int]) -> tuple[tuple[int, ...], Batch | None]:
    """A whole tensor's shape as one row's, with the rows one after another on their axis."""
    axes = [axis for axis, size in enumerate(shape) if size and size % ROWS == 0]
    if len(axes) > 1:
        raise MixesRows
    own = tuple(size // ROWS if axis in axes else size for axis, size in enumerate(shape))
    return own, Batch(axes[0] - len(shape), own[axes[0]]) if axes else None


@dataclass(frozen=True, eq=False)
class Value:
    """`shape` is PyTorch's, for a batch of one row. The node holds the axes that are longer than 1, in
    `order`. So numbers move only when an operation needs another order, and images keep their channels
    last."""

    record: Record
    node: int
    shape: tuple[int, ...]
    order: tuple[int, ...]
    batch: Batch | None
    is_truth: bool = False  # Known only for an operation's own arguments.

    @staticmethod
    def of(
        record: Record,
        node: int,
        shape: Sequence[int],
        batch: Batch | None,
        axes: Sequence[int] | None = None,
    ) -> Value:
        """The node holds these axes in turn, or else all."""
        order = tuple(axis for axis in (range(len(shape)) if axes is None else axes) if shape[axis] != 1)
        return Value(record, node, tuple(shape), order, batch)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_batch(self, axis: int) -> bool:
        return self.batch is not None and axis % self.rank == self.batch.axis % self.rank

    def within_row(self, axis: int) -> int:
        """The axis, counted from the start."""
        if self.is_batch(axis):
            raise MixesRows
        return axis % self.rank

    def ending_in(self, *last: int) -> list[int]:
        """An order that moves as little as it can."""
        ends = [self.within_row(axis) for axis in last]
        return [axis for axis in self.order if axis not in ends] + ends

    def arranged(self, axes: Sequence[int] | None = None) -> int:
        """A node with these axes in turn, or else all. It may leave out those of size 1."""
        axes = range(self.rank) if axes is None else axes
        node, moved = self.node, [self.order.index(axis) for axis in axes if self.shape[axis] != 1]
        if moved != sorted(moved):
            node = self.record.transpose(self.record.reshape(node, self.sizes(self.order)), moved)
        return self.record.reshape(node, self.sizes(axes))

    def sizes(self, axes: Sequence[int]) -> list[int]:
        return [self.shape[axis] for axis in axes]

    def made(self, op: str, axes: Sequence[int], sides: dict[int, int], *inputs: int, **fields: Any) -> Value:
        """An operation on this value, arranged by `axes`, and on any other nodes. It changes some `sides`."""
        shape = list(self.shape)
        for axis, size in sides.items():
            shape[axis] = size
        node = self.record.add(op, [shape[axis] for axis in axes], [self.arranged(axes), *inputs], **fields)
        return Value.of(self.record, node, shape, self.batch, axes)

    def including(self, axis: int) -> list[int]:
        return list(self.order) if axis in self.order else [axis, *self.order]

    def permuted(self, axes: Sequence[int]) -> Value:
        axes = [axis % self.rank for axis in axes]
        batch = self.batch and Batch(axes.index(self.batch.axis % self.rank) - self.rank, self.batch.run)
        return Value(
            self.record, self.node, tuple(self.sizes(axes)), tuple(map(axes.index, self.order)), batch
        )

    def swapped(self, a: int = -1, b: int = -2) -> Value:
        axes = list(range(self.rank))
        axes[a], axes[b] = axes[b], axes[a]
        return self.permuted(axes)

    def whole_shape(self) -> list[int]:
        return [size * ROWS if self.is_batch(axis) else size for axis, size in enumerate(self.shape)]

    def reshaped(self, whole: Sequence[int]) -> Value:
        """`whole` counts all the rows."""
        shape, batch = row_of(whole)
        if batch and self.batch:
            stride = self.batch.run * math.prod(self.shape[self.batch.axis :][1:])
            run, rest = divmod(stride, math.prod(shape[batch.axis :][1:]))
            if rest or shape[batch.axis] % run:
                raise MixesRows
            batch = Batch(batch.axis, run)
        strides = [1] * self.rank
        for place, axis in enumerate(self.order):
            strides[axis] = math.prod(self.sizes(self.order[place + 1 :]))
        try:
            viewed = torch.empty_strided(self.shape, strides, device="meta").view(shape).stride()
        except RuntimeError:
            return Value.of(self.record, self.arranged(self.natural()), shape, batch)
        axes = sorted(range(len(shape)), key=lambda axis: -viewed[axis])
        return Value.of(self.record, self.node, shape, batch, axes)

    def natural(self) -> list[int]:
        return sorted(self.order)

    def split(self, axis: int, *sizes: int) -> Value:
        """With `sizes` in place of an axis."""
        axis, whole = self.within_row(axis), self.whole_shape()
        return self.reshaped([*whole[:axis], *sizes, *whole[axis + 1 :]])

    def with_rank(self, rank: int) -> Value:
        more = rank - self.rank
        return replace(self, shape=(1,) * more + self.shape, order=tuple(axis + more for axis in self.order))

    def expanded(self, shape: Sequence[int], batch: Batch | None) -> Value:
        x = self.with_rank(len(shape))
        axes = [axis for axis in range(x.rank) if x.shape[axis] != shape[axis]]
        axes = sorted([*axes, *x.order]) if list(x.order) == x.natural() else [*axes, *x.order]
        node = self.record.broadcast(x.arranged(axes), [shape[axis] for axis in axes])
        return Value.of(self.record, node, shape, batch, axes)

    def sliced(self, axis: int, first: int, size: int) -> Value:
        axis %= self.rank
        if size == self.shape[axis]:
            return self
        return self.made("slice", self.order, {axis: size}, index=first, sizes=[self.order.index(axis)])

    def reduced(self, op: str, axes: Sequence[int]) -> Value:
        """It leaves them a size of 1."""
        x = self
        for axis in sorted(set(map(self.within_row, axes)) & set(self.order), key=self.order.index):
            x = x.made(op, x.order, {axis: 1}, sizes=[x.order.index(axis)])
        return x

    def __add__(self, other: Any) -> Value:
        return self if is_number(other, 0) else elementwise("add", self, other)

    def __sub__(self, other: Any) -> Value:
        return self if is_number(other, 0) else elementwise("subtract", self, other)

    def __mul__(self, other: Any) -> Value:
        return self if is_number(other, 1) else elementwise("multiply", self, other)

    def __truediv__(self, other: Any) -> Value:
        return self if is_number(other, 1) else elementwise("divide", self, other)

    def __rsub__(self, other: Any) -> Value:
        return elementwise("subtract", other, self)

    def __rtruediv__(self, other: Any) -> Value:
        return elementwise("divide", other, self)

    def __lt__(self, other: Any) -> Value:
        return elementwise("less", self, other)

    def __gt__(self, other: Any) -> Value:
        return elementwise("less", other, self)

    def __neg__(self) -> Value:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__


def is_number(given: Any, number: float) -> bool:
    return isinstance(given, (int, float)) and given == number


def lifted(record: Record, given: Any) -> Value:
    """A number or a constant tensor as a value."""
    if isinstance(given, Value):
        return given
    tensor = torch.as_tensor(given).detach()
    shape, batch = row_of(tensor.shape)
    for axis in range(tensor.dim()):
        if tensor.stride(axis) == 0 or bool((tensor == tensor.narrow(axis, 0, 1)).all()):
            tensor = tensor.narrow(axis, 0, 1)
    if batch and tensor.shape[batch.axis] > 1:
        rows = tensor.movedim(batch.axis, 0).unflatten(0, (ROWS, -1))
        if not bool((rows == rows[:1]).all()):
            raise MixesRows
        tensor = rows[0].movedim(0, batch.axis)
    if bool(tensor.isnan().any()):
        raise Misfit("it has a constant that is NaN")
    node = record.constant(tensor.float().flatten().tolist(), [size for size in tensor.shape if size > 1])
    return Value.of(record, node, tensor.shape, None).expanded(shape, batch)


def together(*given: Any) -> list[Value]:
    """As values of one rank."""
    record = next(one.record for one in given if isinstance(one, Value))
    values = [lifted(record, one) for one in given]
    return [value.with_rank(max(one.rank for one in values)) for value in values]


def common_batch(*values: Value) -> Batch | None:
    batches = {value.batch for value in values if value.batch}
    if len(batches) > 1:
        raise MixesRows
    return batches.pop() if batches else None


def leading(values: Sequence[Value]) -> Value:
    """The one whose order the others take."""
    return max(values, key=lambda value: (value.size, value.batch is not None))


def elementwise(op: str, *operands: Any, **fields: Any) -> Value:
    values = together(*operands)
    record, lead = values[0].record, leading(values)
    shape = [max(sizes) for sizes in zip(*(value.shape for value in values), strict=True)]
    axes = [axis for axis, size in enumerate(shape) if size != lead.shape[axis]]
    axes = sorted([*axes, *lead.order]) if list(lead.order) == lead.natural() else [*axes, *lead.order]

    def operand(value: Value) -> int:
        first = next((place for place, axis in enumerate(axes) if value.shape[axis] > 1), len(axes))
        return value.arranged(axes[first:])

    node = record.add(op, [shape[axis] for axis in axes], list(map(operand, values)), **fields)
    return Value.of(record, node, shape, common_batch(*values), axes)


def where(condition: Any, a: Any, b: Any) -> Value:
    return elementwise("where", condition, a, b)


def equal(a: Any, b: Any) -> Value:
    return elementwise("equal", a, b)


def joined(parts: Sequence[Any], axis: int, like: Value | None = None) -> Value:
    """In the order of `like`, or else of the largest."""
    values = together(*parts)
    lead = like or leading(values)
    axis, shape = axis % lead.rank, list(lead.shape)
    shape[axis] = sum(value.shape[axis] for value in values)
    axes = lead.including(axis)
    axes = sorted(axes) if list(lead.order) == lead.natural() else axes
    if lead.is_batch(axis) and not all(value.batch for value in values):
        raise MixesRows
    nodes = [value.arranged(axes) for value in values]
    node = lead.record.add("concatenate", [shape[one] for one in axes], nodes, sizes=[axes.index(axis)])
    return values[0] if len(values) == 1 else Value.of(lead.record, node, shape, common_batch(*values), axes)
