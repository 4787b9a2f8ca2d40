"""Opens another library's data set, by its suffix or by what its folder holds."""

import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from .columns import Budget, Columns
from .errors import Misfit, refusing
from .minari_sets import find_sets, metadata_of, open_minari
from .parquet import open_parquet
from .rllib import open_json

JSON = (".json", ".jsonl")
PARQUET = (".parquet", ".pq")


def open_hdf5(path: Path, budget: Budget) -> Columns:
    import h5py

    names: list[str] = []

    def note(name: str | bytes, item: Any) -> None:
        # A name that is not UTF-8 comes as bytes, and no setting can name it.
        if isinstance(name, str) and isinstance(item, h5py.Dataset):
            names.append(name)

    with refusing("it cannot be read as HDF5"):
        file = h5py.File(path, "r")
        if "episode_0" in file and metadata_of(path.parent):
            return open_minari([path.parent], budget)
        file.visititems(note)

    def read(name: str) -> Any:
        with refusing(f'the column "{name}" cannot be read'):
            budget.charge(file[name].nbytes)
            return file[name][()]

    return Columns(names, read)


def open_npz(path: Path, budget: Budget) -> Columns:
    with refusing("it cannot be read as a NumPy archive"):
        archive = zipfile.ZipFile(path)
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def read(name: str) -> Any:
        budget.charge(members[name].file_size)
        with refusing(f'the column "{name}" cannot be read'), archive.open(members[name]) as file:
            try:
                array = np.lib.format.read_array(file, allow_pickle=False)
            except ValueError as error:
                if "pickle" in str(error):
                    raise Misfit(f'the column "{name}" holds Python objects; save it as numbers') from None
                raise
            # The checksum is compared at the end, which a damaged header can keep NumPy from reaching.
            file.read()
            return array

    return Columns(list(members), read)


def open_folder(folder: Path, wanted: Collection[str], budget: Budget) -> Columns:
    if sets := find_sets(folder):
        return open_minari(sets, budget)
    # Hidden files are other programs' notes, such as the ._NAME that macOS puts beside each file.
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    for suffixes, opener in ((PARQUET, open_parquet), (JSON, open_json)):
        if chosen := [path for path in files if path.suffix.lower() in suffixes]:
            return opener(chosen, wanted, budget)
    raise Misfit("the folder holds no Minari data set, and no .parquet, .json or .jsonl file")


def open_columns(path: Path, wanted: Collection[str], budget: Budget) -> Columns:
    """A format that cannot be read a column at a time keeps only the `wanted` ones."""
    if path.is_dir():
        return open_folder(path, wanted, budget)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return open_npz(path, budget)
    if suffix in (".h5", ".hdf5"):
        return open_hdf5(path, budget)
    return (open_json if suffix in JSON else open_parquet)([path], wanted, budget)
