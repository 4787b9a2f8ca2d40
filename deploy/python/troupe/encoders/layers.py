"""ATen's products, convolutions, pooling and normalisation."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..errors import Misfit
from .arithmetic import clamp, count, dropout, mean, rsqrt, softmax
from .moving import mapped, padded, stepped
from .table import Result, lowers
from .values import Lacking, Value, common_batch, joined, lifted, together, where

Sizes = Sequence[int]


def product(a: Value, b: Value) -> Value:
    if b.rank == 2 and not b.batch and b.shape[0] > 1:
        return mapped(a, -1, b.swapped())
    a, b = together(a, b)
    a.within_row(-1), b.within_row(-2)
    leading = list(map(max, a.shape[:-2], b.shape[:-2]))
    axes = [*(axis for axis, size in enumerate(leading) if size > 1), a.rank - 2, a.rank - 1]
    shape = [*leading, a.shape[-2], b.shape[-1]]
    inputs = [one.expanded([*leading, *one.shape[-2:]], one.batch).arranged(axes) for one in (a, b)]
    node = a.record.add("matmul", [shape[axis] for axis in axes], inputs)
    return Value.of(a.record, node, shape, common_batch(a, b), axes)


@lowers("matmul", "mm", "bmm", whole=True)
def matmul(out: Result, a: Value, given: Any) -> Value:
    b = out.value(given)
    column = b.reshaped([*b.whole_shape(), 1]) if b.rank == 1 else b
    return product(a.with_rank(max(a.rank, 2)), column).reshaped(out.whole.shape)


@lowers("addmm")
def add_product(out: Result, bias: Value, a: Any, b: Any, beta: float, alpha: float) -> Value:
    return matmul(out, out.value(a), b) * alpha + bias * beta


@lowers("linear", whole=True)
def linear(out: Result, x: Value, weight: Any, bias: Any) -> Value:
    weight = out.value(weight)
    if weight.rank == 2 and not weight.batch and (bias is None or out.value(bias).rank <= 1):
        return mapped(x, -1, weight, bias)
    return matmul(out, x, weight.swapped() if weight.rank == 2 else weight) + (0 if bias is None else bias)


@lowers("scaled_dot_product_attention", whole=True)
def attention(
    out: Result,
    queries: Value,
    keys: Any,
    values: Any,
    mask: Any,
    rate: float,
    is_causal: bool,
    scale: float | None,
    shares_heads: bool = False,
) -> Value:
    keys, values = out.value(keys), out.value(values)
    if shares_heads and keys.shape[-3] != queries.shape[-3]:
        keys, values = (each_repeated(one, queries.shape[-3] // one.shape[-3]) for one in (keys, values))
    scores = product(queries * (queries.shape[-1] ** -0.5 if scale is None else scale), keys.swapped())
    if is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        is_truth = mask.is_truth if isinstance(mask, Value) else mask.dtype == torch.bool
        scores = where(mask, scores, -math.inf) if is_truth else scores + mask
    return product(dropout(softmax(out, scores, -1), rate), values)


def each_repeated(heads: Value, times: int) -> Value:
    *leading, own, length, width = heads.whole_shape()
    whole = torch.empty([*leading, own, times, length, width], device="meta")
    return (
        Result(heads.record, whole)
        .filled(heads.split(-3, own, 1))
        .reshaped([*leading, own * times, length, width])
    )


def both(sizes: Sizes) -> list[int]:
    return [sizes[0], sizes[-1]]


def windows(
    x: Value, op: str, out: Sizes, kernel: Sizes, stride: Sizes, padding: Sizes, *inputs: int
) -> Value:
    """Over [..., channels, height, width]. `out` has those three sizes of the result."""
    before, after = list(padding), [0, 0]
    for i, axis in enumerate((-2, -1)):
        after[i] = max((out[axis] - 1) * stride[i] + kernel[i] - x.shape[axis] - before[i], 0)
        if max(before[i], after[i]) >= kernel[i]:
            x, before[i], after[i] = padded(x, axis, before[i], after[i]), 0, 0
    sizes = dict(zip((-3, -2, -1), out, strict=True))
    return x.made(op, x.ending_in(-2, -1, -3), sizes, *inputs, sizes=[*kernel, *stride, *before, *after])


def dilated(weight: Value, axis: int, dilation: int) -> Value:
    size = weight.shape[axis]
    if dilation == 1 or size == 1:
        return weight
    spaced = padded(weight.split(axis, size, 1), axis + 1, 0, dilation - 1)
    whole = [*weight.shape[:axis], size * dilation, *weight.shape[axis + 1 :]]
    return spaced.reshaped(whole).sliced(axis, 0, (size - 1) * dilation + 1)


def by_channel(x: Value, weight: Value, out: Sizes, stride: Sizes, padding: Sizes) -> Value:
    """A depthwise convolution, as a sum of shifted images."""
    x = padded(padded(x, -2, padding[0], padding[0]), -1, padding[1], padding[1])
    terms = [
        stepped(stepped(x, -2, i, out[1], stride[0]), -1, j, out[2], stride[1])
        * weight.sliced(2, i, 1).sliced(3, j, 1).reshaped([out[0], 1, 1])
        for i in range(weight.shape[2])
        for j in range(weight.shape[3])
    ]
    return sum(terms[1:], terms[0])


@lowers("convolution")
def convolution(
    out: Result,
    x: Value,
    given: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    is_transposed: bool,
    _: Sizes,
    groups: int,
) -> Value:
    weight, sizes = out.value(given), list(out.shape[1:])
    if is_transposed or weight.rank > 4 or weight.batch:
        raise Lacking
    if weight.rank == 3:
        x, weight, sizes = (
            x.split(2, 1, x.shape[2]),
            weight.split(2, 1, weight.shape[2]),
            [sizes[0], 1, sizes[1]],
        )
        stride, padding, dilation = [1, *stride], [0, *padding], [1, *dilation]
    weight = dilated(dilated(weight, 2, dilation[0]), 3, dilation[-1])
    bias = out.value(0 if bias is None else bias).expanded(sizes[:1], None)
    stride, padding, inputs, outputs = both(stride), both(padding), weight.shape[1], sizes[0] // groups
    if groups > 1 and inputs == outputs == 1:
        biased: Value = by_channel(x, weight, sizes, stride, padding) + bias.reshaped([groups, 1, 1])
        return biased.reshaped(out.whole.shape)

    def of_group(i: int) -> Value:
        own = (one.sliced(0, i * outputs, outputs).arranged() for one in (weight, bias))
        image = x.sliced(1, i * inputs, inputs)
        return windows(image, "convolution", [outputs, *sizes[1:]], weight.shape[2:], stride, padding, *own)

    return joined(list(map(of_group, range(groups))), 1).reshaped(out.whole.shape)


@lowers("max_pool2d_with_indices")
def max_pool(
    out: Result, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, _: bool
) -> Any:
    if max(dilation) > 1:
        raise Lacking
    return windows(x, "max_pool", out.shape[-3:], both(kernel), both(stride or kernel), both(padding)), None


@lowers("avg_pool2d")
def average_pool(out: Result, x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, *options: Any) -> Value:
    ones, pool = torch.ones(1, *x.shape[-2:]), torch.nn.functional.avg_pool2d
    # The options only change what the sums are divided by.
    sums = pool(ones, kernel, stride, padding, options[0], divisor_override=1)
    factors = pool(ones, kernel, stride, padding, *options) / sums * math.prod(both(kernel))
    pooled = windows(x, "average_pool", out.shape[-3:], both(kernel), both(stride or kernel), both(padding))
    return pooled if torch.allclose(factors, torch.ones(())) else pooled * factors


@lowers("_adaptive_avg_pool2d", "upsample_nearest2d", "upsample_bilinear2d", "upsample_bicubic2d", whole=True)
def resized(out: Result, x: Value, *options: Any) -> Value:
    """Each is a weighted mean down the image, and then one across it."""
    height, width = x.shape[-2:]
    down = out.operation(torch.eye(height)[:, None, :, None].expand(-1, 1, -1, width), *options)[:, 0, :, 0]
    across = out.operation(torch.eye(width)[:, None, None, :].expand(-1, 1, height, -1), *options)[:, 0, 0, :]
    return mapped(mapped(x, -2, down.T), -1, across.T)


def normalised(x: Value, shape: Sizes, weight: Any, bias: Any, epsilon: float, centred: bool) -> Value:
    width, axes = math.prod(shape), x.ending_in(*range(-len(shape), 0))
    lines = [*x.sizes(axes[: -len(shape)]), width]
    affine = [lifted(x.record, given).expanded(shape, None).arranged() for given in (weight, bias)]
    inputs = [x.record.reshape(x.arranged(axes), lines), *(x.record.reshape(one, [width]) for one in affine)]
    node = x.record.add("normalise", lines, inputs, index=int(centred), values=[epsilon])
    return Value.of(x.record, node, x.shape, x.batch, axes)


def or_else(given: Any, number: float) -> Any:
    return number if given is None else given


@lowers("native_layer_norm")
def layer_norm(_: Result, x: Value, shape: Sizes, weight: Any, bias: Any, epsilon: float) -> Any:
    return normalised(x, shape, or_else(weight, 1), or_else(bias, 0), epsilon, True), None, None


@lowers("rms_norm", whole=True)
def rms_norm(_: Result, x: Value, shape: Sizes, weight: Any, epsilon: float | None) -> Value:
    return normalised(x, shape, or_else(weight, 1), 0, or_else(epsilon, torch.finfo().eps), False)


def of_channels(x: Value, given: Any, otherwise: float = 0) -> Any:
    """To broadcast along the second axis."""
    return otherwise if given is None else lifted(x.record, given).reshaped([x.shape[1], *[1] * (x.rank - 2)])


def in_groups(x: Value, weight: Any, bias: Any, groups: int, epsilon: float) -> Value:
    def of_group(each: Value) -> Value:
        channels = mean(each, range(2, x.rank))
        grouped = channels.split(1, groups, x.shape[1] // groups)
        return mean(grouped, [2]).expanded(grouped.shape, grouped.batch).reshaped(channels.whole_shape())

    centred = x - of_group(x)
    scale = rsqrt(of_group(centred * centred) + epsilon) * of_channels(x, weight, 1)
    result: Value = centred * scale + of_channels(x, bias)
    return result


@lowers("native_group_norm")
def group_norm(_: Result, x: Value, weight: Any, bias: Any, *sizes_and_epsilon: Any) -> Any:
    return in_groups(x, weight, bias, *sizes_and_epsilon[-2:]), None, None


@lowers("instance_norm", whole=True)
def instance_norm(_: Result, x: Value, weight: Any, bias: Any, running_mean: Any, *rest: Any) -> Value:
    if running_mean is not None:
        raise Misfit("it is an instance norm with running statistics; set track_running_stats=False")
    return in_groups(x, weight, bias, x.shape[1], rest[3])


@lowers("_native_batch_norm_legit_no_training")
def running_norm(_: Result, x: Value, weight: Any, bias: Any, centre: Any, variance: Any, *rest: Any) -> Any:
    scale = rsqrt(of_channels(x, variance) + rest[-1]) * of_channels(x, weight, 1)
    return x * scale + (of_channels(x, bias) - of_channels(x, centre) * scale), None, None


@lowers("_native_batch_norm_legit_functional")
def batch_norm(
    out: Result,
    x: Value,
    weight: Any,
    bias: Any,
    centre: Any,
    variance: Any,
    trains: bool,
    rate: float,
    epsilon: float,
) -> Any:
    if not trains:
        return *running_norm(out, x, weight, bias, centre, variance, epsilon), centre, variance
    axes = [0, *range(2, x.rank)]
    own_centre, size = mean(x, axes), count(x, axes)
    centred = x - own_centre
    own_variance = mean(centred * centred, axes)
    result = centred * (rsqrt(own_variance + epsilon) * of_channels(x, weight, 1)) + of_channels(x, bias)
    unbiased = own_variance * (size / clamp(out.value(size - 1), 1, None))
    running = (
        None if old is None else own.reshaped(x.shape[1:2]) * rate + old * (1 - rate)
        for old, own in ((centre, own_centre), (variance, unbiased))
    )
    return result, None, None, *running


lowers("_native_batch_norm_legit.no_stats")(
    lambda out, x, weight, bias, *rest: batch_norm(out, x, weight, bias, None, None, *rest)[:3]
)
