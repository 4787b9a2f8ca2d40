"""JSON Lines: a line for each step, or for each of RLlib's batches."""

import codecs
import json
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Misfit, NoSteps
from .columns import Budget, Columns, as_pixels, each_array, with_nulls
from .naming import Naming
from .parquet import from_arrow
from .rllib import CONTAINER_BYTES, ITEM_BYTES, Batches, batch_column, is_step

BLOCK_BYTES = 1 << 22
# Less text is parsed before pyarrow could be imported.
WORTH_ARROW = 1 << 18


def blocks_of(path: Path, budget: Budget) -> Iterator[bytes]:
    """Of whole lines."""
    with path.open("rb") as file:
        while block := file.read(int(min(BLOCK_BYTES, budget.left / CONTAINER_BYTES)) + 1):
            # A line that is cut short here is past the budget.
            block += file.readline(int(min(budget.left, 2**62)) + 1)
            if CONTAINER_BYTES * len(block) > budget.left:
                containers = block.count(b"[") + block.count(b"{")
                budget.require(len(block) + CONTAINER_BYTES * containers + ITEM_BYTES * block.count(b","))
            yield block if block.isascii() else block.replace(codecs.BOM_UTF8, b"")


def arrow_type(value: Any, in_list: bool = False) -> Any:
    import pyarrow

    if isinstance(value, dict) and not in_list:
        return pyarrow.struct({key: arrow_type(part) for key, part in value.items()})
    if isinstance(value, list):
        return pyarrow.list_(arrow_type(value[0], in_list=True))
    # A double would round a large label.
    if type(value) is int and abs(value) > 2**32:
        return pyarrow.int64()
    return {bool: pyarrow.bool_(), str: pyarrow.string(), int: pyarrow.float64(), float: pyarrow.float64()}[
        type(value)
    ]


def steps_by_arrow(
    block: bytes, first: dict[str, Any], naming: Naming, budget: Budget
) -> dict[str, Any] | None:
    """None unless pyarrow is there, and every line has the columns and types of the first."""
    try:
        import pyarrow.json
    except ImportError:
        return None
    try:
        own = {
            name: arrow_type(value) for name, value in first.items() if name in naming and value is not None
        }
        # With these, a column that only a later line has is an error, and is not overlooked.
        schema = pyarrow.schema(dict.fromkeys(sorted(naming.wanted), pyarrow.null()) | own)
        table = pyarrow.json.read_json(
            pyarrow.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        if any(table[name].null_count for name in own):
            return None
        columns = {
            name: from_arrow(table[name].combine_chunks(), schema.field(name), name, False, budget)
            for name in own
        }
    except (pyarrow.ArrowException, Misfit, LookupError, ValueError, RecursionError):
        return None
    return {name: each_array(column, as_pixels) for name, column in columns.items()}


def steps_by_python(block: bytes, wanted: Container[str], budget: Budget) -> dict[str, Any] | None:
    """None unless every line is a step with the same columns."""
    try:
        records = [json.loads(line) for line in block.decode().split("\n") if line.strip()]
        if not all(map(is_step, records)):
            return None
        columns = {}
        for name in filter(wanted.__contains__, dict.fromkeys(key for record in records for key in record)):
            values = [record[name] for record in records]
            if present := [value for value in values if value is not None]:
                column = batch_column(present, name, len(present), budget)
                if len(present) < len(values):
                    column = with_nulls(column, np.array([value is None for value in values]), name, budget)
                columns[name] = column
    except (ValueError, KeyError, RecursionError):
        return None
    return columns


def add_steps(block: bytes, batches: Batches, naming: Naming) -> bool:
    """All at once. Returns False, having added none, if the lines must be taken one by one."""
    try:
        first = json.loads(block.lstrip().partition(b"\n")[0].decode())
    except (ValueError, RecursionError):
        return False
    if not is_step(first):
        return False
    columns = steps_by_arrow(block, first, naming, batches.budget) if len(block) > WORTH_ARROW else None
    if (columns := columns or steps_by_python(block, naming, batches.budget)) is None:
        return False
    batches.names = batches.names or [name for name, value in first.items() if value is not None]
    batches.gathered.add(columns)
    return True


def add_line(line: bytes, batches: Batches, place: str) -> None:
    # A file of settings beside the data fails at its first line.
    refusal = Misfit if batches.gathered.rows else NoSteps
    try:
        record = json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise refusal(f"{place} is not JSON ({cause}); each line must hold one whole batch or step") from None
    if not isinstance(record, dict):
        raise refusal(f"{place}: it is not a JSON object, as a batch or a step is")
    try:
        batches.add(record)
    except (ValueError, RecursionError) as error:
        raise Misfit(f"{place}: {error}") from None


def open_json(files: Sequence[Path], naming: Naming, budget: Budget) -> Columns:
    batches = Batches(naming, budget)
    for path in files:
        batches.gathered.start_file()
        lines = 0
        for block in blocks_of(path, budget):
            if not add_steps(block, batches, naming):
                for number, line in enumerate(block.split(b"\n"), lines + 1):
                    if line.strip():
                        add_line(line, batches, f"line {number} of {path.name}")
            lines += block.count(b"\n")
    columns = batches.columns()
    columns.has_nulls = True
    return columns
