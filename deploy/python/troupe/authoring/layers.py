"""Layers, by their names in <troupe/layers.hpp>. A layer is a function of a scope and a value."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .dialog import Handle, call, perform
from .values import Count, Operand, Scalar, Value

HIDDEN_GAIN = math.sqrt(2)
Shape: TypeAlias = Count | Sequence[Count]


def first_values(gain: Scalar, constant: Scalar, deviation: Scalar, values: Any) -> list[Any]:
    return [gain, constant, deviation, None if values is None else np.ravel(values)]


class Scope(Handle):
    """A layer's place in a network. The layer is called twice: to record acting, and to record training."""

    __slots__ = ()

    def __truediv__(self, part: str) -> "Scope":
        return call("Scope./", self, part)

    def parameter(
        self,
        name: str,
        shape: Shape,
        *,
        gain: Scalar = 0,
        constant: Scalar = 0,
        deviation: Scalar = 0,
        values: Any = None,
    ) -> Value:
        """A trained tensor: orthogonal with a `gain`, or else `values`, or else normal about a `constant`."""
        return call("Scope.parameter", self, name, shape, *first_values(gain, constant, deviation, values))

    def buffer(self, name: str, shape: Shape, *, constant: Scalar = 0, values: Any = None) -> Value:
        """One that is saved with the weights, and that only `assign` changes."""
        return call("Scope.buffer", self, name, shape, *first_values(0, constant, 0, values))

    def assign(self, buffer: Value, value: Value) -> None:
        perform("Scope.assign", self, buffer, value)

    def training(self) -> bool:
        return call("Scope.training", self)

    def constant(self, numbers: Scalar | Sequence[Scalar]) -> Value:
        return call("Scope.constant", self, numbers)

    def uniform(self, shape: Shape) -> Value:
        return call("Scope.uniform", self, shape)

    def batch_average(self, x: Value) -> Value:
        return call("Scope.batch_average", self, x)


def linear(s: Scope, x: Value, outputs: Count, gain: Scalar = HIDDEN_GAIN) -> Value:
    return call("linear", s, x, outputs, gain)


def convolution(
    s: Scope, image: Value, channels: Count, kernel: Shape, stride: Shape = 1, padding: Shape = 0
) -> Value:
    """An image is [height, width, channels]."""
    return call("convolution", s, image, channels, kernel, stride, padding, padding)


def embedding(s: Scope, indices: Value, count: Count, width: Count) -> Value:
    return call("embedding", s, indices, count, width)


def layer_norm(s: Scope, x: Value) -> Value:
    return call("layer_norm", s, x)


def rms_norm(s: Scope, x: Value) -> Value:
    return call("rms_norm", s, x)


def group_norm(s: Scope, x: Value, groups: Count) -> Value:
    return call("group_norm", s, x, groups)


def batch_norm(s: Scope, x: Value, momentum: Scalar = 0.1, epsilon: Scalar = 1e-5) -> Value:
    return call("batch_norm", s, x, momentum, epsilon)


def dropout(s: Scope, x: Value, rate: Scalar) -> Value:
    return call("dropout", s, x, rate)


def attention(s: Scope, x: Value, heads: Count, present: Value | None = None) -> Value:
    """Self-attention among [entities, width]. `present` is 0 for those to leave out."""
    return call("attention", s, x, heads, present)


def attend(queries: Value, keys: Value, values: Value, allowed: Value | None = None) -> Value:
    return call("attend", queries, keys, values, allowed)


def normalise(
    x: Value, weight: Operand = 1, bias: Operand = 0, centred: bool = True, epsilon: Scalar = 1e-5
) -> Value:
    return call("normalise", x, weight, bias, centred, epsilon)


def max_pool(image: Value, kernel: Shape, stride: Shape = 1, padding: Shape = 0) -> Value:
    return call("max_pool", image, kernel, stride, padding, padding)


def average_pool(image: Value, kernel: Shape, stride: Shape = 1, padding: Shape = 0) -> Value:
    return call("average_pool", image, kernel, stride, padding, padding)


def matmul(a: Value, b: Value) -> Value:
    return call("matmul", a, b)


def reshape(x: Value, shape: Shape) -> Value:
    return call("reshape", x, shape)


def transpose(x: Value, order: Sequence[int]) -> Value:
    return call("transpose", x, order)


def broadcast(x: Value, shape: Shape) -> Value:
    return call("broadcast", x, shape)


def pad(x: Value, axis: int, before: Count, after: Count, filling: Scalar = 0) -> Value:
    return call("pad", x, axis, before, after, filling)
