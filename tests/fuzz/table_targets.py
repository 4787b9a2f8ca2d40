"""What is fuzzed of the Python readers of data sets: how each input becomes a file, and the first inputs."""

import base64
import io
import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import lz4.frame
import msgpack
import numpy as np
import pyarrow
import pyarrow.parquet
from troupe.data.tables import read_table

ROWS = 4
STEPS: dict[str, Any] = {
    "obs": np.arange(3 * ROWS, dtype=np.float32).reshape(ROWS, 3),
    "actions": np.arange(ROWS) % 2,
    "rewards": np.arange(ROWS) / 2,
    "terminateds": np.arange(ROWS) == ROWS - 1,
    "eps_id": np.full(ROWS, 7),
    "t": np.arange(ROWS),
}
LISTS = {name: column.tolist() for name, column in STEPS.items()}
SINGLE_STEPS = [{name: column[row] for name, column in LISTS.items()} for row in range(ROWS)]
TASK = {
    "columns": {},
    "masked": False,
    "observation": {"kind": "box", "size": 3},
    "action": {"kind": "discrete", "n": 2},
    "most_bytes": 1e8,
}


@dataclass
class Target:
    suffix: str
    seeds: list[bytes]
    as_file: Callable[[bytes], bytes] = bytes
    """Supplies the wrapping, which few changes of bytes would leave valid."""


def read(contents: bytes, path: Path) -> dict[str, Any]:
    path.write_bytes(contents)
    return read_table({**TASK, "path": path})[0]


def written(write: Callable[[io.BytesIO], object]) -> bytes:
    write(file := io.BytesIO())
    return file.getvalue()


def parquet(rows: list[Any]) -> bytes:
    return written(lambda file: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file))


def write_hdf5(to: io.BytesIO) -> None:
    with h5py.File(to, "w") as file:
        file.update(STEPS)


def lines(*records: object) -> bytes:
    return "\n".join(map(json.dumps, records)).encode()


def with_compressed_observations(pickled: bytes) -> bytes:
    return lines(
        {"type": "SampleBatch", **LISTS, "obs": base64.b64encode(lz4.frame.compress(pickled)).decode()}
    )


def episode(finalized: bool) -> bytes:
    def buffer(column: Any) -> dict[str, Any]:
        array = {b"nd": True, b"type": column.dtype.str, b"shape": column.shape, b"data": column.tobytes()}
        return {"data": array if finalized else column.tolist(), "lookback": 0, "finalized": finalized}

    state = {
        "id_": "a",
        "observations": buffer(np.vstack([STEPS["obs"], STEPS["obs"][:1]])),
        "actions": buffer(STEPS["actions"]),
        "rewards": buffer(STEPS["rewards"]),
        "infos": {"data": [{"action_mask": [1, 1]}] * (ROWS + 1), "lookback": 0},
        "is_terminated": True,
        "is_truncated": False,
        "t_started": 0,
    }
    return bytes(msgpack.packb(state))


def as_csv(separator: str, decimal: str, title: str = "") -> str:
    rows = [[*step["obs"], *list(step.values())[1:]] for step in SINGLE_STEPS]
    cells = [["obs/0", "obs/1", "obs/2", *list(STEPS)[1:]], *rows]
    return title + "\r\n".join(
        separator.join(str(cell).replace(".", decimal) for cell in row) for row in cells
    )


RECORDS = [
    lines({"type": "SampleBatch", **LISTS}),
    lines({"type": "MultiAgentBatch", "policy_batches": {"only": LISTS}}),
    lines(*(step | {"obs": {"a": step["obs"][0], "b": step["obs"][1:]}} for step in SINGLE_STEPS)),
]
TARGETS = {
    "npz": Target(".npz", [written(lambda file: np.savez(file, **STEPS))]),
    "hdf5": Target(".h5", [written(write_hdf5)]),
    "csv": Target(".csv", [as_csv(",", ".").encode(), as_csv(";", ",", "Export\r\n").encode("utf-16")]),
    "json_lines": Target(".json", RECORDS),
    # The rows vary, and not the bytes: pyarrow itself aborts on some damaged footers.
    "parquet": Target(".parquet", RECORDS, lambda text: parquet(list(map(json.loads, text.splitlines())))),
    "episode": Target(".parquet", [episode(True), episode(False)], lambda cell: parquet([{"item": cell}])),
    "pickle": Target(
        ".json", [pickle.dumps(STEPS["obs"], protocol) for protocol in (3, 5)], with_compressed_observations
    ),
}
