"""Turns another library's data set into Troupe's columns. Troupe itself checks the values."""

import json
import math
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import framing
from .columns import Budget
from .errors import Misfit
from .flattening import Flattener, Space, parts_of
from .ordering import in_episodes
from .sources import open_columns

# Troupe's own, and those of Minari, D4RL and RLlib.
USUAL_NAMES = {
    "obs": ["obs", "observations", "observation"],
    "next_obs": ["next_obs", "next_observations", "new_obs", "next_observation"],
    "action": ["action", "actions"],
    "reward": ["reward", "rewards"],
    "terminated": ["terminated", "terminateds", "terminations", "terminals", "dones", "done"],
    "truncated": ["truncated", "truncateds", "truncations", "timeouts"],
    "mask": ["mask", "action_mask"],
    "next_mask": ["next_mask", "next_action_mask"],
    "episode": ["episode", "episode_id", "eps_id"],
    "time": ["time", "t"],
    "agent": ["agent_index"],
}
REQUIRED = ["obs", "action", "reward", "terminated"]
MASKS = ["mask", "next_mask"]
LABELS = ["episode", "agent", "time"]
# Columns that tell RLlib's batches and episodes from other tables.
RLLIB_MARKS = ["new_obs", "eps_id", "unroll_id", "agent_index"]
WIRE_TYPES = {"U8": "u1", "F32": "<f4", "F64": "<f8"}
PIECE_BYTES = 1 << 24


def find_names(columns: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, str]:
    has = "it has " + ", ".join(f'"{name}"' for name in list(columns)[:40])
    for role, name in given.items():
        if role not in USUAL_NAMES:
            raise Misfit(f'offline.columns has "{role}", and takes {", ".join(USUAL_NAMES)}')
        if name not in columns:
            raise Misfit(f'it has no column "{name}", which offline.columns.{role} names; {has}')
    found = {
        role: next((name for name in names if name in columns), "") for role, names in USUAL_NAMES.items()
    }
    names = {role: name for role, name in (found | dict(given)).items() if name}
    if missing := [role for role in REQUIRED if role not in names]:
        raise Misfit(f'it has no column "{missing[0]}": name its own in offline.columns.{missing[0]}; {has}')
    return names


def without_mask(table: dict[str, Any], role: str, mask_role: str, space: Space) -> None:
    """As the bridge does with an environment's observations."""
    column = table.get(role)
    if isinstance(column, Mapping) and "action_mask" in column:
        rest = {key: column[key] for key in column if key != "action_mask"}
        table.setdefault(mask_role, column["action_mask"])
        alone = len(rest) == 1 and rest.keys() != parts_of(space).keys()
        table[role] = next(iter(rest.values())) if alone else rest


def labels_of(column: Any, name: str, role: str) -> NDArray[Any]:
    """One for each row: a number, or but for a time a text."""
    array = np.asarray(None if isinstance(column, Mapping) else column)
    if array.ndim == 0 or array.size != len(array) or (role == "time" and array.dtype.kind not in "iufMm"):
        raise Misfit(f'the column "{name}" does not hold one {role} for each row')
    if array.dtype == object and len({isinstance(label, str) for label in array.flat}) > 1:
        raise Misfit(f'the column "{name}" mixes numbers and texts')
    return array.ravel().astype(float) if array.dtype.kind in "Mm" else array.ravel()


def read_table(task: Mapping[str, Any]) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    budget = Budget(task.get("most_bytes", math.inf))
    usual = [name for role, names in USUAL_NAMES.items() if role not in task["columns"] for name in names]
    wanted = {*usual, *(str(name).partition("/")[0] for name in task["columns"].values())}
    columns = open_columns(Path(task["path"]), wanted, budget)
    names = find_names(columns, task["columns"])
    unused = ([] if task["masked"] else MASKS) + ([] if "episode" in names else LABELS)
    given = {role: columns[name] for role, name in names.items() if role not in unused}
    labels = {role: labels_of(given.pop(role), names[role], role) for role in LABELS if role in given}
    observation, action = task["observation"], task.get("action", {})
    if task["masked"]:
        without_mask(given, "obs", "mask", observation)
        without_mask(given, "next_obs", "next_mask", observation)
    flattener = Flattener(budget, sorted_keys=any(name in columns for name in RLLIB_MARKS))
    spaces = {"obs": observation, "next_obs": observation, "action": action}
    table = {}
    for role in list(given):
        column, name = given.pop(role), names.get(role, role)
        if role in MASKS:
            table[role] = flattener.mask(column, name, action)
        else:
            table[role] = flattener.flat(column, name, spaces.get(role, {}))
    rows = len(table["obs"])
    for role, column in (table | labels).items():
        if len(column) != rows:
            name = names.get(role, role)
            raise Misfit(f'the column "{name}" has {len(column)} rows, and "{names["obs"]}" has {rows}')
    # Such a flag is also set at a time limit.
    done, cut = table["terminated"], table.get("truncated")
    if names["terminated"] in ("done", "dones") and cut is not None and cut.shape == done.shape:
        table["terminated"] = (done != 0) & (cut == 0)
    if labels:
        times = labels.pop("time", None)
        in_episodes(table, list(labels.values()), times, columns.file_starts)
    return table, names


def send_table(connection: socket.socket, task: Mapping[str, Any]) -> None:
    """Sends a header that lists the columns, and then the bytes of each in pieces."""
    try:
        table, names = read_table(task)
    except ImportError:
        raise
    except Exception as error:
        raise Misfit(str(error) or type(error).__name__) from error
    header: list[dict[str, Any]] = []
    for role, column in table.items():
        code = (
            "U8" if column.dtype in (np.uint8, np.bool_) else "F32" if column.dtype == np.float32 else "F64"
        )
        header.append({"role": role, "name": names.get(role, role), "dtype": code, "shape": column.shape})
    framing.send(connection, framing.OK, json.dumps(header).encode())
    for entry in header:
        numbers, dtype = table.pop(entry["role"]).ravel(), np.dtype(WIRE_TYPES[entry["dtype"]])
        count = PIECE_BYTES // dtype.itemsize
        for start in range(0, len(numbers), count):
            piece = np.ascontiguousarray(numbers[start : start + count], dtype)
            framing.send(connection, framing.OK, piece.data.cast("B"))
