"""CSV files, as programs write them and as spreadsheets save them."""

import csv
import io
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as compute
import pyarrow.csv

from ..errors import Misfit, NoSteps, refusing
from .cells import Cells, is_value, mask_of, proven_marks
from .clocks import looks_like_time
from .columns import Budget, Columns
from .naming import Naming, spellings

SEPARATORS = ",;\t|"
# The headings must be within both.
HEAD_ROWS, HEAD_CHARACTERS = 200, 1 << 22
BLOCK_BYTES = 1 << 24
# A file is held as bytes, as text, and as cells.
COPIES = 4
# What starts a last row that sums up the others.
TOTALS = {"total", "totals", "sum", "summe", "gesamt", "somme", "average", "mean"}


@dataclass
class Head:
    separator: str
    headings: list[str]
    length: int = 0
    """In characters, up to the first row of data."""
    rows: int = 0
    first: Sequence[str] = ()
    has_units: bool = False


def rows_of(text: str, separator: str) -> list[tuple[list[str], int]]:
    """The first few, each with where it ends."""
    stream, rows = io.StringIO(text[:HEAD_CHARACTERS], newline=""), []
    try:
        for row in itertools.islice(
            csv.reader(stream, delimiter=separator, skipinitialspace=True), HEAD_ROWS
        ):
            rows.append(([cell.strip() for cell in row], stream.tell()))
    except csv.Error:
        pass  # Another separator may suit the quotes.
    return rows


def find_head(text: str, naming: Naming) -> Head:
    """The headings are the row that names most of the wanted columns, whatever stands above it."""
    tables = {separator: rows_of(text, separator) for separator in SEPARATORS}
    scores = [
        (len({cell for cell in row if cell in naming}), sum(map(bool, row)), -number, separator)
        for separator, rows in tables.items()
        for number, (row, _) in enumerate(rows)
        if any(row)
    ]
    if not scores:
        raise NoSteps("it is empty")
    *_, above, separator = max(scores)
    (headings, end), *below = tables[separator][-above:]
    if all(map(is_value, filter(None, headings))):
        raise NoSteps("it has no row of headings; add one that names the columns")
    head = Head(separator, headings, end, 1 - above)
    used = [place for place, heading in enumerate(headings) if heading in naming]
    for row, end in below:
        cells = [row[place] for place in used if place < len(row)]
        is_units = any(row) and not head.has_units and bool(used) and not any(map(is_value, cells))
        if any(row) and not is_units:
            head.first = row
            break
        head.length, head.rows, head.has_units = end, head.rows + 1, head.has_units or is_units
    return head


def width_of(head: Head) -> int:
    """A separator may end the headings and not the rows, or the reverse."""
    headings, first = head.headings, head.first
    return (
        len(first)
        if first and not any(headings[len(first) :]) and not any(first[len(headings) :])
        else len(headings)
    )


def read_body(body: bytes, head: Head, places: Sequence[int]) -> tuple[dict[int, Any], Any]:
    """The trimmed texts of the columns at those places, and each row's number as a spreadsheet shows it."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_other_width(row: Any) -> str:
        if row.text.strip(f'{head.separator} \t"\x1a'):
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(body),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, column_names=list(map(str, range(width_of(head))))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=head.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(map(str, places)),
                column_types={str(place): pyarrow.large_string() for place in places},
            ),
        )
    except pyarrow.ArrowInvalid:
        if not ragged:
            raise
        raise Misfit(
            f"row {head.rows + ragged[0].number} has {ragged[0].actual_columns} cells, where "
            f"{ragged[0].expected_columns} are needed: {ragged[0].text:.100}"
        ) from None
    texts = {
        place: compute.utf8_trim(table[str(place)].combine_chunks(), ' \t\u00a0\ufeff"') for place in places
    }
    return texts, np.delete(np.arange(table.num_rows + len(skipped)), np.array(skipped, int)) + head.rows + 1


def every(texts: dict[int, Any], wanted: Sequence[str]) -> Any:
    """The rows whose cells are those texts."""
    return np.all([mask_of(compute.equal(column, wanted[place])) for place, column in texts.items()], 0)


def open_csv(path: Path, naming: Naming, budget: Budget, decimal: str) -> Columns:
    budget.require(COPIES * path.stat().st_size)
    raw = path.read_bytes()
    text = raw.decode(json.detect_encoding(raw), "backslashreplace")
    del raw
    head = find_head(text, naming)
    dates = [name for name, cell in zip(head.headings, head.first, strict=False) if looks_like_time(cell)]
    places = [place for place, name in enumerate(head.headings) if name in naming or name in dates[:1]]
    names = list(filter(None, head.headings))
    if not places:
        return Columns([], str, headings=names)
    own = [head.headings[place] for place in places]
    if not head.first:
        raise Misfit("it has headings and no step")
    with refusing("it cannot be read as CSV"):
        texts, numbers = read_body(text[head.length :].encode(), head, sorted({0, *places}))
    del text
    # A logger that is started again writes its headings again.
    restarts = every(texts, head.headings)
    kept = ~restarts & ~every(texts, [""] * len(head.headings))
    for row in np.flatnonzero(kept)[-1:]:
        kept[row] = TOTALS.isdisjoint(spellings(texts[0][row].as_py().rstrip(":")))
    if not kept.any():
        raise Misfit("it has headings and no step")
    texts, numbers = {place: column.filter(kept) for place, column in texts.items()}, numbers[kept]
    cells_at = cache(lambda place: Cells(texts[place]))

    def refusal(name: str, place: int, row: int, cause: str) -> Misfit:
        return Misfit(
            f'the column "{name}" has "{texts[place][row].as_py():.100}" in row {numbers[row]}, {cause}'
        )

    def mark_of(name: str, place: int) -> str:
        cells = cells_at(place)
        if decimal and (row := cells.misfits[decimal]) is not None:
            raise refusal(name, place, row, f'which is no number with offline.decimal = "{decimal}"')
        if decimal or len(cells.marks) == 1 or (row := cells.first_with(",.")) is None:
            return decimal or cells.marks[0]
        if len(proven := proven_marks(map(cells_at, places))) == 1:
            return proven.pop()
        # Nobody who parts cells with commas parts thousands with points, and leaves out every decimal.
        if head.separator == "," and cells.first_with(",") is None:
            return "point"
        raise refusal(
            name,
            place,
            row,
            'whose mark may part decimals or thousands; set offline.decimal to "point" or "comma"',
        )

    def place_of(name: str) -> int:
        if name not in head.headings:
            raise Misfit(f'it has no column "{name}"; give the whole heading')
        if head.headings.count(name) > 1:
            raise Misfit(f'it has two columns "{name}"; rename one')
        return head.headings.index(name)

    def read(name: str) -> Any:
        place = place_of(name)
        budget.charge(8 * len(numbers))
        if (cells := cells_at(place)).marks:
            return cells.numbers(mark_of(name, place))
        if not isinstance(flags := cells.flags(), int):
            return flags
        row = max(flags, *filter(None, cells.misfits.values()), 0)
        fault = "unlike the rows above it" if is_value(texts[place][row].as_py()) else "which is no number"
        raise refusal(name, place, row, fault)

    def read_label(name: str) -> Any:
        place = place_of(name)
        cells = cells_at(place)
        if cells.missing.any():
            raise Misfit(f'the column "{name}" has no value in row {numbers[cells.missing.argmax()]}')
        if cells.marks and cells.first_with(r"^\d") is not None:
            return read(name)
        try:
            return np.asarray(compute.cast(texts[place], pyarrow.int64()))
        except pyarrow.ArrowInvalid:
            return texts[place].to_numpy(zero_copy_only=False)

    starts = sorted({0, *np.cumsum(kept)[restarts].tolist()} - {len(numbers)})
    return Columns(
        own,
        read,
        starts,
        headings=names,
        dates=dates[:1],
        falling=head.headings[0] if 0 not in places and cells_at(0).falls() else "",
        read_label=read_label,
        row_numbers=numbers,
        has_nulls=True,
    )
