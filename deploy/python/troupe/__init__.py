"""Troupe from Python: `train`, `sweep`, `load` and `evaluate`; and `Client`, for simulators.

All but the client need the compiled runtime, which `troupe-rl` has and `troupe-client` does not.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from .client import Client, End, Event, Refused, Start, Step

if TYPE_CHECKING:
    from .runtime.command import TrainingError
    from .runtime.evaluation import evaluate
    from .runtime.policy import Policy, load
    from .runtime.training import Run, sweep, train

__all__ = ["Client", "End", "Event", "Refused", "Start", "Step"]
if TYPE_CHECKING or importlib.util.find_spec(".runtime._native", __name__):
    __all__ += ["Policy", "Run", "TrainingError", "evaluate", "load", "sweep", "train"]

_HOMES = {
    "TrainingError": "command",
    "evaluate": "evaluation",
    **dict.fromkeys(["Policy", "load"], "policy"),
    **dict.fromkeys(["Run", "sweep", "train"], "training"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'troupe' has no attribute {name!r}")
    if not importlib.util.find_spec(".runtime._native", __name__):
        raise ImportError(
            f"troupe.{name} needs the compiled runtime; install troupe-rl in place of troupe-client"
        )
    return getattr(importlib.import_module(f".runtime.{_HOMES[name]}", __name__), name)
