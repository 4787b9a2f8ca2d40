"""What `env.schedule` sets on a vector environment, for all its copies at once."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import Misfit
from .batches import is_tensor
from .games import layers

Setter = Callable[[float], None]


def like(old: Any, value: float) -> float:
    return int(value) if type(old) is int and float(value).is_integer() else value


def setter_on(holder: Any, path: list[str]) -> Setter | None:
    """The path leads through attributes and the keys of dicts."""
    name, *rest = path
    is_table = isinstance(holder, Mapping)
    if not (name in holder if is_table else hasattr(holder, name)):
        return None
    old = holder[name] if is_table else getattr(holder, name)
    if rest:
        return setter_on(old, rest)
    if isinstance(old, np.ndarray) or is_tensor(old):
        return lambda value: (holder[name] if is_table else getattr(holder, name)).__setitem__(..., value)
    store = holder.__setitem__ if is_table else lambda key, value: setattr(holder, key, value)
    return lambda value: store(name, like(old, value))


def path_in(env: Any, name: str) -> list[str]:
    """The managers of Isaac Lab and mjlab work from their own copies of the settings under `cfg`."""
    first, group, *rest = [*name.split("."), ""]
    manager = f"{group.removesuffix('s')}_manager"
    if first != "cfg" or not hasattr(env, manager):
        return name.split(".")
    if group == "observations":
        raise Misfit(
            f"env.schedule has {name!r}, and the simulator reads its observations' settings only once"
        )
    return [manager, "cfg", *rest[:-1]]


def set_each(setters: list[Setter], value: float) -> None:
    for setter in setters:
        setter(value)


def setter_for(env: Any, name: str) -> Setter | None:
    """The innermost layer's attribute; or where single environments are stepped side by side, each one's."""
    inner = [*layers(env)]
    if each := getattr(inner[-1], "env_method", None) or getattr(inner[-1], "call", None):
        is_of_single_ones = hasattr(inner[-1], "envs") or hasattr(inner[-1], "processes")
        if is_of_single_ones and all(each("has_wrapper_attr", name)):
            old = each("get_wrapper_attr", name)[0]
            return lambda value: each("set_wrapper_attr", name, like(old, value))
    # Isaac Gym's are only handles.
    copies = [one for one in getattr(inner[-1], "envs", []) if "." in name and hasattr(one, "step")]
    if own := [setter for copy in copies if (setter := setter_for(copy, name))]:
        return functools.partial(set_each, own)
    return next(filter(None, (setter_on(layer, path_in(layer, name)) for layer in inner[::-1])), None)
