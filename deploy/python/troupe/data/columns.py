"""What every data set is read into: columns. Each is an array with a row for each step, or a dict of such."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Misfit, NoSteps

# A list with more items than this is not taken for a Tuple's parts.
MOST_PARTS = 256
ARRAY_OVERHEAD = 128


class Budget:
    """Is charged before a column is read, since a small file can unpack to any size."""

    def __init__(self, most_bytes: float) -> None:
        self.left = most_bytes

    def require(self, size: float) -> None:
        """For memory that is soon freed."""
        if size > self.left:
            raise Misfit("it is larger than the limit of a quarter of this machine's memory")

    def charge(self, size: float) -> None:
        self.require(size)
        self.left -= size


class Ragged(Misfit):
    def __init__(self, name: str) -> None:
        super().__init__(f'the rows of the column "{name}" are not all of one shape')


@dataclass(eq=False)
class Columns(Mapping[str, Any]):
    """Reads a column only when it is asked for. Names with a slash are the parts of a nested one."""

    names: Sequence[str]
    read: Callable[[str], Any]
    file_starts: Sequence[int] = (0,)
    headings: Sequence[str] = ()
    """All that the file has, for a refusal to list."""
    dates: Sequence[str] = ()
    """Those that hold times, whatever they are called."""
    falling: str = ""
    """A first column that falls in every row."""
    read_label: Callable[[str], Any] | None = None
    """For a column that may hold texts, if `read` would refuse them."""
    row_numbers: Any = None
    """What the user's own tools call each row, unless they count from 0."""
    has_nulls: bool = False
    """Whether NaN stands for a cell without a value."""
    spaces: tuple[Any, Any] | None = None
    """Gymnasium's, for the observation and the action."""

    def __post_init__(self) -> None:
        self.headings = self.headings or list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name.partition("/")[0] for name in self.names))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: object) -> bool:
        return any(name == key or name.startswith(f"{key}/") for name in self.names)

    def __getitem__(self, key: str) -> Any:
        if key in self.names:
            return self.read(key)
        parts = [name.removeprefix(f"{key}/") for name in self.names if name.startswith(f"{key}/")]
        if not parts:
            raise KeyError(key)
        return Columns(parts, lambda part: self.read(f"{key}/{part}"))


def each_array(column: Any, change: Callable[[Any], Any]) -> Any:
    """A tuple becomes a dict, with its parts named by their places."""
    if isinstance(column, tuple):
        column = dict(enumerate(column))
    if isinstance(column, Mapping):
        return {str(key): each_array(part, change) for key, part in column.items()}
    return change(column)


def sliced(column: Any, rows: Any) -> Any:
    return each_array(column, lambda array: np.asarray(array)[rows])


def arrays_of(column: Any) -> list[Any]:
    if isinstance(column, Mapping):
        return [array for part in column.values() for array in arrays_of(part)]
    return [column]


def size_of(column: Any) -> int:
    return sum(array.nbytes + ARRAY_OVERHEAD for array in arrays_of(column))


def joined(pieces: Sequence[Any], name: str) -> Any:
    first = pieces[0]
    if isinstance(first, Mapping):
        if not all(isinstance(piece, Mapping) and piece.keys() == first.keys() for piece in pieces):
            raise Misfit(f'the rows of the column "{name}" do not all have the same parts')
        return {key: joined([piece[key] for piece in pieces], f"{name}/{key}") for key in first}
    if any(isinstance(piece, Mapping) or piece.shape[1:] != first.shape[1:] for piece in pieces):
        raise Ragged(name)
    return np.concatenate(pieces) if len(pieces) > 1 else first


def stacked(rows: Sequence[Any], name: str) -> Any:
    """A column from a Python value for each step."""
    kinds = set(map(type, rows))
    if kinds == {dict}:
        if any(row.keys() != rows[0].keys() for row in rows):
            raise Misfit(f'the rows of the column "{name}" do not all have the same parts')
        return stacked_parts({key: [row[key] for row in rows] for key in rows[0]}, name)
    if kinds == {str}:
        return np.array(rows, object)
    if type(None) in kinds:
        raise Misfit(f'the column "{name}" lacks a value')
    try:
        if kinds in ({bool}, {int}) or all(issubclass(kind, np.ndarray | np.generic) for kind in kinds):
            return np.array(rows)
        array = np.array(rows, float)
    except (ValueError, TypeError, OverflowError):
        if kinds & {str, bytes}:
            raise Misfit(f'the column "{name}" does not hold rows of numbers') from None
        # The parts of a Tuple may differ in shape.
        if kinds != {list} or len(set(map(len, rows))) > 1 or len(rows[0]) > MOST_PARTS:
            raise Ragged(name) from None
        return stacked_parts(dict(enumerate(zip(*rows, strict=True))), name)
    return as_pixels(array)


def as_pixels(array: Any) -> Any:
    """JSON has no bytes, so an image comes as doubles."""
    is_image = (
        array.ndim > 2
        and array.dtype.kind == "f"
        and ((array >= 0) & (array <= 255) & (array == np.floor(array))).all()
    )
    return array.astype(np.uint8) if is_image else array


def with_nulls(present: Any, nulls: Any, name: str, budget: Budget) -> Any:
    """A column with NaN in the rows that have no value. Some layouts have no use for those."""

    def spread(array: Any) -> Any:
        if array.dtype.kind not in "biuf":
            raise Misfit(f'the column "{name}" has no value in row {nulls.argmax()}')
        budget.require(8 * len(nulls) * array[0].size)
        whole = np.full((len(nulls), *array.shape[1:]), np.nan)
        whole[~nulls] = array
        return whole

    return each_array(present, spread)


def stacked_parts(parts: Mapping[Any, Sequence[Any]], name: str) -> dict[str, Any]:
    """Leaves out a part that is always None, as the mask of a Box is."""
    present = {key: rows for key, rows in parts.items() if any(row is not None for row in rows)}
    return {str(key): stacked(rows, f"{name}/{key}") for key, rows in present.items()}


class Gathered:
    """Collects the columns of a format that is read a few steps at a time."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.pieces: list[dict[str, Any]] = []
        self.file_starts: list[int] = []
        self.rows = 0

    def start_file(self) -> None:
        self.file_starts.append(self.rows)

    def add(self, piece: dict[str, Any]) -> None:
        counts = {
            (len(array) if array.ndim else 0): name
            for name, column in piece.items()
            for array in arrays_of(column)
        }
        if len(counts) > 1:
            (count, name), (other_count, other), *_ = counts.items()
            raise Misfit(f'the column "{name}" has {count} rows, and "{other}" has {other_count}')
        if rows := next(iter(counts), 0):
            self.budget.charge(size_of(piece))
            self.pieces.append(piece)
            self.rows += rows

    def columns(self, unread: Sequence[str] = ()) -> Columns:
        if not self.pieces and not unread:
            raise NoSteps("it holds no step")
        names = dict.fromkeys(name for piece in self.pieces for name in piece)

        def read(name: str) -> Any:
            if not self.pieces:
                raise Misfit("it holds no step")
            if not all(name in piece for piece in self.pieces):
                raise Misfit(f'only some of its steps have the column "{name}"')
            return joined([piece[name] for piece in self.pieces], name)

        return Columns(list(names | dict.fromkeys(unread)), read, self.file_starts or [0])
