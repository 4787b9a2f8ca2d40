"""The settings that a class declares."""

import json
import math
import numbers
from collections.abc import Sequence
from typing import Any

from .dialog import call


def toml_of(value: Any) -> str:
    if hasattr(value, "tolist"):
        return toml_of(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_of, value))}]"
    if isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, numbers.Real):
        return str(int(value)) if isinstance(value, numbers.Integral) else repr(float(value))
    raise TypeError(f"a setting is a number, a flag, a string or a list, and no {type(value).__name__}")


def key_of(attribute: str) -> str:
    """A last underscore keeps a name apart from Python's own, as in `lambda_`."""
    return f"algorithm.{attribute.removesuffix('_')}"


def read(key: str) -> Any:
    found: list[Any] = call("option", key)
    if not found:
        raise AttributeError(f"the algorithm has no attribute of that name, and no setting {key}")
    return found[0]


class Option:
    """As the attribute NAME of an algorithm, it declares `algorithm.NAME`, of its default's type.

    With `schedule`, it may be given as [[env_steps, value], ...]. No resume may change a `fixed` one.
    """

    def __init__(
        self,
        default: bool | int | float | str | Sequence[Any],
        help: str = "",
        *,
        low: float = -math.inf,
        high: float = math.inf,
        choices: Sequence[str] | None = None,
        schedule: bool = False,
        fixed: bool = False,
    ) -> None:
        is_list = isinstance(default, list | tuple)
        kinds = {
            "schedule": schedule or (is_list and any(isinstance(item, list | tuple) for item in default)),  # type: ignore[union-attr]
            "list": is_list,
            "bool": isinstance(default, bool),
            "str": isinstance(default, str),
            "int": isinstance(default, numbers.Integral),
        }
        kind = next((name for name, holds in kinds.items() if holds), "float")
        if kind == "list" and not all(isinstance(item, numbers.Integral) for item in default):  # type: ignore[union-attr]
            raise TypeError(f"an option's list holds only whole numbers, and not {default!r:.80}")
        self.declaration = [kind, toml_of(default), help, low, high, choices, fixed]

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = key_of(name)

    def __get__(self, algorithm: object, owner: type | None = None) -> Any:
        return self if algorithm is None else read(self.key)
