"""Brings each episode's rows together and in order, and keeps one of the rows that were written twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Misfit
from .clocks import UNIX_TIMES, gaps, is_regular

Table = dict[str, NDArray[Any]]
Rows = NDArray[Any]


class Unordered(Misfit):
    """The times do not say in which order the steps were taken."""


@dataclass
class Labels:
    keys: Sequence[NDArray[Any]]
    """Together they name each row's episode."""
    times: Rows | None
    file_starts: Sequence[int]
    trusts_times: bool = False
    """Whether the user has said that they are times."""
    spans_files: bool = False
    """Whether an episode's name is known to mean the same in every file."""


def flagged(table: Table, *roles: str) -> NDArray[np.bool_]:
    found = np.zeros(len(table["obs"]), bool)
    for role in table.keys() & roles:
        found |= (table[role] != 0).any(1)
    return found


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
    same: Rows = ~np.any(
        [differ(column, rows, column, others) for role, column in table.items() if role != "row"], 0
    )
    return same


def once_by_time(table: Table, order: Rows, episodes: Rows, times: Rows) -> Rows:
    again = np.flatnonzero((np.diff(episodes[order]) == 0) & (np.diff(times[order]) == 0)) + 1
    if (clashes := again[~alike(table, order[again], order[again - 1])]).size:
        row, earlier = table["row"][order[[clashes[0], clashes[0] - 1]]]
        raise Unordered(
            f"row {row} repeats an episode and a time, with other values than row {earlier}; number each "
            "episode apart"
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


def oldest_first(rows: Rows, episodes: Rows, times: Rows) -> tuple[Rows, bool]:
    """The rows, reversed if time mostly falls; and whether it then ever falls within an episode."""
    order = np.argsort(episodes, kind="stable")
    intervals = np.diff(times[rows[order]])[np.diff(episodes[order]) == 0]
    falls, rises = (intervals < 0).sum(), (intervals > 0).sum()
    return rows[::-1] if falls > rises else rows, min(falls, rises) > 0


def named_episodes(table: Table, rows: Rows, labels: Labels, times: Rows) -> tuple[Rows, Rows]:
    rows, is_shuffled = oldest_first(rows, first_rows([key[rows] for key in labels.keys]), times)
    if is_shuffled and not labels.spans_files:
        rows = rows[np.lexsort([*(key[rows] for key in labels.keys), times[rows]])]
    episodes = np.zeros(len(times), np.int64)
    episodes[rows] = first_rows([key[rows] for key in labels.keys])
    order = once_by_time(table, rows[np.lexsort((times[rows], episodes[rows]))], episodes, times)
    return order, np.diff(episodes[order]) == 0


def alternates(order: Rows, periods: Rows, restarts: int) -> bool:
    """Whether sorting has mixed two runs of a clock. Rows that only came late fill holes, a period apart."""
    jumps = np.abs(np.diff(order)) != 1
    return bool(jumps.sum() > 4 * restarts + 2 and np.minimum(periods[jumps], 1).mean() < 0.6)


def unnamed_episodes(table: Table, rows: Rows, labels: Labels, times: Rows) -> tuple[Rows, Rows]:
    """Time either runs through the whole table, or starts again with each episode."""
    rows = oldest_first(rows, np.zeros(len(rows)), times)[0]
    intervals = np.diff(times[rows])
    rises, restarts = intervals > 0, times[rows[1:]][intervals <= 0]
    if not rises.any():
        return rows, ~rises
    order = rows[np.argsort(times[rows], kind="stable")]
    again = np.flatnonzero(np.diff(times[order]) == 0) + 1
    counts_steps = bool(restarts.size) and (restarts == times[order[0]]).all() and again.size > 1
    is_one_clock = not counts_steps and alike(table, order[again], order[again - 1]).all()
    order = np.delete(order, again)
    closest = np.diff(times[order])
    period = np.median(intervals[rises])
    if (
        is_one_clock
        and np.median(closest) > 0.6 * period
        and not alternates(order, closest / period, len(restarts))
    ):
        return order, np.ones(len(closest), bool)
    stalls = (intervals == 0) & ~flagged(table, "terminated", "truncated")[rows[:-1]]
    if not (stalls & (times[rows[1:]] != times[order[0]])).any() and (counts_steps or rises.mean() > 0.7):
        return rows, rises
    if not is_one_clock:
        raise Unordered(
            "several of its rows have one time; name a column that tells their episodes apart in "
            "offline.columns.episode"
        )
    if not (labels.trusts_times or times.min() >= UNIX_TIMES or is_regular(closest)):
        raise Unordered(
            "its times rise and fall at random; name their column in offline.columns.time to sort the "
            "rows by it"
        )
    return order, np.ones(len(closest), bool)


def by_time(table: Table, labels: Labels, times: Rows, starts: Sequence[int]) -> tuple[Rows, Rows]:
    orders, ends = [], []
    for start, end in pairwise([*starts, len(times)]):
        arrange = named_episodes if labels.keys else unnamed_episodes
        order, joined = arrange(table, np.arange(start, end), labels, times)
        ticks = joined & (np.diff(times[order]) > 0)
        missing = gaps(times[order], ticks)
        if "next_obs" in table and table["next_obs"].shape == table["obs"].shape and not labels.spans_files:
            # A recorder that only paused has left out nothing.
            at = np.flatnonzero(missing)
            missing[at] = differ(table["next_obs"], order[at], table["obs"], order[at + 1])
        orders.append(order)
        ends.append(np.append(~joined | missing, True))
    return np.concatenate(orders), np.concatenate(ends)


def by_time_across_files(table: Table, labels: Labels, times: Rows) -> tuple[Rows, Rows]:
    """Files are joined only where their times show that an episode goes on."""
    if labels.spans_files or len(labels.file_starts) == 1:
        return by_time(table, labels, times, [0])
    order, ends = by_time(table, labels, times, labels.file_starts)
    try:
        together, together_ends = by_time(table, labels, times, [0])
    except Unordered:
        return order, ends
    is_fewer = together_ends.sum() < ends.sum() and len(np.unique(times)) > 1
    return (together, together_ends) if is_fewer else (order, ends)


def by_name(table: Table, labels: Labels) -> tuple[Rows, Rows]:
    rows = np.arange(len(table["obs"]))
    files = np.searchsorted(labels.file_starts, rows, "right")
    episodes = first_rows(labels.keys or [files])
    # Files that number their episodes anew have the same numbers at their starts, or far apart.
    firsts = episodes[list(labels.file_starts)]
    if not labels.spans_files and (len(set(firsts)) < len(firsts) or (np.diff(episodes) < 0).any()):
        episodes = first_rows([*labels.keys, files])
    order = once_by_content(table, np.argsort(episodes, kind="stable"), episodes, labels.file_starts)
    return order, np.append(np.diff(episodes[order]) != 0, True)


def in_episodes(table: Table, labels: Labels) -> None:
    """Adds "cut", after an episode's last row and at a gap in its times."""
    if labels.times is not None:
        order, ends = by_time_across_files(table, labels, labels.times)
    elif labels.keys or len(labels.file_starts) > 1:
        order, ends = by_name(table, labels)
    else:
        order = np.arange(len(table["obs"]))
        ends = order == order[-1]
    if not np.array_equal(order, np.arange(len(table["obs"]))):
        for role, column in table.items():
            table[role] = column[order]
    ends[:-1] |= flagged(table, "first")[1:]
    table["cut"] = ends[:, None]


def runs_backwards(table: Table) -> bool:
    """Whether episodes are flagged as over in their first rows, and not in their last."""
    ends, over = flagged(table, "cut"), flagged(table, "terminated", "truncated")
    starts = np.append(True, ends[:-1])
    first, last = over[starts & ~ends], over[ends & ~starts]
    return bool(first.sum() > max(2, first.size / 2, 4 * last.sum()) and over[~starts].mean() < 0.1)
