"""Distributions over actions, by their names in <troupe/distributions.hpp>."""

from typing import NamedTuple

from .dialog import Handle, call
from .inputs import Graph
from .values import Value


class Sample(NamedTuple):
    action: Value
    log_prob: Value


class Distribution(Handle):
    __slots__ = ()

    def sample(self, g: Graph) -> Sample:
        """Each call draws anew. A gradient passes through a continuous action."""
        both: list[Value] = call("sample", self)
        return Sample(*both)

    def mode(self) -> Value:
        return call("mode", self)

    def log_prob(self, action: Value) -> Value:
        return call("log_prob", self, action)

    def entropy(self) -> Value:
        return call("entropy", self)

    def log_probs(self) -> Value:
        """Of every choice, where the action is one choice."""
        return call("log_probs", self)


class Categorical(Distribution):
    __slots__ = ()

    def __init__(self, logits: Value, mask: Value | None = None) -> None:
        self._become(call("Categorical", logits, mask))


class Gaussian(Distribution):
    __slots__ = ()

    def __init__(self, mean: Value, log_std: Value) -> None:
        self._become(call("Gaussian", mean, log_std))


class SquashedGaussian(Distribution):
    """A Gaussian passed through tanh. `outputs` are the means, and then the logs of the deviations."""

    __slots__ = ()

    def __init__(self, outputs: Value) -> None:
        self._become(call("SquashedGaussian", outputs))


class ProductDistribution(Distribution):
    """Independent parts, whose actions follow one another."""

    __slots__ = ()

    def __init__(self, *parts: Distribution) -> None:
        self._become(call("ProductDistribution", parts))


def best_allowed(scores: Value, mask: Value | None) -> Value:
    """The index of the first of the highest scores that the mask allows."""
    return call("best_allowed", scores, mask)
