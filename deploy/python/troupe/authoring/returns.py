"""Returns and advantages over a trajectory, for `prepare`. `value` is that of every row's observation."""

from typing import NamedTuple

from .dialog import call
from .inputs import Graph
from .values import Scalar, Value


class Estimate(NamedTuple):
    advantage: Value
    target: Value


def td_error(g: Graph, value: Value, gamma: Scalar) -> Value:
    return call("td_error", value, gamma)


def gae(g: Graph, value: Value, gamma: Scalar, lambda_: Scalar, *, reward: Value | None = None) -> Estimate:
    """Generalised advantage estimation, of the trajectory's rewards or of others."""
    both: list[Value] = call("gae", value, gamma, lambda_, reward)
    return Estimate(*both)


def vtrace(
    g: Graph, value: Value, ratio: Value, gamma: Scalar, lambda_: Scalar, rho: Scalar = 1, c: Scalar = 1
) -> Estimate:
    both: list[Value] = call("vtrace", value, ratio, gamma, lambda_, rho, c)
    return Estimate(*both)


def standardised(g: Graph, x: Value, least: Scalar = 0) -> Value:
    """To mean 0 and deviation 1 over the steps. A deviation below `least` counts as that."""
    return call("standardised", x, least)


def explained_variance(g: Graph, value: Value, target: Value) -> Value:
    return call("explained_variance", value, target)


def importance_weight(g: Graph) -> Value:
    """In a loss: what undoes the bias of prioritised replay for each row; otherwise 1."""
    return call("importance_weight")
