"""RLlib's recordings, laid out as its writers do. Ray itself is not needed."""

import base64
import collections
import json
import os
import pickle
import resource
import tracemalloc
from pathlib import Path

import lz4.frame
import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_data_sets import RLLIB, TABLE, box, named, nest, packed, table_of

STEPS = named(RLLIB) | {"eps_id": 10**17 + np.array([0, 0, 0, 1, 1, 2]), "t": np.array([0, 1, 2, 0, 1, 0])}
CHOICE = {"kind": "discrete", "n": 3, "start": 0}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def assert_is_the_table(table):
    for role in ["obs", "next_obs", "action", "reward", "terminated"]:
        assert np.array_equal(table[role], TABLE[role].reshape(6, -1)), role
    assert table["truncated"][3:].ravel().tolist() == [False, True, True]


def batch(rows=slice(None), compressed=(), **changes):
    columns = {name: column[rows] for name, column in STEPS.items()}
    lists = {
        name: packed(column) if name in compressed else column.tolist() for name, column in columns.items()
    }
    return {"type": "SampleBatch", "infos": [{}, "anything"], **lists, **changes}


def policies(**batches):
    inner = {policy: {name: own[name] for name in STEPS} for policy, own in batches.items()}
    return {"type": "MultiAgentBatch", "count": 6, "policy_batches": inner}


def lines(*records, name="output.json", start="", end="\n"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes((start + "".join(json.dumps(record) + end for record in records)).encode())
    return name


def parquet(table, name="table.parquet"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(table) if isinstance(table, list) else pa.table(table), name)
    return name


def steps(rows, without=()):
    return [
        {name: column[row].tolist() for name, column in STEPS.items() if name not in without} for row in rows
    ]


def test_lines_of_json():
    first, second = batch(slice(4), ["obs", "new_obs"]), batch(slice(4, 6), ["actions"])
    lines(first, name="folder/output-1.json")
    lines(batch(slice(0)), second, name="folder/more.jsonl/output-2.JSON")
    Path("folder/._output-1.json").write_bytes(b"\0\5")
    for path in [
        lines(first, second, name="windows.jsonl", start="\ufeff", end="\r\n\r\n"),
        lines(policies(only=first), policies(), policies(only=second), name="multi.json"),
        lines(*steps(range(6)), name="steps.json"),
        parquet([policies(only=batch(rows, ["obs"])) for rows in (slice(4), slice(4, 6))]),
    ]:
        assert_is_the_table(table_of(path))
    assert sorted(table_of("folder")["reward"].ravel()) == [0, 1, 2, 3, 4, 5]


def test_agents_that_share_a_policy_have_their_own_episodes():
    both = batch(eps_id=[7] * 6, t=[0, 0, 1, 1, 2, 2], agent_index=[0, 1] * 3, truncateds=[False] * 6)
    table = table_of(lines(both))
    assert table["reward"].ravel().tolist() == [0, 2, 4, 1, 3, 5]
    assert table["truncated"].ravel().tolist() == [False, False, True] * 2


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([policies(red=batch()), policies(blue=batch())], r'line 2 of .*several policies \("blue", "red"\)'),
        ([{"type": "MultiAgentBatch"}], "needs a batch for each policy"),
        ([[1, 2]], "line 1 of output.json: it is not a JSON object"),
        ([], "it holds no step"),
        ([{"lr": 0.1}], 'it has no column "obs".*it has "lr"'),
        ([batch(), batch(actions=[[0]] * 5)], 'line 2 of .*has 6 rows, and "actions" has 5'),
        ([batch(obs=[[0], [0, 1]] * 3)], 'the rows of the column "obs" are not all of one shape'),
        ([batch(), batch(obs=[[0]] * 6)], 'the rows of the column "obs" are not all of one shape'),
        ([batch(rewards=[0, None] * 3)], 'the column "rewards" lacks a value'),
        ([batch(rewards=[0, "null"] * 3)], 'the column "rewards" does not hold rows of numbers'),
        ([batch(), batch(eps_id=["a"] * 6)], 'the column "eps_id" mixes numbers and texts'),
        ([batch(), batch(new_obs=None)], 'only some of its steps have the column "new_obs"'),
        ([batch(obs=packed(TABLE["obs"])[:60])], 'the column "obs" has a damaged compressed cell'),
        ([batch(obs=packed(Trap()))], "holds posix.mkdir, and only NumPy arrays are unpacked"),
        ([batch(obs=packed(np.array([None] * 6)))], "something other than numbers"),
    ],
)
def test_bad_batches_are_refused_with_their_cause(records, message):
    with pytest.raises(ValueError, match=message):
        table_of(lines(*records))
    assert not Path("sprung").exists()


def test_a_line_that_was_cut_off_is_named():
    Path("cut.json").write_text(json.dumps(batch()) + "\n" + json.dumps(batch())[:50])
    with pytest.raises(ValueError, match=r"line 2 of cut\.json is not JSON"):
        table_of("cut.json")


def test_nested_spaces_as_each_writer_has_them():
    space = nest(z=box(2), pair=nest("tuple", _0=CHOICE, _1=box(2)))
    z, choice, rest = np.float32([[1, 2]] * 6), np.full(6, 2), np.float32([[4, 5]] * 6)
    listed = {"pair": [choice.tolist(), rest.tolist()], "z": z.tolist()}
    compressed = packed(collections.OrderedDict(pair=(choice, rest), z=z))
    # Its preprocessor sorts the keys, and makes choices one-hot.
    flat = {"obs": [[0, 0, 1, 4, 5, 1, 2]] * 6, "actions": [[2, 4, 5, 1, 2]] * 6}
    # The newer writer makes a batch of one of each step.
    step = {"z": [[1.0, 2.0]], "pair": [[[2.0]], [[4.0, 5.0]]]}
    for path in [
        lines(batch(obs=compressed, actions=listed, new_obs=None)),
        lines(batch(**flat, new_obs=None), name="flat.json"),
        parquet([row | {"obs": step, "actions": step} for row in steps(range(6), ["new_obs"])]),
    ]:
        table = table_of(path, observation=space, action=space)
        assert table["obs"].tolist() == table["action"].tolist() == [[1, 2, 2, 4, 5]] * 6, path
    with pytest.raises(ValueError, match="row 0 is not one-hot"):
        table_of(lines(batch()), observation=CHOICE)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_pickled_arrays_keep_their_order(protocol):
    values = np.arange(72, dtype=np.float32)
    for array in [
        values.reshape(6, 3, 4).transpose(0, 2, 1),
        values.reshape(4, 3, 6).T,
        values.reshape(3, 6, 4).transpose(1, 2, 0),
        values.reshape(6, 12).astype(">i2"),
        values.reshape(6, 12)[:, ::2],
    ]:
        table = table_of(lines(batch(obs=packed(array, protocol), new_obs=None)))
        assert np.array_equal(table["obs"], array.reshape(6, -1))


def with_tensors(images, stored_shape, inside=None):
    marks = {b"ARROW:extension:name": b"ray.data.arrow_tensor_v2", b"ARROW:extension:metadata": stored_shape}
    field = pa.field(inside or "obs", pa.large_list(pa.uint8()), metadata=marks)
    cells = pa.array(images.reshape(6, -1).tolist(), field.type)
    if inside:
        cells = pa.StructArray.from_arrays([cells], fields=[field])
        field = pa.field("obs", cells.type)
    return parquet(pa.Table.from_pylist(steps(range(6), ["obs", "new_obs"])).append_column(field, cells))


def test_the_shape_of_a_tensor_as_json_or_as_a_pickle():
    images, space = np.arange(144).reshape(6, 2, 4, 3), {"kind": "image", "shape": [3, 2, 4]}
    for shape in b"[2, 4, 3]", pickle.dumps((2, 4, 3), 5):
        for inside in None, "camera":
            table = table_of(with_tensors(images, shape, inside), observation=space)
            assert np.array_equal(table["obs"], images.transpose(0, 3, 1, 2).reshape(6, -1))
    for shape, message in [
        (pickle.dumps(Trap()), "only NumPy arrays are unpacked"),
        (pickle.dumps(("2", 12)), "not a tuple of whole numbers"),
        (b"", "not a tuple of whole numbers"),
        (b"[5, 5]", r"has 24 numbers in a row, and the shape \[5, 5\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            table_of(with_tensors(images, shape), observation=space)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("without", [[], ["t"]])
@pytest.mark.parametrize("folder", ["run-000001-0000", "copy"])
def test_rows_that_were_written_again_count_once(without, folder):
    for write, count in enumerate([2, 4, 6, 6]):
        for row in range(0, count, 3):
            parquet(steps(range(row, min(row + 3, count)), without), f"data/{folder}{write}/{row}.parquet")
    assert_is_the_table(table_of("data"))


def test_equal_steps_are_not_repeats():
    stuck = {"obs": 1, "new_obs": 1, "actions": 0, "rewards": 0.0, "terminateds": False, "eps_id": "a"}
    for write in range(3):
        parquet([stuck] * 4, f"fixed/run-000001-0000{write}/0.parquet")
        parquet([stuck] * 4 * (write + 1), f"growing/run-000001-0000{write}/0.parquet")
    assert len(table_of("fixed")["obs"]) == len(table_of("growing")["obs"]) == 12
    # Two episodes with one number and one start.
    for write in range(2):
        parquet([stuck, stuck | {"actions": write, "terminateds": True}], f"reused/{write}.parquet")
    assert table_of("reused")["action"].ravel().tolist() == [0, 0, 0, 1]


def test_more_files_than_may_be_open():
    for row in range(100):
        parquet(steps([0], ["t", "eps_id"]), f"many/{row}.parquet")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 30, limits[1]))
    try:
        assert len(table_of("many")["obs"]) == 100
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def as_msgpack(value):
    """The layout of msgpack-numpy."""
    if isinstance(value, np.generic):
        return {b"nd": False, b"type": value.dtype.str, b"data": value.tobytes()}
    marks = {b"type": value.dtype.str, b"kind": b"", b"data": value.tobytes()}
    if value.dtype == object:
        marks = {b"type": value.dtype.descr, b"kind": b"O", b"data": value.dumps()}
    return {b"nd": True, b"shape": value.shape, **marks}


def chunk(first, last, lookback=0, finalized=True, **changes):
    def buffer(data):
        data = data if finalized else list(data)
        return {"data": data, "lookback": lookback, "finalized": finalized, "space": None}

    rows = slice(first - lookback, last + 1)
    state = {
        "id_": str(STEPS["eps_id"][first]),
        "observations": buffer(np.vstack([TABLE["obs"][rows], TABLE["next_obs"][last]])),
        "actions": buffer(TABLE["action"][rows]),
        "rewards": buffer(TABLE["reward"][rows]),
        "infos": buffer(np.array([{1: 2}])),
        "custom_data": {3: np.array([Trap()])},
        "is_terminated": TABLE["terminated"][last],
        "is_truncated": bool(TABLE["truncated"][last]),
        "t_started": int(STEPS["t"][first]),
    }
    return {"item": msgpack.packb(state | changes, default=as_msgpack)}


@pytest.mark.parametrize("finalized", [True, False])
def test_packed_episodes(finalized):
    chunks = [chunk(*place, finalized=finalized) for place in [(0, 1), (3, 4), (2, 2, 1), (5, 5)]]
    parquet(chunks[:2], "data/run-000001-00001/0.parquet")
    parquet(chunks, "data/run-000001-00002/0.parquet")
    assert_is_the_table(table_of("data"))
    assert not Path("sprung").exists()


def test_packed_episodes_with_nested_actions_and_masks():
    described = {"space": "dict", "spaces": {"push": {"space": "box"}, "lift": {"space": "box"}}}
    data = {"lift": [[[9], [3], [4]]], "push": [[[9], [1], [2]]]}
    actions = {"data": data, "lookback": 1, "finalized": True, "space": described}
    table = table_of(parquet([chunk(1, 2, 1, actions=actions)]), action=nest(push=box(1), lift=box(1)))
    assert table["action"].tolist() == [[1, 3], [2, 4]]

    seen = [{"action_mask": {"push": None, "gear": np.int8([1, step % 2, 0])}} for step in range(4)]
    infos = {"data": seen, "lookback": 1, "finalized": False, "space": None}
    path = parquet([chunk(1, 2, 1, infos=infos)])
    table = table_of(path, masked=True, action=nest(push=box(1), gear=CHOICE))
    assert table["mask"].tolist() == table["next_mask"][::-1].tolist() == [[1, 1, 0], [1, 0, 0]]


def test_bad_episodes_are_refused_with_their_cause():
    objects = {"data": np.array([Trap()]), "lookback": 0, "finalized": True}
    for cell, message in [
        (chunk(0, 0, rewards=objects), "row 0 of table.parquet: a packed cell holds something other than"),
        (chunk(0, 0, agent_episodes=[]), "multi-agent episodes"),
        ({"item": msgpack.packb({})}, "not an episode that RLlib packed: it has no 'rewards'"),
        ({"item": pickle.dumps(Trap())}, "not an episode that RLlib packed"),
    ]:
        with pytest.raises(ValueError, match=message):
            table_of(parquet([cell]))
    assert not Path("sprung").exists()


def many_rows(cell, rows=2000):
    cells = pa.DictionaryArray.from_arrays([0] * rows, [cell])
    table = pa.Table.from_pylist(steps([0] * rows, ["obs"])).append_column("obs", cells)
    pq.write_table(table, "table.parquet", store_schema=False)
    return "table.parquet"


def framed(data):
    return base64.b64encode(lz4.frame.compress(data)).decode()


@pytest.mark.parametrize(
    "write",
    [
        lambda: lines(batch(obs=packed(np.zeros((6, 1 << 20))))),
        lambda: many_rows(packed(np.zeros(10_000))),
        lambda: many_rows("text" * 10_000),
        lambda: lines(batch(infos=[[]] * 300_000)),
        lambda: lines(batch(infos="long" * 10_000_000)),
        lambda: lines(*[batch(obs=packed(np.zeros((6, 10_000))))] * 100),
        lambda: parquet([chunk(0, 0, infos=[[{}] * 1000] * 500)]),
        # A few bytes that store an object at the memo's 4,000,000th place.
        lambda: lines(batch(obs=framed(b"\x80\x04Nr" + (4_000_000).to_bytes(4, "little") + b"."))),
    ],
    ids=["cell", "cells", "texts", "lists", "line", "lines", "episode", "memo"],
)
def test_small_files_cannot_take_much_memory(write):
    table_of(many_rows(packed(np.zeros(3)), 1))
    path = write()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"larger than the limit|too many objects|rows of numbers"):
            table_of(path, most_bytes=2e6)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
