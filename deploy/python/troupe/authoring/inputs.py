"""The graph that a method is given: where values come from, and where results go."""

from collections.abc import Sequence
from enum import Enum

from .dialog import Handle, call, perform
from .values import Count, Operand, Scalar, Value


class At(str, Enum):
    """Which weights a network or a tensor is taken at. Only `current` ones get a gradient."""

    current = "current"
    frozen = "frozen"
    target = "target"


class NetworkMode(str, Enum):
    """For batch norm and dropout. `usual` is training in a loss, but for a target network."""

    usual = "usual"
    acting = "acting"
    training = "training"


class Agent(Handle):
    """The spaces of the policy that is being recorded."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return call("Agent.get", self, "name")

    @property
    def masked(self) -> bool:
        return call("Agent.get", self, "masked")

    @property
    def observation_size(self) -> int:
        """The numbers of a flat observation, where a choice is one."""
        return call("Agent.get", self, "observation_size")

    @property
    def action_size(self) -> int:
        """The width of an action, where a choice is one number."""
        return call("Agent.get", self, "action_size")

    @property
    def continuous_size(self) -> int:
        """How many of those are continuous. The model sees their bounds as -1 and 1."""
        return call("Agent.get", self, "continuous_size")

    @property
    def choices(self) -> list[int]:
        """For each number of an action, how many choices it has; 0 where it is continuous."""
        return call("Agent.get", self, "choices")

    @property
    def total_choices(self) -> int:
        return sum(self.choices)


class Graph(Handle):
    __slots__ = ()

    def agent(self) -> Agent:
        return call("agent")

    def constant(self, numbers: Scalar | Sequence[Scalar]) -> Value:
        return call("constant", numbers)

    def scheduled(self, option: Operand) -> Value:
        """An option with `schedule=True` is a value already."""
        return option if isinstance(option, Value) else self.constant(option)

    def step_weight(self) -> Value:
        """One over the number of steps in the minibatch; in `prepare`, in the batch."""
        return call("step_weight")

    def normal(self, width: Count) -> Value:
        return call("normal", width)

    def uniform(self, width: Count) -> Value:
        return call("uniform", width)

    def pink(self, width: Count) -> Value:
        """In `act`: standard normal noise that is correlated over each agent's steps."""
        return call("pink", width)

    def column(self, name: str, width: Count = 1) -> Value:
        """Such as "reward", "discount" under replay, "info/KEY", or one that was given to `define`."""
        return call("column", name, width)

    def observation(self) -> Value:
        return call("observation")

    def next_observation(self) -> Value:
        """Under replay."""
        return call("next_observation")

    def action(self) -> Value:
        return call("action")

    def mask(self) -> Value | None:
        """1 for each allowed choice."""
        return call("mask")

    def next_mask(self) -> Value | None:
        return call("next_mask")

    def is_step(self) -> Value:
        """In a trajectory: 1 for a step, and 0 for the row that closes a segment."""
        return call("is_step")

    def features(self, observation: Value, at: At = At.current) -> Value:
        """What the encoders and the trunk make of it. Heads take this."""
        return call("features", observation, at)

    def critic_features(self, observation: Value, at: At = At.current) -> Value:
        """The same for what `add_critic` has made."""
        return call("critic_features", observation, at)

    def network(
        self,
        name: str,
        inputs: Value | Sequence[Value],
        at: At = At.current,
        mode: NetworkMode = NetworkMode.usual,
    ) -> Value:
        return call("network", name, [inputs] if isinstance(inputs, Value) else inputs, at, mode)

    def parameter(self, name: str, at: At = At.current) -> Value:
        """One of the model's tensors, flat."""
        return call("parameter", name, at)

    def define(self, name: str, value: Value) -> None:
        """Makes a column: in `act` one that is recorded with each step, in `prepare` one for the loss."""
        perform("define", name, value)

    def minimise(self, loss: Value) -> None:
        """Adds its mean to what the optimiser minimises."""
        perform("minimise", loss)

    def report(self, name: str, value: Operand) -> None:
        """Logs its mean as a metric."""
        perform("report", name, value)

    def prioritise(self, error: Value) -> None:
        """Each row's error, for prioritised replay."""
        perform("prioritise", error)
