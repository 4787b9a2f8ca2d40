"""A model's networks and tensors, and the groups that they are trained in."""

from collections.abc import Callable, Sequence
from typing import Any

from .dialog import Handle, call, current, perform
from .layers import HIDDEN_GAIN, Scope, Shape, first_values
from .values import Count, Number, Scalar, Schedule, Value


class NetworkSpec(Handle):
    """Layers that follow one another: `NetworkSpec("q", inputs).linear(64).activate("relu").linear(1, 1)`."""

    __slots__ = ()

    def __init__(self, name: str, inputs: Count) -> None:
        self._become(call("NetworkSpec", name, inputs))

    def _then(self, layer: str, *arguments: Any) -> "NetworkSpec":
        perform(f"NetworkSpec.{layer}", self, *arguments)
        return self

    def linear(self, outputs: Count, gain: Scalar = HIDDEN_GAIN) -> "NetworkSpec":
        return self._then("linear", outputs, gain)

    def activate(self, activation: str) -> "NetworkSpec":
        return self._then("activate", activation)

    def layer_norm(self) -> "NetworkSpec":
        return self._then("layer_norm")

    def concatenate(self, width: Count) -> "NetworkSpec":
        """Takes a further input, after the activations."""
        return self._then("concatenate", width)

    def lstm(self, units: Count) -> "NetworkSpec":
        """Only in the network called "trunk", as a GRU is."""
        return self._then("lstm", units)

    def gru(self, units: Count) -> "NetworkSpec":
        return self._then("gru", units)

    def add(self, name: str, layer: Callable[[Scope, Value], Value]) -> "NetworkSpec":
        """Any function as a layer, whose tensors are called `NAME.*` in the whole model."""
        layers = current().layers
        layers.append(layer)
        return self._then("add", name, len(layers) - 1)


class ModelSpec(Handle):
    __slots__ = ()

    def features(self) -> Number:
        """The width of `Graph.features`."""
        return call("ModelSpec.features", self, False)

    def critic_features(self) -> Number:
        return call("ModelSpec.features", self, True)

    def add(self, network: NetworkSpec) -> None:
        perform("ModelSpec.add", self, network)

    def add_head(self, name: str, outputs: Count, gain: Scalar = 0.01, extra_inputs: Count = 0) -> None:
        """An MLP of `model.hidden` on `Graph.features`, and on a second input of `extra_inputs`."""
        perform("ModelSpec.add_head", self, name, outputs, gain, extra_inputs)

    def add_critic(self, name: str, outputs: Count = 1, extra_inputs: Count = 0) -> None:
        """The same on `Graph.critic_features`, which follows `model.critic_inputs` and its kin."""
        perform("ModelSpec.add_critic", self, name, outputs, extra_inputs)

    def add_tensor(
        self, name: str, shape: Shape = 1, *, constant: Scalar = 0, deviation: Scalar = 0, values: Any = None
    ) -> None:
        perform("ModelSpec.add_tensor", self, name, shape, *first_values(0, constant, deviation, values))


class Training(Handle):
    __slots__ = ()

    def add_group(
        self,
        name: str,
        parts: Sequence[str],
        *,
        learning_rate: Scalar | Schedule | None = None,
        period: Count = 1,
        max_gradient_norm: Scalar | None = None,
        weight_decay: Scalar | None = None,
        target_tau: Scalar | None = None,
        target_period: Count | None = None,
    ) -> None:
        """These networks and tensors are clipped and optimised apart, in one update of `period`. What is not
        given is as for the rest. Either of the last two gives them target networks."""
        settings = [learning_rate, period, max_gradient_norm, weight_decay, target_tau, target_period]
        perform("Training.add_group", self, name, [parts] if isinstance(parts, str) else parts, *settings)
