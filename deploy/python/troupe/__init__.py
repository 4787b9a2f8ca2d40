"""Troupe from Python: `train`, `sweep`, `load` and `evaluate`; `Algorithm`, to write one; and `Client`, for
simulators.

The first four need the compiled runtime, which `troupe-rl` has and `troupe-client` does not.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from .client import Client, End, Event, Refused, Start, Step

if TYPE_CHECKING:
    from . import algorithms, graph
    from .authoring.algorithm import Algorithm
    from .authoring.options import Option
    from .runtime.command import TrainingError
    from .runtime.conformance import check_algorithm
    from .runtime.evaluation import evaluate
    from .runtime.policy import Policy, load
    from .runtime.training import Run, sweep, train

__all__ = ["Algorithm", "Client", "End", "Event", "Option", "Refused", "Start", "Step", "algorithms", "graph"]
if TYPE_CHECKING or importlib.util.find_spec(".runtime._native", __name__):
    __all__ += ["Policy", "Run", "TrainingError", "check_algorithm", "evaluate", "load", "sweep", "train"]

_HOMES = {
    "Algorithm": "authoring.algorithm",
    "Option": "authoring.options",
    "TrainingError": "runtime.command",
    "check_algorithm": "runtime.conformance",
    "evaluate": "runtime.evaluation",
    **dict.fromkeys(["Policy", "load"], "runtime.policy"),
    **dict.fromkeys(["Run", "sweep", "train"], "runtime.training"),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name in ("algorithms", "graph"):
        return importlib.import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'troupe' has no attribute {name!r}")
    if name not in __all__:
        raise ImportError(
            f"troupe.{name} needs the compiled runtime; install troupe-rl in place of troupe-client"
        )
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
