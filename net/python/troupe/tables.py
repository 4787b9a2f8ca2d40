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
from .errors import Misfit
from .sources import Budget, open_columns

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
}
REQUIRED = ["obs", "action", "reward", "terminated"]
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


def flattened(column: Any, name: str, space: Mapping[str, Any] | None = None) -> NDArray[Any]:
    """[rows, numbers], with the parts in the order of the space, and an image's channels first."""
    parts = {part["name"]: part for part in (space or {}).get("parts", [])}
    if isinstance(column, Mapping):
        if missing := [key for key in parts if key not in column]:
            raise Misfit(f'the column "{name}" has no part "{missing[0]}"')
        # Without a space, as Gymnasium orders a Dict's parts or a Tuple's.
        keys = list(parts) or sorted(column, key=lambda key: (int(key) if key.isdigit() else 0, key))
        pieces = [flattened(column[key], f"{name}/{key}", parts.get(key)) for key in keys]
        if len({len(piece) for piece in pieces}) != 1:
            raise Misfit(f'the parts of the column "{name}" differ in length')
        return np.hstack(pieces)
    array = np.asarray(column)
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise Misfit(f'the column "{name}" does not hold rows of numbers')
    image = tuple(space["shape"]) if space and space["kind"] == "image" else None
    if image and array.shape[1:] == (*image[1:], image[0]) != image:
        array = array.transpose(0, 3, 1, 2)
    return array.reshape(len(array), -1)


def without_mask(table: dict[str, Any], role: str, mask_role: str) -> None:
    """As the bridge does with an environment's observations."""
    column = table.get(role)
    if isinstance(column, Mapping) and "action_mask" in column:
        rest = {key: column[key] for key in column if key != "action_mask"}
        table.setdefault(mask_role, column["action_mask"])
        table[role] = next(iter(rest.values())) if len(rest) == 1 else rest


def in_episodes(
    table: dict[str, NDArray[Any]], episodes: NDArray[Any], times: NDArray[Any] | None
) -> NDArray[Any]:
    """Brings each episode's rows together, and ends it at its last. Returns where each row was."""
    _, first_rows, numbers = np.unique(episodes, return_index=True, return_inverse=True)
    starts = first_rows[numbers]
    order = np.lexsort((np.arange(len(starts)) if times is None else times, starts))
    if (np.diff(order) != 1).any():
        table.update({role: column[order] for role, column in table.items()})
    ends = np.append(np.diff(starts[order]) != 0, True)
    if times is not None:
        gaps = np.append(np.diff(times[order]), 1)
        if (repeats := order[1:][(gaps == 0)[:-1] & ~ends[:-1]]).size:
            raise Misfit(f"row {repeats[0]} repeats an episode and a time; number each episode apart")
        ends |= (gaps != 1) & (times.dtype.kind != "f")
    table["truncated"] = (table["truncated"] != 0) | ends[:, None]
    return order


def read_table(task: Mapping[str, Any]) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    columns = open_columns(Path(task["path"]), Budget(task.get("most_bytes", math.inf)))
    names = find_names(columns, task["columns"])
    given = {role: columns[name] for role, name in names.items()}
    episodes, times = given.pop("episode", None), given.pop("time", None)
    if task["masked"]:
        without_mask(given, "obs", "mask")
        without_mask(given, "next_obs", "next_mask")
    table = {
        role: flattened(column, names.get(role, role), task["observation"] if role.endswith("obs") else None)
        for role, column in given.items()
    }
    rows = len(table["obs"])
    table.setdefault("truncated", np.zeros((rows, 1), bool))
    for role, column in {**table, "episode": episodes, "time": times}.items():
        if column is not None and len(column) != rows:
            name = names.get(role, role)
            raise Misfit(f'the column "{name}" has {len(column)} rows, and "{names["obs"]}" has {rows}')
    # Such a flag is also set at a time limit.
    if names["terminated"] in ("done", "dones") and table["terminated"].shape == table["truncated"].shape:
        table["terminated"] = (table["terminated"] != 0) & (table["truncated"] == 0)
    if episodes is not None:
        table["row"] = in_episodes(table, np.ravel(episodes), None if times is None else np.ravel(times))
    return table, names


def send_table(connection: socket.socket, task: Mapping[str, Any]) -> None:
    """Sends a header that lists the columns, and then the bytes of each in pieces."""
    try:
        table, names = read_table(task)
    except ImportError:
        raise
    except Exception as error:
        raise Misfit(str(error) or type(error).__name__) from error
    header = []
    for role, column in table.items():
        small = column.dtype in (np.uint8, np.bool_)
        code, dtype = (
            ("U8", "u1") if small else ("F32", "<f4") if column.dtype == np.float32 else ("F64", "<f8")
        )
        table[role] = np.ascontiguousarray(column, dtype)
        header.append({"role": role, "name": names.get(role, role), "dtype": code, "shape": column.shape})
    framing.send(connection, framing.OK, json.dumps(header).encode())
    for column in table.values():
        data = column.data.cast("B")
        for start in range(0, len(data), PIECE_BYTES):
            framing.send(connection, framing.OK, data[start : start + PIECE_BYTES])
