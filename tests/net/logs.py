"""A small log of a plant, and the formats in which people keep one."""

import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from troupe.data.tables import read_table

EPISODES, LENGTH = 12, 5
ROWS = EPISODES * LENGTH
FORMATS = ["jsonl", "parquet", "npz", "h5", "csv"]
STEP, EPISODE = np.arange(ROWS) % LENGTH, np.arange(ROWS) // LENGTH
DICE = np.random.default_rng(7)
LOG = {
    "obs": DICE.integers(1, 999, ROWS) / 8,
    "action": DICE.choice([-0.75, -0.25, 0.25, 0.5], ROWS),
    "reward": np.arange(1.0, ROWS + 1),
    "terminated": STEP == LENGTH - 1,
}


def rows_of(table, rows):
    return {name: np.asarray(column)[rows] for name, column in table.items()}


def save(name, table):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = {name: np.asarray(column) for name, column in table.items()}
    lists = {
        name: [None if cell != cell else cell for cell in column.tolist()] for name, column in table.items()
    }
    rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(lists), path)
    elif path.suffix == ".npz":
        np.savez(path, **table)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(
                {name: own.astype("S") if own.dtype.kind == "U" else own for name, own in table.items()}
            )
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(table))
            writer.writeheader()
            writer.writerows(rows)
    return name


def read(path, **task):
    usual = {"path": path, "columns": {}, "masked": False, "observation": {"kind": "box"}}
    return read_table(usual | task)[0]


def episodes(table):
    """Each one's rewards, which in the log number its rows from 1."""
    ends = np.any([table[role].ravel() for role in ("terminated", "truncated", "cut") if role in table], 0)
    return [part.tolist() for part in np.split(table["reward"].ravel(), np.flatnonzero(ends[:-1]) + 1)]


WHOLE = LOG["reward"].reshape(EPISODES, LENGTH).tolist()
