"""A damaged file is refused by name, and never read as other numbers where its format can tell."""

from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_targets import ROWS, STEPS, TARGETS, read
from test_data_sets import TABLE, table_of, write_hdf5
from troupe.errors import Misfit

# Larger than what zipfile reads ahead.
LONG = {name: np.concatenate([column] * 300) for name, column in TABLE.items()}


def replace(path, old, new):
    data = Path(path).read_bytes()
    assert old in data
    Path(path).write_bytes(data.replace(old, new, 1))


def test_the_checksums_of_parquet_pages_are_checked():
    Path("data").mkdir()
    table = pa.table({name: column.tolist() for name, column in TABLE.items()})
    for name in "ab":
        pq.write_table(table, f"data/{name}.parquet", compression="none", write_page_checksum=True)
    assert len(table_of("data")["reward"]) == 12
    replace("data/b.parquet", np.float64(3).tobytes(), np.float64(30).tobytes())
    with pytest.raises(Misfit, match=r'the column "reward" of b\.parquet cannot be read: .*checksum'):
        table_of("data")


def test_an_array_whose_header_leaves_bytes_unread_is_checked_too():
    np.savez("steps.npz", **LONG)
    replace("steps.npz", b"'<f4'", b"'<f2'")
    with pytest.raises(Misfit, match=r'the column "obs" cannot be read: Bad CRC'):
        table_of("steps.npz")


def test_an_unused_column_may_have_a_name_in_another_encoding():
    with h5py.File(write_hdf5("steps.h5", TABLE), "a") as file:
        file["température".encode("latin-1")] = np.zeros(6)
    assert np.array_equal(table_of("steps.h5")["obs"], TABLE["obs"])


@pytest.mark.parametrize("name", TARGETS)
def test_the_fuzzers_first_inputs_are_read_and_refused_when_cut_short(name):
    target = TARGETS[name]
    for contents in map(target.as_file, target.seeds):
        table = read(contents, path := Path(f"input{target.suffix}"))
        assert np.array_equal(table["obs"], STEPS["obs"])
        assert np.array_equal(table["reward"], STEPS["rewards"].reshape(ROWS, 1))
        with pytest.raises(Misfit):
            read(contents[:-9], path)
