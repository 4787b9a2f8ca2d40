"""Brings each episode's rows together and in order, and keeps one of the rows that were written twice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Misfit

Table = dict[str, NDArray[Any]]
Rows = NDArray[Any]


def first_rows(keys: Sequence[NDArray[Any]]) -> Rows:
    """For each row, the first that has all the same keys."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        numbers = numbers * len(key) + np.unique(key, return_inverse=True)[1]
        _, firsts, numbers = np.unique(numbers, return_index=True, return_inverse=True)
    return firsts[numbers]


def differ(column: NDArray[Any], rows: Rows, other: NDArray[Any], other_rows: Rows) -> Rows:
    left, right = column[rows], other[other_rows]
    unequal: Rows = ((left != right) & ((left == left) | (right == right))).any(1)
    return unequal


def alike(table: Table, rows: Rows, others: Rows) -> Rows:
    same: Rows = ~np.any([differ(column, rows, column, others) for column in table.values()], 0)
    return same


def once_by_time(table: Table, order: Rows, episodes: Rows, times: Rows) -> Rows:
    again = np.flatnonzero((np.diff(episodes[order]) == 0) & (np.diff(times[order]) == 0)) + 1
    if (clashes := again[~alike(table, order[again], order[again - 1])]).size:
        raise Misfit(
            f"row {order[clashes[0]]} repeats an episode and a time, with other values than row "
            f"{order[clashes[0] - 1]}; number each episode apart"
        )
    return np.delete(order, again)


def once_by_content(table: Table, order: Rows, episodes: Rows, file_starts: Sequence[int]) -> Rows:
    """Equal steps can follow each other, so an episode starts over only where it cannot be going on."""
    files = np.searchsorted(file_starts, order, "right")
    seams = np.flatnonzero((np.diff(episodes[order]) == 0) & (np.diff(files) != 0)) + 1
    before, after = order[seams - 1], order[seams]
    broken = np.any([table[role][before].any(1) for role in ("terminated", "truncated") if role in table], 0)
    if "next_obs" in table and table["next_obs"].shape == table["obs"].shape:
        broken |= differ(table["next_obs"], before, table["obs"], after)
    restarts = seams[broken & alike(table, after, episodes[after])]
    if not restarts.size:
        return order
    starts = np.flatnonzero(np.diff(episodes[order])) + 1
    kept: list[Rows] = []
    for run in np.split(order, np.union1d(starts, restarts)):
        shared = min(len(run), len(kept[-1])) if kept and episodes[run[0]] == episodes[kept[-1][0]] else 0
        if shared and alike(table, run[:shared], kept[-1][:shared]).all():
            kept[-1] = max(kept[-1], run, key=len)
        else:
            kept.append(run)
    return np.concatenate(kept)


def in_episodes(
    table: Table, keys: Sequence[NDArray[Any]], times: Rows | None, file_starts: Sequence[int]
) -> None:
    """Ends each episode at its last row, and at a gap in its times. "row" says where each row was."""
    episodes = first_rows(keys)
    if times is None:
        order = once_by_content(table, np.argsort(episodes, kind="stable"), episodes, file_starts)
    else:
        order = once_by_time(table, np.lexsort((times, episodes)), episodes, times)
    if not np.array_equal(order, np.arange(len(episodes))):
        for role, column in table.items():
            table[role] = column[order]
    ends = np.diff(episodes[order]) != 0
    if times is not None and times.dtype.kind != "f":
        ends |= np.diff(times[order]) != 1
    table["truncated"] = (table.get("truncated", 0) != 0) | np.append(ends, True)[:, None]
    table["row"] = order
