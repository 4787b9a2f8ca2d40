"""ATen's operations that only move numbers."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from .arithmetic import as_type
from .table import Result, lowers
from .values import ROWS, Batch, Lacking, MixesRows, Value, elementwise, equal, joined, lifted, where

# A constant index is a slice for each run of places, up to this many.
MOST_RUNS = 512

lowers("alias", "clone", "contiguous", "lift_fresh_copy")(lambda _, x, *__: x)
lowers("stop_gradient")(lambda _, x: x.made("stop_gradient", x.order, {}))
lowers("view.default", "_unsafe_view", "squeeze", "unsqueeze")(lambda out, x, *_: x.reshaped(out.whole.shape))
lowers("permute")(lambda _, x, axes: x.permuted(axes))
lowers("expand")(lambda out, x, *_: out.filled(x))
lowers("_to_copy")(lambda out, x, *_: as_type(x, out.whole.dtype))
lowers("copy")(lambda out, _, source, *__: out.filled(as_type(out.value(source), out.whole.dtype)))
lowers("full", "full_like")(lambda out, _, number, *__: out.filled(number))
lowers("empty", "empty_like", "empty_permuted", "empty_strided")(lambda out, *_: out.filled(0))
lowers("cat")(lambda _, parts, axis: joined([part for part in parts if 0 not in part.shape], axis))


def zeros_beside(x: Value, axis: int, size: int, filling: float = 0) -> Value:
    """In the same order of axes."""
    shape, axes = [*x.shape[:axis], size, *x.shape[axis + 1 :]], x.including(axis)
    node = x.record.broadcast(x.record.constant([filling], []), [shape[one] for one in axes])
    return Value.of(x.record, node, shape, x.batch, axes)


def padded(x: Value, axis: int, before: int, after: int, filling: float = 0) -> Value:
    """A negative padding cuts."""
    if before == after == 0:
        return x
    axis = x.within_row(axis)
    x = x.sliced(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    margins = [[zeros_beside(x, axis, size, filling)] if size > 0 else [] for size in (before, after)]
    return joined([*margins[0], x, *margins[1]], axis, like=x)


def stepped(x: Value, axis: int, first: int, count: int, step: int) -> Value:
    if step == 1 or count == 1:
        return x.sliced(axis, first, count)
    axis = x.within_row(axis)
    runs = padded(x, axis, -first, first + count * step - x.shape[axis]).split(axis, count, step)
    whole = x.whole_shape()
    return runs.sliced(axis + 1, 0, 1).reshaped([*whole[:axis], count, *whole[axis + 1 :]])


def taken(x: Value, axis: int, places: Sequence[int]) -> Value:
    axis = x.within_row(axis)
    numbered = enumerate(place % x.shape[axis] for place in places)
    runs = [
        [place for _, place in run] for _, run in itertools.groupby(numbered, lambda two: two[1] - two[0])
    ]
    if len(runs) > MOST_RUNS:
        raise Lacking
    return joined([x.sliced(axis, run[0], len(run)) for run in runs], axis, like=x)


def places_of(x: Value, axis: int, start: int | None, end: int | None, step: int) -> range:
    """Along the batch's axis, only whole batches can be told apart."""
    places = range(x.whole_shape()[axis])[start:end:step]
    if not x.batch or not x.is_batch(axis):
        return places
    if step != 1 or places.start % (ROWS * x.batch.run) or places.stop % (ROWS * x.batch.run):
        raise MixesRows
    return range(places.start // ROWS, places.stop // ROWS)


@lowers("slice")
def lower_slice(out: Result, x: Value, axis: int, start: int | None, end: int | None, step: int) -> Any:
    places = places_of(x, axis, start, end, step)
    return stepped(x, axis, places.start, len(places), step) if places else torch.empty(out.whole.shape)


@lowers("select")
def select(out: Result, x: Value, axis: int, place: int) -> Value:
    return taken(x, axis, [place]).reshaped(out.whole.shape)


@lowers("split_with_sizes")
def split(out: Result, x: Value, sizes: Sequence[int], axis: int) -> list[Any]:
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [
        lower_slice(Result(out.record, part), x, axis, start, end, 1)
        for part, (start, end) in zip(out.described, edges, strict=True)
    ]


@lowers("slice_scatter")
def slice_scatter(
    out: Result, x: Value, part: Any, axis: int, start: int | None, end: int | None, step: int
) -> Value:
    places, size = places_of(x, axis, start, end, step), x.shape[axis]
    if step != 1:
        both = joined([x, part], axis)
        return taken(both, axis, [size + places.index(i) if i in places else i for i in range(size)])
    before = [x.sliced(axis, 0, places.start)] if places.start else []
    after = [x.sliced(axis, places.stop, size - places.stop)] if places.stop < size else []
    return joined([*before, out.value(part), *after], axis)


@lowers("select_scatter", whole=True)
def select_scatter(out: Result, x: Value, part: Any, axis: int, place: int) -> Value:
    axis, whole = x.within_row(axis), x.whole_shape()
    part = out.value(part).reshaped([*whole[:axis], 1, *whole[axis + 1 :]])
    return slice_scatter(out, x, part, axis, place % whole[axis], place % whole[axis] + 1, 1)


@lowers("constant_pad_nd")
def pad(_: Result, x: Value, sizes: Sequence[int], filling: float) -> Value:
    for i in range(len(sizes) // 2):
        x = padded(x, -1 - i, sizes[2 * i], sizes[2 * i + 1], filling)
    return x


@lowers("flip")
def flip(_: Result, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        x = taken(x, axis, range(x.shape[axis])[::-1])
    return x


@lowers("repeat")
def repeat(out: Result, x: Value, counts: Sequence[int]) -> Value:
    x = x.with_rank(len(counts))
    apart = x.reshaped([side for size in x.whole_shape() for side in (1, size)])
    whole = [side for pair in zip(counts, x.whole_shape(), strict=True) for side in pair]
    return Result(out.record, torch.empty(whole, device="meta")).filled(apart).reshaped(out.whole.shape)


@lowers("embedding")
def embedding(
    out: Result, table: Value, indices: Any, padding: int = -1, scales: bool = False, *_: Any
) -> Value:
    if table.batch or scales:
        raise Lacking
    if padding >= 0:
        is_padding = torch.arange(table.shape[0])[:, None] == padding
        table = where(is_padding, elementwise("stop_gradient", table), table)
    at = out.value(indices)
    sizes, width = at.sizes(at.order) or [1], table.shape[1]
    node = out.record.add("embedding", [*sizes, width], [table.arranged(), at.arranged(at.order)])
    batch = at.batch and Batch(at.batch.axis - 1, at.batch.run)
    return Value.of(out.record, node, [*at.shape, width], batch, [*at.order, at.rank])


@lowers("gather")
def gather(out: Result, x: Value, axis: int, indices: Any, *_: Any) -> Value:
    """Each index is compared with every place."""
    axis, at = x.within_row(axis), out.value(indices)
    for other in range(x.rank):
        x = x if other == axis or x.shape[other] == 1 else x.sliced(other, 0, at.shape[other])
    size = x.shape[axis]
    places = torch.arange(size).view(size, *[1] * (x.rank - axis - 1))
    chosen = where(equal(at.split(axis, at.shape[axis], 1), places), x.split(axis, 1, size), 0)
    return chosen.reduced("sum", [axis + 1]).reshaped(out.whole.shape)


@lowers("index_select")
def index_select(out: Result, x: Value, axis: int, indices: Any) -> Value:
    return index(out, x, [*[None] * (axis % x.rank), indices])


def counts_rows(indices: Any) -> bool:
    return bool(
        torch.is_tensor(indices)
        and indices.shape[:1] == (ROWS,)
        and indices.flatten().equal(torch.arange(ROWS))
    )


@lowers("index", "_unsafe_index")
def index(out: Result, x: Value, indices: Sequence[Any]) -> Value:
    given = {axis: one for axis, one in enumerate(indices) if one is not None}
    axes, first = list(given), next(iter(given.values()))
    if axes == [0] and isinstance(first, Value) and not x.batch:
        rows = x.reshaped([x.shape[0], x.size // x.shape[0]])
        return embedding(out, rows, where(first < 0, first + x.shape[0], first)).reshaped(out.whole.shape)
    if axes == [0, 1] and x.is_batch(0) and counts_rows(first):
        at = out.value(given[1])
        at = where(at < 0, at + x.shape[1], at)
        at = at.reshaped([*(at.whole_shape()[:1] if at.batch else [1]), at.size, *[1] * (x.rank - 2)])
        whole = torch.empty([ROWS, at.size, *x.shape[2:]], device="meta")
        return gather(out, x, 1, Result(out.record, whole).filled(at))
    if any(isinstance(one, Value) or one.dtype == torch.bool for one in given.values()):
        raise Lacking
    # Constant indices of axes that follow one another are one index of all their places.
    if axes != list(range(axes[0], axes[-1] + 1)):
        raise Lacking
    alone = [[side for side, size in enumerate(one.shape, -one.dim()) if size > 1] for one in given.values()]
    if sorted(sides := [side for own in alone for side in own]) == sides and len(set(sides)) == len(sides):
        for axis, one in given.items():
            x = taken(x, axis, one.flatten().tolist())
        return x.reshaped(out.whole.shape)
    sizes, whole = x.sizes([x.within_row(axis) for axis in axes]), x.whole_shape()
    places = torch.arange(torch.Size(sizes).numel()).view(sizes)[tuple(given.values())]
    flat = x.reshaped([*whole[: axes[0]], torch.Size(sizes).numel(), *whole[axes[-1] + 1 :]])
    return taken(flat, axes[0], places.flatten().tolist()).reshaped(out.whole.shape)


@lowers("index_put")
def index_put(out: Result, x: Value, indices: Sequence[Any], values: Any, accumulates: bool) -> Value:
    """Only `x[mask] = number`."""
    mask, filling = indices[0], out.value(values)
    if (
        accumulates
        or len(indices) != 1
        or filling.rank > 0
        or not isinstance(mask, Value)
        or not mask.is_truth
    ):
        raise Lacking
    return where(mask.reshaped([*mask.whole_shape(), *[1] * (x.rank - mask.rank)]), filling, x)


@lowers("cumsum")
def cumulative_sum(out: Result, x: Value, axis: int, *_: Any) -> Value:
    return mapped(x, axis, torch.ones(x.shape[axis], x.shape[axis]).tril())


def mapped(x: Value, axis: int, weight: Any, bias: Any = None) -> Value:
    """A linear layer along an axis."""
    weight = lifted(x.record, weight)
    bias = lifted(x.record, 0 if bias is None else bias).expanded(weight.shape[:1], None)
    return x.made("linear", x.ending_in(axis), {axis: weight.shape[0]}, weight.arranged(), bias.arranged())
