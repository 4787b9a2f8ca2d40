"""Opens other libraries' data sets as columns: an array with a row for each step, or a dict of such."""

import base64
import io
import json
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .errors import Misfit


class Budget:
    """Is charged before a column is read, since a small file can unpack to any size."""

    def __init__(self, most_bytes: float) -> None:
        self.left = most_bytes

    def charge(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise Misfit("it is larger than the limit of a quarter of this machine's memory")


class Columns(Mapping[str, Any]):
    """Reads a column only when it is asked for. Names with a slash are the parts of a nested one."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Any]) -> None:
        self.names, self.read = names, read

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


def joined(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    if isinstance(first, Mapping):
        return {key: joined([piece[key] for piece in pieces]) for key in first}
    return np.concatenate(pieces)


def sliced(column: Any, rows: slice) -> Any:
    if isinstance(column, tuple):
        column = {str(place): part for place, part in enumerate(column)}
    if isinstance(column, Mapping):
        return {key: sliced(part, rows) for key, part in column.items()}
    return np.asarray(column)[rows]


def size_of(column: Any) -> int:
    return sum(map(size_of, column.values())) if isinstance(column, Mapping) else np.asarray(column).nbytes


def open_minari(folder: Path, budget: Budget) -> Mapping[str, Any]:
    import minari

    every, episodes = slice(None), []
    for episode in minari.MinariDataset(folder).iterate_episodes():
        episodes.append(
            {
                "observations": sliced(episode.observations, slice(None, -1)),
                "next_observations": sliced(episode.observations, slice(1, None)),
                "actions": sliced(episode.actions, every),
                "rewards": episode.rewards,
                "terminations": episode.terminations,
                "truncations": episode.truncations,
                "episode_id": np.full(len(episode.rewards), episode.id),
            }
        )
        if (masks := (episode.infos or {}).get("action_mask")) is not None:
            episodes[-1] |= {"action_mask": masks[:-1], "next_action_mask": masks[1:]}
        budget.charge(size_of(episodes[-1]))
    if not episodes:
        raise Misfit("it holds no episode")
    return dict(joined(episodes))


def open_hdf5(path: Path, budget: Budget) -> Mapping[str, Any]:
    import h5py

    file = h5py.File(path, "r")
    if "episode_0" in file and (path.parent / "metadata.json").exists():
        return open_minari(path.parent, budget)
    names: list[str] = []
    file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)

    def read(name: str) -> Any:
        budget.charge(file[name].nbytes)
        return file[name][()]

    return Columns(names, read)


def open_npz(path: Path, budget: Budget) -> Mapping[str, Any]:
    try:
        file = np.load(path, allow_pickle=False)
    except ValueError:
        raise Misfit("it is not a NumPy archive") from None

    def read(name: str) -> Any:
        budget.charge(sum(item.file_size for item in file.zip.infolist() if item.filename == f"{name}.npy"))
        try:
            return file[name]
        except ValueError:
            raise Misfit(f'the column "{name}" holds Python objects; save it as numbers') from None

    return Columns(file.files, read)


class ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to call. This one lets it build a NumPy array, and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        place = module.replace("numpy._core", "numpy.core"), name
        if place == ("numpy", "dtype"):
            return plain_dtype
        if place == ("numpy", "ndarray"):
            return None
        if place == ("numpy.core.multiarray", "_reconstruct"):
            return lambda *_: np.empty(0)
        if place == ("numpy.core.numeric", "_frombuffer"):
            return lambda data, dtype, shape, order: np.frombuffer(data, dtype).reshape(shape, order=order)
        raise Misfit(f"a compressed cell holds {module}.{name}, and only NumPy arrays are unpacked")


def plain_dtype(code: str, *_: object) -> Any:
    dtype = np.dtype(code, copy=True)
    if dtype.kind not in "biuf":
        raise Misfit("a compressed cell holds something other than numbers")
    return dtype


def unpacked(cell: str | bytes) -> Any:
    """RLlib compresses a cell as base64 of LZ4 of a pickle."""
    import pyarrow

    stream = pyarrow.input_stream(pyarrow.py_buffer(base64.b64decode(cell)), compression="lz4")
    return np.asarray(ArraysOnly(io.BytesIO(stream.read())).load())


def from_arrow(array: Any, name: str, batched: bool = False, shape: Sequence[int] | None = None) -> Any:
    """In a `batched` table, each cell holds many steps. A tensor's cell is flat, with its `shape` apart."""
    import pyarrow
    import pyarrow.compute

    types = pyarrow.types
    shape = getattr(array.type, "shape", None) or shape
    array = getattr(array, "storage", array)
    if array.null_count:
        row = pyarrow.compute.index(array.is_null(), True).as_py()
        raise Misfit(f'the column "{name}" has no value in row {row}')
    if types.is_struct(array.type):
        return {
            part.name: from_arrow(array.field(part.name), f"{name}/{part.name}", batched)
            for part in array.type
        }
    if types.is_list(array.type) or types.is_large_list(array.type) or types.is_fixed_size_list(array.type):
        inner = from_arrow(array.flatten(), name)
        if batched:
            return inner
        if len(pyarrow.compute.unique(pyarrow.compute.list_value_length(array))) > 1 or isinstance(
            inner, dict
        ):
            raise Misfit(f'the rows of the column "{name}" are not all of one shape')
        return inner.reshape(len(array), *(shape or (-1, *inner.shape[1:])))
    values = array.to_numpy(zero_copy_only=False)
    # Every LZ4 frame starts with these characters in base64.
    if values.dtype == object and values[0][:5] in ("BCJNG", b"BCJNG"):
        return (np.concatenate if batched else np.stack)([unpacked(cell) for cell in values])
    return values


def least_size(metadata: Any, name: str) -> int:
    """Of a Parquet column once it is read: a byte for each value, and more for floats."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(
        chunk.num_values * {"FLOAT": 4, "DOUBLE": 8}.get(chunk.physical_type, 1)
        for chunk in chunks
        if f"{chunk.path_in_schema}.".startswith(f"{name}.")
    )


def open_parquet(files: Sequence[Path], budget: Budget) -> Mapping[str, Any]:
    import pyarrow.parquet

    readers = [reader for reader in map(pyarrow.parquet.ParquetFile, files) if reader.metadata.num_rows > 0]
    if not readers:
        raise Misfit("it holds no row")
    schema = readers[0].schema_arrow
    if schema.names == ["item"]:
        raise Misfit("it holds RLlib's packed episodes; record with output_write_episodes=False")
    batched = "rewards" in schema.names and schema.field("rewards").type.num_fields > 0

    def read(name: str) -> Any:
        if not all(name in reader.schema_arrow.names for reader in readers):
            raise Misfit(f'only some of its files have the column "{name}"')
        budget.charge(sum(least_size(reader.metadata, name) for reader in readers))
        chunks = [
            chunk for reader in readers for chunk in reader.read([name]).column(name).chunks if len(chunk)
        ]
        marks = schema.field(name).metadata or {}
        is_rays_tensor = marks.get(b"ARROW:extension:name", b"").startswith(b"ray.data.arrow_tensor")
        listed = is_rays_tensor and marks[b"ARROW:extension:metadata"].startswith(b"[")
        shape = json.loads(marks[b"ARROW:extension:metadata"]) if listed else None
        return joined([from_arrow(chunk, name, batched, shape) for chunk in chunks])

    return Columns(schema.names, read)


def open_columns(path: Path, budget: Budget) -> Mapping[str, Any]:
    if not path.is_dir():
        opener = {".npz": open_npz, ".h5": open_hdf5, ".hdf5": open_hdf5}.get(path.suffix.lower())
        return opener(path, budget) if opener else open_parquet([path], budget)
    for folder in (path / "data", path):
        if (folder / "metadata.json").exists():
            return open_minari(folder, budget)
    if files := sorted(file for file in path.rglob("*.parquet") if file.is_file()):
        return open_parquet(files, budget)
    raise Misfit("the folder is no Minari data set, and holds no .parquet file")
