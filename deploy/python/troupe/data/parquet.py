"""Parquet tables, with Ray's tensor columns and the ways in which RLlib records."""

import itertools
import json
import math
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Misfit, refusing
from .columns import MOST_PARTS, Budget, Columns, Ragged, joined, size_of, with_nulls
from .pickles import is_compressed, unpickled_shape
from .rllib import ITEM_BYTES, Batches, open_episodes, unpacked_rows

# Integers of one or two bytes are stored as INT32 too.
LEAST_BYTES = {"FLOAT": 4, "DOUBLE": 8, "INT64": 8, "BYTE_ARRAY": 4}


def least_size(metadata: Any, name: str | None = None) -> int:
    """Of a column once it is read, or of them all."""
    size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for place in range(group.num_columns):
            chunk = group.column(place)
            if name is None or f"{chunk.path_in_schema}.".startswith(f"{name}."):
                width = metadata.schema.column(place).length or LEAST_BYTES.get(chunk.physical_type, 1)
                size += max(chunk.num_values * width, chunk.total_uncompressed_size)
    return size


class File:
    """Is open only while it is read: RLlib writes more files than a process may hold open."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self.path = path
        with refusing(f"{path.name} cannot be read as Parquet"), pyarrow.parquet.ParquetFile(path) as reader:
            self.metadata, self.schema = reader.metadata, reader.schema_arrow
            self.names = self.schema.names

    def reading(self, name: str) -> AbstractContextManager[None]:
        return refusing(f'the column "{name}" of {self.path.name} cannot be read')

    def chunks(self, name: str, budget: Budget) -> list[Any]:
        import pyarrow.parquet

        if name not in self.names:
            raise Misfit(f'only some of its files have the column "{name}"; {self.path.name} does not')
        budget.require(least_size(self.metadata, name))
        # Text stays a dictionary, or one long value in many rows would take any amount of memory.
        texts = [leaf.path for leaf in self.metadata.schema if leaf.physical_type == "BYTE_ARRAY"]
        with pyarrow.parquet.ParquetFile(
            self.path, metadata=self.metadata, read_dictionary=texts, page_checksum_verification=True
        ) as reader:
            groups = (reader.read_row_group(group, [name]) for group in range(reader.num_row_groups))
            chunks = [chunk for group in groups for chunk in group.column(name).chunks if len(chunk)]
        if (rows := sum(map(len, chunks))) != self.metadata.num_rows:
            raise Misfit(
                f'{self.path.name} has {self.metadata.num_rows} rows, and its column "{name}" has {rows}'
            )
        return chunks

    def cells(self, name: str, budget: Budget) -> Iterator[Any]:
        with self.reading(name):
            yield from (cell.as_py() for chunk in self.chunks(name, budget) for cell in chunk)


def tensor_shape(field: Any, name: str) -> Sequence[int] | None:
    """A tensor's cell is flat, with its shape apart. Ray 2.49 to 2.54 pickle that, and others use JSON."""
    marks = field.metadata or {}
    kind = marks.get(b"ARROW:extension:name", b"")
    if kind == b"ray.data.arrow_variable_shaped_tensor":
        raise Ragged(name)
    if kind == b"ray.data.arrow_pickled_object":
        raise Misfit(f'the column "{name}" holds Python objects; save it as numbers')
    if not kind.startswith(b"ray.data.arrow_tensor"):
        return getattr(field.type, "shape", None)
    stored = marks.get(b"ARROW:extension:metadata", b"")
    shape = json.loads(stored) if re.fullmatch(rb"\[[\d, ]*\]", stored) else unpickled_shape(stored)
    if not isinstance(shape, list | tuple) or not all(type(size) is int and size > 0 for size in shape):
        raise Misfit(f'the tensor column "{name}" has a shape that is not a tuple of whole numbers')
    return shape


def from_lists(array: Any, field: Any, name: str, batched: bool, budget: Budget) -> Any:
    import pyarrow.compute

    shape, item = tensor_shape(field, name), array.type.value_field
    if batched and not shape:
        return from_arrow(array.flatten(), item, name, False, budget)
    length, *others = pyarrow.compute.unique(pyarrow.compute.list_value_length(array)).to_pylist()
    if others:
        raise Ragged(name)
    if length == 0:
        raise Misfit(f'the column "{name}" does not hold rows of numbers')
    items = array.flatten()
    try:
        inner = from_arrow(items, item, name, False, budget)
    except Ragged:
        if length > MOST_PARTS:
            raise
        inner = {}
    if isinstance(inner, dict):
        # The parts of a Tuple, which differ in shape or are nested.
        places = (items.take(np.arange(place, len(items), length)) for place in range(length))
        return {str(place): from_arrow(part, item, name, False, budget) for place, part in enumerate(places)}
    if shape is None:
        return inner.reshape(len(array), length, *inner.shape[1:])
    if inner.size != len(array) * math.prod(shape):
        raise Misfit(f'the tensor column "{name}" has {length} numbers in a row, and the shape {shape}')
    tensors = inner.reshape(len(array), *shape)
    if order := getattr(field.type, "permutation", None):
        tensors = tensors.transpose(0, *(axis + 1 for axis in order))
    return tensors.reshape(-1, *tensors.shape[2:]) if batched else tensors


def from_arrow(array: Any, field: Any, name: str, batched: bool, budget: Budget) -> Any:
    """In a `batched` table, each cell holds many steps."""
    import pyarrow

    types = pyarrow.types
    array = getattr(array, "storage", array)
    if array.null_count:
        nulls = array.is_null().to_numpy(zero_copy_only=False)
        if batched or nulls.all():
            raise Misfit(f'the column "{name}" has no value in row {nulls.argmax()}')
        return with_nulls(from_arrow(array.drop_null(), field, name, False, budget), nulls, name, budget)
    if types.is_list(array.type) or types.is_large_list(array.type) or types.is_fixed_size_list(array.type):
        return from_lists(array, field, name, batched, budget)
    # This refuses those of Ray's types that hold no plain numbers.
    tensor_shape(field, name)
    if types.is_struct(array.type):
        return {
            part.name: from_arrow(array.field(part.name), part, f"{name}/{part.name}", batched, budget)
            for part in array.type
        }
    if types.is_dictionary(array.type):
        values = array.dictionary.to_numpy(zero_copy_only=False)[array.indices.to_numpy()]
    else:
        values = array.to_numpy(zero_copy_only=False)
    if len(values) and is_compressed(values[0]):
        return unpacked_rows(values, name, budget, batched)
    return values


def read_column(files: Sequence[File], name: str, batched: bool, budget: Budget) -> Any:
    pieces = []
    for file in files:
        with file.reading(name):
            for chunk in file.chunks(name, budget):
                pieces.append(from_arrow(chunk, file.schema.field(name), name, batched, budget))
                budget.charge(size_of(pieces[-1]))
    return joined(pieces, name)


def without_rewritten(files: Sequence[File], budget: Budget) -> list[File]:
    """Unless it has `output_max_rows_per_file`, each of a worker's writes starts with all of the last."""
    kept: list[list[File]] = []
    last_worker, last_episodes, rewrites = None, np.empty(0), False
    for folder, write in itertools.groupby(files, lambda file: file.path.parent):
        group = list(write)
        named = re.fullmatch(r"run-(\d+)-\d+", folder.name)
        if named and all("eps_id" in file.names for file in group):
            worker = folder.parent, named[1]
            episodes = read_column(group, "eps_id", False, Budget(budget.left))
            # Writes of a fixed size can have the same episodes and yet other steps.
            grew = len(episodes) > len(last_episodes) or rewrites
            rewrites = (
                worker == last_worker
                and grew
                and np.array_equal(episodes[: len(last_episodes)], last_episodes)
            )
            if rewrites:
                kept.pop()
            last_worker, last_episodes = worker, episodes
        else:
            last_worker = None
        kept.append(group)
    return [file for group in kept for file in group]


def open_policy_batches(files: Sequence[File], wanted: Container[str], budget: Budget) -> Columns:
    batches = Batches(wanted, budget)
    for file in files:
        budget.require(least_size(file.metadata) * ITEM_BYTES / 8)
        for cell in file.cells("policy_batches", budget):
            batches.add({"type": "MultiAgentBatch", "policy_batches": cell})
    return batches.columns()


def open_parquet(paths: Sequence[Path], wanted: Container[str], budget: Budget) -> Columns:
    files = [file for file in map(File, paths) if file.metadata.num_rows > 0]
    if not files:
        raise Misfit("it holds no row")
    schema = files[0].schema
    if schema.names == ["item"]:
        return open_episodes(((file.path, file.cells("item", budget)) for file in files), budget)
    if "policy_batches" in schema.names:
        return open_policy_batches(files, wanted, budget)
    batched = "rewards" in schema.names and schema.field("rewards").type.num_fields > 0
    if batched:
        lengths = [len(read_column([file], "rewards", True, Budget(budget.left))) for file in files[:-1]]
    else:
        files = without_rewritten(files, budget)
        lengths = [file.metadata.num_rows for file in files[:-1]]
    starts = [0, *itertools.accumulate(lengths)]
    names = [field.name for field in schema if str(field.type) != "null"]
    dates = [field.name for field in schema if str(field.type).startswith("timestamp")]
    return Columns(
        names, lambda name: read_column(files, name, batched, budget), starts, dates=dates, has_nulls=True
    )
