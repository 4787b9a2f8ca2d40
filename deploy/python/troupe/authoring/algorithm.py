"""The class that every algorithm in Python derives from."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from . import options
from .dialog import call, perform, running
from .distributions import Distribution
from .inputs import Agent, At, Graph
from .models import ModelSpec, Training
from .values import Value

METHODS = ("model", "training", "act", "explain", "close", "prepare", "loss")
# The built-in methods use their own, so one that took their place would be passed over.
HELPERS = ("action_distribution", "state_value", "q_values")
NOT_OFFERED = {
    "declare": "declare options as attributes, with troupe.Option",
    "suit": "give `defaults`",
    "plan": "set `learns_from`, and the options",
}


class Algorithm:
    """Its methods are called only to record them. The record is then all that trains, resumes and exports.

    `self.NAME` is the setting `algorithm.NAME`, whether a `troupe.Option` or its base has declared that.
    """

    learns_from: ClassVar[str] = "trajectories"
    """Or "replay", or "data" for `offline.path`. A built-in algorithm has its own."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """For settings of the algorithm, the model or replay, by their dotted keys. They add to those of its
    bases, and None takes one of those away."""
    info_columns: ClassVar[Sequence[str]] = ()
    """Keys of the environment's `info`, which come with each step as the columns "info/KEY"."""
    replay_columns: ClassVar[Sequence[str]] = ()
    """Those of the columns that `act` defines which replay keeps."""
    _built_in: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        passed_over = dict.fromkeys(HELPERS if cls._built_in else HELPERS[:1], "give yours another name")
        for name, advice in (NOT_OFFERED | passed_over).items():
            if name in vars(cls):
                raise TypeError(f"Troupe would never call {cls.__name__}.{name}; {advice}")
        if cls._built_in and "learns_from" in vars(cls):
            raise TypeError(f"{cls._built_in} decides what {cls.__name__} learns from; remove learns_from")
        if len({vars(base)["_built_in"] for base in cls.__mro__ if vars(base).get("_built_in")}) > 1:
            raise TypeError(f"{cls.__name__} can derive from only one built-in algorithm")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or running.get() is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return options.read(options.key_of(name))

    def option(self, key: str) -> Any:
        """Any setting, such as "model.hidden"."""
        return options.read(key)

    def model(self, agent: Agent) -> ModelSpec:
        """From nothing, it has the networks "policy" and "critic" that `action_distribution` and
        `state_value` take."""
        return call("base.model")

    def training(self) -> Training:
        """The parameter groups."""
        return call("base.training")

    def act(self, g: Graph, explore: bool) -> Value:
        """The action for each observation, with continuous bounds at -1 and 1. From nothing, it samples from
        `action_distribution` and records the column "log_prob"."""
        return call("base.act", explore)

    def explain(self, g: Graph) -> None:
        """Defines what `troupe act` and exports give beside the action, such as "value"."""
        perform("base.explain")

    def close(self, g: Graph) -> None:
        """Defines the columns of `act` in a trajectory's closing rows, where they are otherwise 0."""
        perform("base.close")

    def prepare(self, g: Graph) -> None:
        """Defines columns over a whole trajectory, such as advantages."""
        perform("base.prepare")

    def loss(self, g: Graph) -> None:
        """Says what is minimised and reported."""
        perform("base.loss")

    def start_model(self, agent: Agent) -> ModelSpec:
        """A model with only the encoders and the trunk that the config and the observation call for."""
        return call("start_model")

    def action_distribution(self, g: Graph, observation: Value | None = None) -> Distribution:
        """That of the network "policy"."""
        return call("action_distribution", observation)

    def state_value(self, g: Graph, observation: Value | None = None) -> Value:
        """That of the network "critic"."""
        return call("state_value", observation)

    def q_values(self, g: Graph, observation: Value | None = None, at: At = At.current) -> Value:
        """Of each choice, under DQN and its kin, whose network "q" may give only a part of them."""
        return call("q_values", observation, at)

    @classmethod
    def _declaration(cls) -> list[Any]:
        """algorithms/recorded/declaration.cpp reads it."""
        attributes: dict[str, Any] = {}
        defaults: dict[str, Any] = {}
        for base in reversed(cls.__mro__[:-1]):
            attributes |= vars(base)
            defaults |= vars(base).get("defaults", {})
        defaults = {key: value for key, value in defaults.items() if value is not None}
        if not cls._built_in and cls.learns_from not in ("trajectories", "replay", "data"):
            raise ValueError(
                f'learns_from must be "trajectories", "replay" or "data", not {cls.learns_from!r}'
            )
        own = [one for one in attributes.values() if isinstance(one, options.Option)]
        plain = [
            name for name, one in attributes.items() if isinstance(one, int | float | str | list | tuple)
        ]
        return [
            cls._built_in or cls.learns_from,
            [name for name in METHODS if attributes[name] is not vars(Algorithm)[name]],
            [[one.key.partition(".")[2], *one.declaration] for one in own],
            [[key, options.toml_of(value)] for key, value in defaults.items()],
            *(
                [names] if isinstance(names, str) else names
                for names in (cls.info_columns, cls.replay_columns)
            ),
            [
                name.removesuffix("_")
                for name in plain
                if not name.startswith("_") and name not in vars(Algorithm)
            ],
        ]

    @classmethod
    def _serve(cls, connection: Any) -> BaseException | None:
        from .serving import serve_method

        return serve_method(connection, cls)
