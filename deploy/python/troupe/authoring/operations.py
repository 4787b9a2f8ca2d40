"""The functions on values, by their names in <troupe/graph.hpp>."""

from collections.abc import Callable, Sequence

from .dialog import call
from .values import Count, Operand, Scalar, Value


def of_one_value(name: str, doc: str) -> Callable[[Value], Value]:
    def function(x: Value) -> Value:
        return call(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


exp = of_one_value("exp", "0 below -80 and level above 80, so that it never overflows.")
log = of_one_value("log", "The natural logarithm.")
sqrt = of_one_value("sqrt", "The square root.")
square = of_one_value("square", "x times x.")
abs = of_one_value("abs", "The size.")
sin = of_one_value("sin", "Of radians.")
floor = of_one_value("floor", "The whole number at or below.")
tanh = of_one_value("tanh", "The hyperbolic tangent.")
sigmoid = of_one_value("sigmoid", "1 / (1 + exp(-x)).")
relu = of_one_value("relu", "max(x, 0).")
elu = of_one_value("elu", "exp(x) - 1 below 0, and x above.")
gelu = of_one_value("gelu", "With the exact normal distribution.")
silu = of_one_value("silu", "x * sigmoid(x).")
stop_gradient = of_one_value("stop_gradient", "The same numbers, which no gradient passes through.")
log_sum_exp = of_one_value("log_sum_exp", "Over each row.")
log_softmax = of_one_value("log_softmax", "Over each row.")
softmax = of_one_value("softmax", "Over each row.")
mean = of_one_value(
    "mean",
    "Over the minibatch and the columns. It can only be scaled, added to others, minimised and reported.",
)
next_row = of_one_value("next_row", "In `prepare`: x[i + 1], and 0 in the last row.")
flatten = of_one_value("flatten", "To a vector. An image goes channel by channel.")


def equal(a: Operand, b: Operand) -> Value:
    return call("equal", a, b)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """`a` wherever the condition is not 0, and otherwise `b`."""
    return call("where", condition, a, b)


def min(a: Operand, b: Operand) -> Value:
    return call("min", a, b)


def max(a: Operand, b: Operand) -> Value:
    return call("max", a, b)


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    return call("clamp", x, low, high)


def huber(x: Value, delta: Scalar = 1) -> Value:
    """Half the square up to `delta`, and linear beyond."""
    return call("huber", x, delta)


def sum(x: Value, axis: int = -1) -> Value:
    """Within each row, as `average`, `highest` and `argmax` are."""
    return call("sum", x, axis)


def average(x: Value, axis: int = -1) -> Value:
    return call("average", x, axis)


def highest(x: Value, axis: int = -1) -> Value:
    return call("highest", x, axis)


def argmax(x: Value, axis: int = -1) -> Value:
    return call("argmax", x, axis)


def gather(x: Value, index: Value) -> Value:
    """Each row's number at its index."""
    return call("gather", x, index)


def one_hot(index: Value, width: Count) -> Value:
    return call("one_hot", index, width)


def slice(x: Value, first: Count, width: Count = 1, axis: int = -1) -> Value:
    return call("slice", x, first, width, axis)


def concatenate(parts: Sequence[Value], axis: int = -1) -> Value:
    return call("concatenate", parts, axis)


def ramp_sum(x: Value, limit: Operand, others: Value, weights: Operand) -> Value:
    """For each column of `x`: the weighted sum of how far it is above `others`, from 0 to the limit."""
    return call("ramp_sum", x, limit, others, weights)


def huber_sum(x: Value, limit: Operand, others: Value, weights: Operand) -> Value:
    """The same of that distance's Huber loss. A gradient passes only to `x`."""
    return call("huber_sum", x, limit, others, weights)


def scan(x: Value, factor: Operand) -> Value:
    """In `prepare`: y[i] = x[i] + factor[i] * y[i + 1], from the last row backwards."""
    return call("scan", x, factor)


def batch_mean(x: Value, counted: Operand) -> Value:
    """In `prepare`: each column's mean over the rows where `counted` is not 0."""
    return call("batch_mean", x, counted)
