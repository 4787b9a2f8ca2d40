"""Opens another library's data set, by its suffix or by what its folder holds."""

import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Misfit, NoSteps, refusing
from .columns import Budget, Columns
from .json_lines import open_json
from .minari_sets import find_sets, metadata_of, open_minari
from .naming import Naming, Source
from .parquet import open_parquet

PARQUET, JSON = (".parquet", ".pq"), (".json", ".jsonl", ".ndjson")
CSV, NPZ, HDF5 = (".csv", ".tsv"), (".npz",), (".h5", ".hdf5")

# A table, and the names of its columns by role.
Found = tuple[Columns, dict[str, Source]]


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


class Sources:
    """A format that cannot be read a column at a time keeps only the columns that `naming` wants."""

    def __init__(self, naming: Naming, budget: Budget, decimal: str) -> None:
        self.naming, self.budget, self.decimal = naming, budget, decimal
        self.notes: list[str] = []
        self.file = ""
        """In a folder, the one that is being read."""

    def named(self, columns: Columns) -> Found:
        return columns, self.naming.find(columns)

    def open_file(self, path: Path) -> Columns:
        suffix = path.suffix.lower()
        if suffix in NPZ + HDF5:
            return (open_npz if suffix in NPZ else open_hdf5)(path, self.budget)
        if suffix in JSON + PARQUET:
            return (open_json if suffix in JSON else open_parquet)([path], self.naming, self.budget)
        from .csv_files import open_csv

        return open_csv(path, self.naming, self.budget, self.decimal)

    def of_one_format(self, files: list[Path], suffixes: tuple[str, ...]) -> Iterator[Found]:
        """Raises `NoSteps` only if that is so of them all."""
        # RLlib's episodes go on from one such file to the next.
        together: dict[tuple[str, ...], Callable[..., Columns]] = {PARQUET: open_parquet, JSON: open_json}
        if suffixes in together:
            yield self.named(together[suffixes](files, self.naming, self.budget))
            return
        strays: list[tuple[str, NoSteps]] = []
        for path in files:
            self.file = path.name
            try:
                found = self.named(self.open_file(path))
            except NoSteps as error:
                strays.append((path.name, error))
            else:
                yield found
        if strays:
            self.file, cause = strays[0]
            raise cause if len(strays) == len(files) else Misfit(str(cause))
        self.file = ""

    def in_folder(self, folder: Path) -> Iterator[Found]:
        if sets := find_sets(folder):
            yield self.named(open_minari(sets, self.budget))
            return
        # Hidden files are other programs' notes, such as the ._NAME that macOS puts beside each file.
        files = sorted(
            path
            for path in folder.rglob("*")
            if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        )
        stems: set[Path] = set()
        refusals = []
        for suffixes in PARQUET, JSON, CSV, NPZ, HDF5:
            own = [path for path in files if path.suffix.lower() in suffixes]
            chosen = [path for path in own if path.with_suffix("") not in stems]
            if copies := [path for path in own if path.with_suffix("") in stems]:
                self.pass_over(copies, "a file of the same name has been read")
            try:
                if chosen:
                    yield from self.of_one_format(chosen, suffixes)
                    stems.update(path.with_suffix("") for path in chosen)
            except NoSteps as error:
                refusals.append(f"{self.file}: {error}" if self.file else str(error))
                self.pass_over(chosen, str(error))
                self.file = ""
        if not stems:
            raise Misfit(
                ". Also, ".join(refusals)
                or "the folder holds no Minari data set, and no Parquet, JSON, CSV, NumPy, HDF5 or "
                "safetensors file"
            )
        if own := [path for path in files if path.suffix.lower() == ".safetensors"]:
            self.pass_over(own, "beside other formats, it must be listed in offline.path")

    def pass_over(self, files: list[Path], reason: str) -> None:
        more = f" and {len(files) - 1} more" if len(files) > 1 else ""
        self.notes.append(f"left out {files[0].name}{more}: {reason}")

    def at(self, path: Path) -> Iterator[Found]:
        if path.is_dir():
            yield from self.in_folder(path)
        else:
            yield self.named(self.open_file(path))
