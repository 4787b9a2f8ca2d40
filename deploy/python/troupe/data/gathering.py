"""Gathers a data set's files into one flat table, with a column for each role and the rows as they came."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Misfit
from .clocks import UNIX_TIMES, as_times
from .columns import Budget, Columns
from .flattening import Flattener, Space, numbers_of, parts_of
from .layouts import MEANINGS
from .naming import LABELS, MASKS, OUTCOMES, Naming, Source, folded, names_in, shown
from .ordering import Table
from .sources import Found, Sources

# Columns that tell RLlib's batches and episodes from other tables. Only RLlib itself writes the later ones.
RLLIB_MARKS = ["new_obs", "eps_id", "unroll_id", "agent_index"]
IN_FILE_ORDER = 'offline.columns.time = "" takes the rows in the order of the file'


def without_mask(table: dict[str, Any], role: str, mask_role: str, space: Space) -> None:
    """As the bridge does with an environment's observations."""
    column = table.get(role)
    if isinstance(column, Mapping) and "action_mask" in column:
        rest = {key: column[key] for key in column if key != "action_mask"}
        table.setdefault(mask_role, column["action_mask"])
        alone = len(rest) == 1 and rest.keys() != parts_of(space).keys()
        table[role] = next(iter(rest.values())) if alone else rest


def labels_of(column: Any, name: str, role: str) -> NDArray[Any]:
    """One for each row: a number or a text."""
    array = np.asarray(None if isinstance(column, Mapping) else column)
    if array.ndim == 0 or array.size != len(array):
        raise Misfit(f'the column "{name}" does not hold one {role} for each row')
    if array.dtype == object and len({isinstance(label, str) for label in array.flat}) > 1:
        raise Misfit(f'the column "{name}" mixes numbers and texts')
    if role == "time":
        return as_times(array.ravel(), name)
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise Misfit(f'the column "{name}" has no value in row {np.isnan(array).argmax()}')
    return array.ravel().astype(float) if array.dtype.kind in "Mm" else array.ravel()


def is_sensor(values: NDArray[Any], name: str) -> bool:
    """Whether a column with a time's name holds something else. `T` is also a temperature's letter."""
    changes = np.diff(values)
    if not changes.size or values.min() >= UNIX_TIMES:
        return False
    if name == "T":
        return bool(np.mean(np.abs(changes) == 1) < 0.8)
    return bool(0.3 < np.mean(changes < 0) < 0.7 and (values % 1 != 0).any())


class Reader:
    """Reads one entry of `offline.path`."""

    def __init__(self, task: Mapping[str, Any]) -> None:
        self.task = task
        self.budget = Budget(task.get("most_bytes", math.inf))
        self.naming = Naming(task["columns"], task.get("needs_outcomes", True))
        self.opener = Sources(self.naming, self.budget, task.get("decimal", ""))
        self.notes = self.opener.notes
        # A run of an earlier release resumes on what it read then.
        self.is_strict = task.get("version", math.inf) > 2
        # Cloning pairs each action with its own row's observation, in any order.
        self.needs_order = self.is_strict and (self.naming.needs_outcomes or task.get("layout") in MEANINGS)
        self.names: dict[str, Source] = {}
        self.writer = ""
        self.file_starts: list[int] = []
        # For each table that was read: its first row, its file's name in a folder, and its description.
        self.origins: list[tuple[int, str, Columns]] = []

    def sources(self) -> Iterator[Found]:
        return self.opener.at(Path(self.task["path"]))

    def column(self, columns: Columns, source: Source, space: Space) -> Any:
        if isinstance(source, str):
            return columns[source]
        parts = parts_of(space)
        if isinstance(source, dict):
            return {key: self.column(columns, part, parts.get(key, {})) for key, part in source.items()}
        by_name = {folded(name): name for name in source}
        if parts and by_name.keys() == set(map(folded, parts)):
            return {key: columns[by_name[folded(key)]] for key in parts}
        pieces = [numbers_of(columns[name], name) for name in source]
        if len(pieces) == 1:
            return pieces[0]
        return Flattener(self.budget, False).side_by_side(
            [piece.reshape(len(piece), -1) for piece in pieces], shown(source)
        )

    def guesses_time(self, name: str) -> bool:
        return "time" not in self.naming.given and folded(name) != "time" and name != "t"

    def label(self, columns: Columns, name: str, role: str) -> NDArray[Any] | None:
        """None for a column that was only guessed to hold times, and does not."""
        is_guess = role == "time" and self.guesses_time(name)
        try:
            found = labels_of((columns.read_label or columns.__getitem__)(name), name, role)
        except Misfit as error:
            if role == "time" and (not self.needs_order or (is_guess and not columns.read_label)):
                self.notes.append(f"took the rows in the order of the file, since {error}")
                return None
            raise Misfit(f"{error}; {IN_FILE_ORDER}" if role == "time" else str(error)) from None
        return None if is_guess and is_sensor(found, name) else found

    def flat_table(self, columns: Columns, names: Mapping[str, Source]) -> Table:
        task = self.task
        observation, action = task["observation"], task.get("action", {})
        spaces = {"obs": observation, "next_obs": observation, "action": action}
        unused = LABELS + ([] if task["masked"] else MASKS)
        given = {
            role: self.column(columns, source, spaces.get(role, {}))
            for role, source in names.items()
            if role not in unused
        }
        if task["masked"]:
            without_mask(given, "obs", "mask", observation)
            without_mask(given, "next_obs", "next_mask", observation)
        sorted_keys = any(name in columns for name in RLLIB_MARKS)
        table = {}
        for role in list(given):
            source = names.get(role, role)
            flattener = Flattener(
                self.budget, sorted_keys and isinstance(source, str), may_be_blank=role == "action"
            )
            if role in MASKS:
                table[role] = flattener.mask(given.pop(role), shown(source), action)
            else:
                table[role] = flattener.flat(given.pop(role), shown(source), spaces.get(role, {}))
        for role in [role for role in LABELS if role in names]:
            if (found := self.label(columns, shown(names[role]), role)) is not None:
                table[role] = found
        rows = len(table["obs"])
        for role, column in table.items():
            if len(column) != rows:
                name = shown(names.get(role, role))
                raise Misfit(
                    f'the column "{name}" has {len(column)} rows, and "{shown(names["obs"])}" has {rows}'
                )
        table |= {role: np.zeros((rows, 1), bool) for role in OUTCOMES if role not in table}
        return table | {"row": np.arange(rows)}

    def gather(self) -> Table:
        """All the files, one below the other."""
        tables: list[Table] = []
        rows = 0
        try:
            for columns, names in self.sources():
                tables.append(self.flat_table(columns, names))
                tables[-1]["row"] += rows
                self.names = self.names or names
                self.check_alike(tables[0], tables[-1])
                if columns.spaces or any(name in columns for name in RLLIB_MARKS[1:]):
                    self.writer = "minari" if columns.spaces else "rllib"
                self.file_starts += [rows + start for start in columns.file_starts]
                self.origins.append((rows, self.opener.file, replace(columns, read=str, read_label=None)))
                rows += len(tables[-1]["row"])
        except Misfit as error:
            raise Misfit(f"{self.opener.file}: {error}" if self.opener.file else str(error)) from None
        self.file_starts = sorted(set(self.file_starts) - {rows})
        if len(tables) == 1:
            return tables[0]
        for role in ["episode", "agent"]:
            if role in tables[0] and len({table[role].dtype.kind in "OUS" for table in tables}) > 1:
                for table in tables:
                    table[role] = table[role].astype(str)
        return {role: np.concatenate([table.pop(role) for table in tables]) for role in list(tables[0])}

    def check_alike(self, first: Table, other: Table) -> None:
        if odd := sorted(first.keys() ^ other.keys()):
            raise Misfit(
                f'only some of the folder\'s files have a column for "{odd[0]}"; list them in offline.path'
            )
        for role, column in first.items():
            if column.shape[1:] != other[role].shape[1:]:
                raise Misfit(
                    f'its "{role}" has {other[role].shape[1]} numbers in a row, and that of the '
                    f"first file {column.shape[1]}"
                )

    def refuse_holes(self, table: Table, role: str, rows: Any = slice(None)) -> None:
        column = table[role]
        if column.dtype.kind != "f" or not (holes := np.isnan(column)[rows]).any():
            return
        at, place = np.argwhere(holes)[0]
        row = table["row"][rows][at]
        start, file, columns = next(origin for origin in reversed(self.origins) if origin[0] <= row)
        number = row - start if columns.row_numbers is None else columns.row_numbers[row - start]
        raise Misfit(
            f'{file + ": " if file else ""}the column "{self.name_at(role, place, column.shape[1])}" '
            f"has {'no value' if columns.has_nulls else 'nan'} in row {number}"
        )

    def refuse_rounding(self, observations: NDArray[Any]) -> None:
        """Observations are stored as float32, which keeps seven digits."""
        if observations.itemsize < 8 or not np.isfinite(observations).all():
            return
        low, high = observations.min(0).astype(float), observations.max(0).astype(float)
        size, spread = np.maximum(-low, high), high - low
        if (lost := (size >= 1e6) & (spread > 1e-13 * size) & (spread < 1e-6 * size)).any():
            place = lost.argmax()
            raise Misfit(
                f'the column "{self.name_at("obs", place, len(lost))}" is about {size[place]:.3g} at '
                f"index {place} and changes by only {spread[place]:.3g}, which float32 cannot tell apart; "
                "subtract a reference value, or leave it out"
            )

    def name_at(self, role: str, place: Any, width: int) -> str:
        source = self.names.get(role, role)
        return (
            names_in(source)[int(place)]
            if isinstance(source, list) and len(source) == width
            else shown(source)
        )
