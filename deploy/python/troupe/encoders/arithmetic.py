"""ATen's operations that go element by element or along an axis, and its noise."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch

from ..errors import Misfit
from .table import LOWERINGS, Result, lowers
from .values import Lacking, MixesRows, Value, elementwise, equal, row_of, where

ACTIVATIONS = {"tanh": 0, "relu": 1, "elu": 3, "gelu": 4, "silu": 5, "sigmoid": 6}


def activate(x: Value, name: str) -> Value:
    return elementwise("activate", x, index=ACTIVATIONS[name])


def exp(x: Value) -> Value:
    return elementwise("exp", x)


def log(x: Value) -> Value:
    return elementwise("log", x)


def sin(x: Value) -> Value:
    return elementwise("sin", x)


def floor(x: Value) -> Value:
    return elementwise("floor", x)


def rsqrt(x: Value) -> Value:
    return 1 / elementwise("sqrt", x)


def sqrt(x: Value) -> Value:
    """Its gradient at 0 is 0, as that of a norm or a standard deviation is in PyTorch."""
    return where(x, elementwise("sqrt", where(x, x, 1)), 0)


def sign(x: Value) -> Value:
    return (x > 0) - (x < 0)


def truth(x: Value) -> Value:
    return where(x, 1, 0)


def truncated(x: Value) -> Value:
    return floor(x * sign(x)) * sign(x)


def clamp(x: Value, low: Any, high: Any) -> Value:
    x = x if low is None else where(x < low, low, x)
    return x if high is None else where(x > high, high, x)


def as_type(x: Value, dtype: Any) -> Value:
    """Whole numbers and truth values are floats too."""
    return x if dtype.is_floating_point else truth(x) if dtype == torch.bool else truncated(x)


def of_truths(out: Result, result: Value) -> Value:
    if out.whole.dtype != torch.bool:
        raise Lacking
    return result


def sum_of(out: Result, x: Value) -> Value:
    return truth(x) if out.whole.dtype == torch.bool else x


for activation in ("tanh", "relu", "silu", "sigmoid"):
    lowers(activation, whole=True)(lambda _, x, name=activation: activate(x, name))
for function in (exp, log, sin, floor, sqrt, rsqrt, sign):
    lowers(function.__name__)(lambda _, x, function=function: function(x))
LOWERINGS.update(
    abs=lambda _, x: x * sign(x),
    add=lambda out, x, y, alpha=1: sum_of(out, x + y * alpha),
    bitwise_and=lambda out, x, y: of_truths(out, x * y),
    bitwise_not=lambda out, x: of_truths(out, 1 - x),
    bitwise_or=lambda out, x, y: of_truths(out, truth(x + y)),
    ceil=lambda _, x: -floor(-x),
    clamp=lambda _, x, low, high: clamp(x, low, high),
    cos=lambda _, x: sin(x + math.pi / 2),
    eq=lambda _, x, y: equal(x, y),
    expm1=lambda _, x: exp(x) - 1,
    ge=lambda _, x, y: 1 - (x < y),
    gt=lambda _, x, y: x > y,
    hardtanh=lambda _, x, low, high: where(x > low, where(x < high, x, high), low),
    isinf=lambda _, x: equal(x, math.inf) + equal(x, -math.inf),
    isnan=lambda _, x: 1 - equal(x, x),
    le=lambda _, x, y: 1 - (x > y),
    leaky_relu=lambda _, x, slope: x * where(x > 0, 1, slope),
    log1p=lambda _, x: log(x + 1),
    log2=lambda _, x: log(x) / math.log(2),
    log10=lambda _, x: log(x) / math.log(10),
    logical_and=lambda out, x, y: where(x, truth(out.value(y)), 0),
    logical_not=lambda _, x: equal(x, 0),
    logical_or=lambda out, x, y: where(x, 1, truth(out.value(y))),
    lt=lambda _, x, y: x < y,
    maximum=lambda _, x, y: clamp(x, y, None),
    minimum=lambda _, x, y: clamp(x, None, y),
    mul=lambda _, x, y: x * y,
    ne=lambda _, x, y: 1 - equal(x, y),
    neg=lambda _, x: -x,
    reciprocal=lambda _, x: 1 / x,
    remainder=lambda _, x, y: x - floor(x / y) * y,
    sub=lambda _, x, y, alpha=1: x - y * alpha,
    trunc=lambda _, x: truncated(x),
    where=lambda _, condition, x, y: where(condition, x, y),
)


@lowers("div")
def divide(_: Result, x: Value, y: Any, rounding: str | None = None) -> Value:
    return x / y if rounding is None else floor(x / y) if rounding == "floor" else truncated(x / y)


@lowers("pow")
def power(_: Result, x: Any, exponent: Any) -> Value:
    if isinstance(x, (int, float)) and x > 0:
        return exp(exponent * math.log(x))
    if not isinstance(exponent, (int, float)) or abs(exponent) > 16 or exponent == 0:
        raise Lacking
    if exponent < 0:
        return 1 / power(_, x, -exponent)
    if exponent == int(exponent):
        product: Value = functools.reduce(operator.mul, [x] * int(exponent))
        return product
    return sqrt(x) if exponent == 0.5 else where(x, exp(log(where(x, x, 1)) * exponent), 0)


@lowers("elu", whole=True)
def elu(_: Result, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if alpha == input_scale == 1:
        return activate(x, "elu") * scale
    return where(x > 0, x, activate(x * input_scale, "elu") * alpha) * scale


@lowers("gelu")
def gelu(_: Result, x: Value, approximate: str) -> Value:
    if approximate == "none":
        return activate(x, "gelu")
    return x * activate((x * x * 0.044715 + 1) * x * math.sqrt(8 / math.pi), "sigmoid")


def axes_of(x: Value, dims: int | Sequence[int] | None) -> list[int]:
    return [dims % x.rank] if isinstance(dims, int) else [dim % x.rank for dim in dims or range(x.rank)]


def context(x: Value) -> int:
    if not x.record.training:
        raise MixesRows
    return x.record.add("context", [3])


def over_rows(x: Value) -> Value:
    """The sum over the minibatch's steps, which only training has."""
    counted = Value.of(x.record, x.record.add("slice", [1], [context(x)], index=2, sizes=[0]), [], None)
    rows = where(counted, x, 0)
    return Value.of(x.record, rows.made("total", rows.order, {}).node, rows.shape, None, rows.order)


def total(x: Value, axes: Sequence[int]) -> Value:
    """It leaves them a size of 1."""
    own = Value(x.record, x.node, x.shape, x.order, None).reduced("sum", axes)
    return (
        over_rows(own)
        if any(map(x.is_batch, axes))
        else Value(x.record, own.node, own.shape, own.order, x.batch)
    )


def count(x: Value, axes: Sequence[int]) -> Any:
    """How many numbers `total` adds up."""
    places = math.prod(x.sizes(axes))
    if not any(map(x.is_batch, axes)):
        return places
    return clamp(over_rows(Value.of(x.record, x.record.constant([1], []), [], None)), 1, None) * places


def mean(x: Value, axes: Sequence[int]) -> Value:
    scaled: Value = total(x, axes) * (1 / count(x, axes))
    return scaled


@lowers("sum")
def lower_sum(out: Result, x: Value, dims: Any = None, *_: Any) -> Value:
    return total(x, axes_of(x, dims)).reshaped(out.whole.shape)


@lowers("mean")
def lower_mean(out: Result, x: Value, dims: Any = None, *_: Any) -> Value:
    return mean(x, axes_of(x, dims)).reshaped(out.whole.shape)


@lowers("var.correction")
def variance(out: Result, x: Value, dims: Any, correction: float | None, *_: Any) -> Value:
    axes = axes_of(x, dims)
    centred = x - mean(x, axes)
    freedom = count(x, axes) - (1 if correction is None else correction)
    spread: Value = total(centred * centred, axes) / freedom
    return spread.reshaped(out.whole.shape)


@lowers("amax")
def highest(out: Result, x: Value, dims: Any, *_: Any) -> Value:
    return x.reduced("highest", axes_of(x, dims)).reshaped(out.whole.shape)


@lowers("argmax")
def argmax(out: Result, x: Value, dim: int | None, *_: Any) -> Value:
    if dim is None:
        raise Lacking
    return out.filled(0) if x.shape[dim] == 1 else x.reduced("argmax", [dim]).reshaped(out.whole.shape)


lowers("amin")(lambda out, x, *rest: -highest(out, -x, *rest))
lowers("argmin")(lambda out, x, *rest: argmax(out, -x, *rest))
lowers("max.dim")(lambda out, x, *rest: (highest(out, x, *rest), argmax(out, x, *rest)))
lowers("min.dim")(lambda out, x, *rest: (-highest(out, -x, *rest), argmax(out, -x, *rest)))
lowers("any")(lambda out, x, dims=None, *_: highest(out, truth(x), dims))


@lowers("_softmax")
def softmax(_: Result, x: Value, axis: int, *__: Any) -> Value:
    return x.made("softmax", x.ending_in(axis), {})


@lowers("_log_softmax")
def log_softmax(_: Result, x: Value, axis: int, *__: Any) -> Value:
    shifted = x - elementwise("stop_gradient", x.reduced("highest", [axis]))
    return shifted - log(exp(shifted).reduced("sum", [axis]))


def uniform(like: Value) -> Value:
    record = like.record
    if not record.training:
        raise Misfit("it draws random numbers in evaluation mode, and acting must give the same each time")
    if not like.batch:
        raise Misfit("it draws random numbers that the batch's rows share")
    node = record.add("random", like.sizes(like.order), [context(like)], index=len(record.nodes))
    return Value(record, node, like.shape, like.order, like.batch) * record.noise


def dropout(x: Value, rate: float) -> Value:
    return x if rate == 0 else x * where(uniform(x) < 1 - rate, 1 / (1 - rate) if rate < 1 else 0, 0)


def shaped(out: Result) -> Value:
    return Value.of(out.record, 0, *row_of(out.whole.shape))


@lowers("randn", "randn_like")
def normal(out: Result, *_: Any) -> Value:
    """Box and Muller 1958."""
    return sqrt(log(1 - uniform(shaped(out))) * -2) * sin(uniform(shaped(out)) * math.tau)


lowers("native_dropout")(lambda _, x, rate, train: (dropout(x, 0 if train is False else rate), None))
lowers("rand", "rand_like")(lambda out, *_: uniform(shaped(out)))
lowers("uniform", whole=True)(lambda out, _, low, high, *__: uniform(shaped(out)) * (high - low) + low)
lowers("bernoulli.p", whole=True)(lambda out, _, chance, *__: uniform(shaped(out)) < chance)
lowers("bernoulli.default", whole=True)(lambda out, chances, *_: uniform(shaped(out)) < chances)
