"""Turns another library's data set into Troupe's columns. Troupe itself checks the values."""

import json
import socket
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import framing
from ..errors import Misfit, plainly
from .clocks import UNIX_TIMES
from .gathering import IN_FILE_ORDER, Reader
from .layouts import MEANINGS, as_steps, find_layout, rows_by_role
from .naming import FLAGS, folded, shown
from .ordering import Labels, Table, Unordered, flagged, in_episodes, runs_backwards

WIRE_TYPES = {"U8": "u1", "F32": "<f4", "F64": "<f8"}
PIECE_BYTES = 1 << 24


def put_in_order(table: Table, reader: Reader) -> None:
    times = table.pop("time", None)
    keys = [table.pop(role) for role in ("episode", "agent") if role in table]
    has_episodes = "episode" in reader.names
    has_agents = reader.needs_order and bool(keys) and (keys[-1] != keys[-1][0]).any()
    labels = Labels(
        keys if has_episodes or has_agents else [],
        times,
        reader.file_starts,
        trusts_times="time" in reader.naming.given,
        spans_files=bool(reader.writer) and has_episodes,
    )
    try:
        in_episodes(table, labels)
    except Unordered as error:
        name = shown(reader.names["time"])
        # With what it led to, a step stands on its own.
        stands_alone = not has_episodes and ("next_obs" in table or not reader.needs_order)
        changes = np.diff(np.asarray(times))
        rises = 2 * (changes < 0).sum() <= (changes > 0).sum()
        is_coarse = rises and (has_episodes or np.asarray(times).min() < UNIX_TIMES)
        if not stands_alone and not (is_coarse and reader.guesses_time(name)):
            raise Misfit(f'by the column "{name}", {error}. Or {IN_FILE_ORDER}') from None
        in_episodes(table, replace(labels, times=None))
    if reader.needs_order and "next_obs" not in table and runs_backwards(table):
        raise Misfit(
            "its episodes are flagged as over in their first rows. If the rows are newest first, name "
            f"their times in offline.columns.time; if a time counts down, {IN_FILE_ORDER}"
        )
    # Named episodes end where their names do, whatever the time limit.
    if has_episodes:
        table.setdefault("truncated", np.zeros_like(table["cut"]))


def in_steps(table: Table, reader: Reader) -> Table:
    layout = "steps" if "next_obs" in table else reader.task.get("layout") or ""
    if not layout and reader.is_strict and (layout := find_layout(table)) != "steps":
        reader.notes.append(f'read with offline.layout = "{layout}", since {MEANINGS[layout]}')
    rows = rows_by_role(table, layout) if layout in MEANINGS else {}
    for role in [role for role in table if role != "row"]:
        reader.refuse_holes(table, role, rows[role] if rows and role in ("action", "reward") else slice(None))
    if rows:
        return as_steps(table, rows)
    table["cut"] = flagged(table, "cut", "last")[:, None]
    return {role: column for role, column in table.items() if role not in ("first", "last")}


def read_table(task: Mapping[str, Any]) -> tuple[Table, Reader]:
    reader = Reader(task)
    table = reader.gather()
    for role in [role for role in FLAGS if role in table]:
        reader.refuse_holes(table, role)
    # Such a flag is also set at a time limit.
    done, cut = table["terminated"], table.get("truncated")
    if (
        folded(shown(reader.names.get("terminated", ""))) in ("done", "dones")
        and cut is not None
        and cut.shape == done.shape
    ):
        table["terminated"] = (done != 0) & (cut == 0)
    put_in_order(table, reader)
    table = in_steps(table, reader)
    if reader.is_strict:
        reader.refuse_rounding(table["obs"])
    if "truncated" in table and "episode" in reader.names:
        table["truncated"] = flagged(table, "truncated", "cut")[:, None]
    if len(reader.origins) == 1 and (numbers := reader.origins[0][2].row_numbers) is not None:
        table["row"] = numbers[table["row"]]
    return table, reader


def send_table(connection: socket.socket, task: Mapping[str, Any]) -> None:
    """Sends a header that lists the columns, and then the bytes of each in pieces."""
    with plainly():
        table, reader = read_table(task)
    entries: list[dict[str, Any]] = []
    for role, column in table.items():
        code = (
            "U8" if column.dtype in (np.uint8, np.bool_) else "F32" if column.dtype == np.float32 else "F64"
        )
        entries.append(
            {"role": role, "name": shown(reader.names.get(role, role)), "dtype": code, "shape": column.shape}
        )
    header = {"columns": entries, "writer": reader.writer, "notes": reader.notes}
    framing.send(connection, framing.OK, json.dumps(header, ensure_ascii=False).encode(errors="replace"))
    for entry in entries:
        numbers, dtype = table.pop(entry["role"]).ravel(), np.dtype(WIRE_TYPES[entry["dtype"]])
        count = PIECE_BYTES // dtype.itemsize
        for start in range(0, len(numbers), count):
            piece = np.ascontiguousarray(numbers[start : start + count], dtype)
            framing.send(connection, framing.OK, piece.data.cast("B"))
