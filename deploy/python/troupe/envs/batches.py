"""Values of all a vector environment's copies at once: arrays or tensors, alone or in dicts and tuples."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .spaces import Row


def map_leaves(change: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: map_leaves(change, part) for key, part in batch.items()}
    return tuple(map_leaves(change, part) for part in batch) if isinstance(batch, tuple) else change(batch)


def leaves_in(batch: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, batch)
    return found


def is_tensor(value: Any) -> bool:
    """PyTorch's, which is never imported here."""
    return hasattr(value, "detach")


def array_of(value: Any) -> Any:
    """A tensor as NumPy's array, which shares its memory unless that is a GPU's. Anything else as it is."""
    if type(value) is np.ndarray or not is_tensor(value):
        return value
    return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)


def on_host(batch: Any) -> Any:
    return map_leaves(array_of, batch)


def is_by_copy(values: Any) -> bool:
    """Whether it has an object for each copy, where a batch would have an array for each part."""
    return isinstance(values, list) or (isinstance(values, np.ndarray) and values.dtype == object)


def info_column(infos: Any, name: str, rows: Row) -> Row:
    """Those copies' numbers under a key, which has dots if it is nested. `_KEY` says which have `KEY`."""
    if is_by_copy(infos):
        each = [info_column(infos[row] or {}, name, np.zeros(1, int)) for row in rows.tolist()]
        return np.concatenate([np.empty(0), *each])
    if not isinstance(infos, Mapping):
        return np.empty(0)
    key, _, inner = (name, "", "") if name in infos else name.partition(".")
    if key not in infos:
        return np.empty(0)
    if (present := infos.get(f"_{key}")) is not None:
        rows = rows[np.asarray(array_of(present), bool)[rows]]
    if inner:
        return info_column(infos[key], inner, rows)
    values = np.asarray(None if isinstance(infos[key], Mapping) else array_of(infos[key]))
    own = values[rows] if values.ndim else np.repeat(values, len(rows))
    return np.array([value for value in own if value is not None]) if own.dtype == object else own
