"""Times, files and layouts: which rows of a data set follow each other, and what belongs to one step."""

import json
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import EPISODE, EPISODES, FORMATS, LENGTH, LOG, ROWS, STEP, WHOLE, episodes, read, rows_of, save
from troupe.data import json_lines
from troupe.errors import Misfit

COUNT = np.arange(ROWS)
UNFLAGGED = LOG | {"terminated": np.zeros(ROWS, bool)}
JITTER = np.random.default_rng(1).uniform(-1, 1, ROWS)


def written(form, step=timedelta(hours=1)):
    return [(datetime(2024, 2, 1, 7) + step * row).strftime(form) for row in range(ROWS)]


CLOCKS = {
    "minutes": 1_700_000_000 + 60 * COUNT,
    "nanoseconds": 1_700_000_000 * 10**9 + 10**7 * COUNT,
    "tenths": COUNT / 10,
    "jittery": 1_700_000_000_000 + 1000 * COUNT + (90 * JITTER).astype(int),
    "every fourth frame": 4 * COUNT,
    "iso": written("%Y-%m-%dT%H:%M:%S.%f+02:00"),
    "german": written("%d.%m.%Y %H:%M"),
    "named": written("%d %b %Y %H:%M"),
    "american": written("%m/%d/%Y %I:%M:%S %p"),
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("suffix", FORMATS)
def test_rows_go_in_the_order_of_any_clock_and_are_cut_only_at_its_gaps(suffix, clock):
    shuffled = np.random.default_rng(2).permutation(ROWS)
    for more in {}, {"episode": EPISODE}:
        for order in COUNT, COUNT[::-1], shuffled:
            table = rows_of(LOG | more | {"time": CLOCKS[clock]}, order)
            assert episodes(read(save(f"log.{suffix}", table))) == WHOLE
    holed = rows_of(UNFLAGGED | {"time": CLOCKS[clock]}, np.delete(COUNT, [20, 40, 41]))
    assert [len(one) for one in episodes(read(save(f"log.{suffix}", holed)))] == [20, 19, 18]


def test_clocks_that_start_again_or_tick_unevenly():
    for times in STEP, STEP * 0.5, STEP + JITTER / 50:
        for order in COUNT, COUNT[::-1]:
            assert episodes(read(save("log.npz", rows_of(UNFLAGGED | {"t": times}, order)))) == WHOLE
    events = np.cumsum(np.random.default_rng(3).exponential(30, ROWS))
    slowing = np.cumsum(np.where(COUNT < 45, 60, 300))
    for times in events, slowing, np.zeros(ROWS):
        assert episodes(read(save("log.npz", LOG | {"time": times}))) == WHOLE
    overnight = UNFLAGGED | {"time": events + 50_000 * (COUNT >= 10)}
    assert [len(one) for one in episodes(read(save("log.npz", overnight)))] == [10, 50]
    twice = rows_of(LOG | {"time": COUNT * 5}, np.r_[0:30, 22:ROWS])
    assert episodes(read(save("log.npz", twice))) == WHOLE


def test_a_column_of_dates_is_the_time_whatever_it_is_called():
    table = rows_of(LOG | {"Zeit": CLOCKS["german"]}, COUNT[::-1])
    assert episodes(read(save("log.csv", table))) == WHOLE
    pq.write_table(pa.table(table | {"Zeit": COUNT[::-1].astype("M8[ms]")}), "log.parquet")
    assert episodes(read("log.parquet")) == WHOLE
    save("log.csv", rows_of({"Tag": 45_000 + COUNT / 24} | LOG, COUNT[::-1]))
    with pytest.raises(Misfit, match='"Tag" falls in every row'):
        read("log.csv")
    assert episodes(read("log.csv", columns={"time": "tag"})) == WHOLE


def test_a_pause_is_no_gap_where_the_next_observation_follows_on():
    table = LOG | {"next_obs": np.roll(LOG["obs"], -1), "timestamp": 1.7e9 + COUNT + 30 * (COUNT > 7)}
    assert episodes(read(save("log.npz", rows_of(table, COUNT[::-1])))) == WHOLE


def test_a_sensor_is_not_taken_for_the_time():
    cooling = 90 - COUNT / 4
    assert episodes(read(save("log.csv", LOG | {"T": cooling}))) == WHOLE
    for more in {"ts": JITTER}, {"step": STEP // 2}, {"date": ["2024-05-01"] * ROWS}:
        assert episodes(read(save("log.parquet", LOG | {"episode": EPISODE} | more))) == WHOLE
    assert episodes(read(save("log.csv", LOG | {"t": cooling}), columns={"obs": ["obs", "t"]})) == WHOLE


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"time": COUNT // 2}, "several of its rows have one time.*offline.columns.episode"),
        ({"time": JITTER}, "rise and fall at random"),
        ({"time": LENGTH - STEP}, "flagged as over in their first rows"),
        ({"time": LENGTH - STEP, "episode": EPISODE}, "flagged as over in their first rows"),
        ({"time": ["noon"] * ROWS}, '"noon", which is no number, date or time'),
    ],
)
def test_times_that_leave_the_order_open_are_refused_with_the_setting(more, cause):
    save("log.jsonl", LOG | more)
    with pytest.raises(Misfit, match=f'{cause}.*offline.columns.time = ""'):
        read("log.jsonl")
    assert episodes(read("log.jsonl", columns={"time": ""})) == WHOLE


@pytest.mark.parametrize("labels", [{}, {"episode": 0 * STEP}, {"t": STEP}, {"episode": 0 * STEP, "t": STEP}])
@pytest.mark.parametrize("suffixes", [*zip(FORMATS, strict=True), FORMATS])
def test_no_episode_runs_into_the_next_file(suffixes, labels):
    for day in range(5):
        save(f"days/{day}.{suffixes[day % len(suffixes)]}", rows_of(UNFLAGGED | labels, day == EPISODE))
    assert sorted(episodes(read("days"))) == WHOLE[:5]


@pytest.mark.parametrize(
    "labels", [{"episode": EPISODE}, {"time": 60 * COUNT}, {"episode": EPISODE, "t": STEP}]
)
def test_files_are_joined_where_they_show_that_an_episode_goes_on(labels):
    for part, rows in enumerate(np.split(COUNT, [12, 33])):
        save(f"parts/{part}.parquet", rows_of(LOG | labels, rows))
    assert episodes(read("parts")) == WHOLE


def test_a_folder_may_have_notes_and_copies_but_no_log_that_is_overlooked():
    save("data/log.csv", LOG)
    save("data/log.npz", LOG)
    Path("data/settings.json").write_text('{\n "rate": 1\n}')
    assert episodes(read("data")) == WHOLE
    save("data/other.csv", {name.replace("obs", "ob"): column for name, column in LOG.items()})
    with pytest.raises(Misfit, match=r'other\.csv: it has no column "obs"'):
        read("data")


def with_a_row_for_each_observation(layout, filler=0.0):
    def padded(role, in_front, value):
        return np.insert(LOG[role].reshape(EPISODES, -1), 0 if in_front else LENGTH, value, 1).ravel()

    place = np.arange(EPISODES * (LENGTH + 1)) % (LENGTH + 1)
    return {
        "obs": padded("obs", False, 500),
        "action": padded("action", layout == "action_before", filler),
        "reward": padded("reward", layout != "final_row", filler),
        "is_first": place == 0,
        "is_last": place == LENGTH,
        "is_terminal": place == LENGTH,
    }


def assert_is_the_log(table):
    for role, column in LOG.items():
        assert np.array_equal(table[role].ravel(), column), role
    assert np.array_equal(table["next_obs"].ravel()[STEP < 4], LOG["obs"][STEP > 0])


@pytest.mark.parametrize("filler", [0.0, np.nan])
@pytest.mark.parametrize("layout", ["action_before", "reward_before", "final_row"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_marked_rows_show_their_layout(suffix, layout, filler):
    assert_is_the_log(read(save(f"log.{suffix}", with_a_row_for_each_observation(layout, filler))))


@pytest.mark.parametrize("layout", ["action_before", "final_row"])
def test_without_marks_a_layout_must_be_stated(layout):
    table = with_a_row_for_each_observation(layout)
    del table["is_first"], table["is_last"]
    with pytest.raises(Misfit, match=r"an action and a reward of 0.*offline\.layout"):
        read(save("log.npz", table))
    assert_is_the_log(read("log.npz", layout=layout))
    assert len(read("log.npz", layout="steps")["obs"]) == len(read("log.npz", version=2)["obs"]) == 72


def test_a_file_for_each_episode_with_one_hot_actions_that_led_to_their_rows():
    table = with_a_row_for_each_observation("action_before")
    table["action"] = np.eye(2)[(table["action"] > 0).astype(int)] * ~table["is_first"][:, None]
    for number, rows in enumerate(np.split(np.arange(72), EPISODES)):
        save(f"replay/{number:02}.npz", rows_of(table, rows))
    steps = read("replay", action={"kind": "discrete", "n": 2})
    assert np.array_equal(steps["action"].ravel(), LOG["action"] > 0)
    assert episodes(steps) == WHOLE


def test_an_expert_that_starts_with_action_0_from_one_place_is_left_as_it_is():
    maze = {"obs": STEP, "action": STEP % 3, "reward": LOG["terminated"], "terminated": LOG["terminated"]}
    assert np.array_equal(read(save("maze.npz", maze))["action"].ravel(), STEP % 3)


def test_readings_that_float32_cannot_tell_apart_are_refused():
    with pytest.raises(Misfit, match=r'"meter" is about 1\.7e\+09 .* float32 cannot tell apart'):
        read(save("log.csv", LOG | {"meter": 1.7e9 + STEP}), columns={"obs": ["obs", "meter"]})


@pytest.mark.parametrize("has_arrow", [True, False])
def test_lines_of_steps_are_taken_in_blocks(monkeypatch, has_arrow):
    rows = np.arange(9000)
    table = rows_of(LOG, rows % ROWS) | {"obs": np.c_[rows, rows / 7], "episode": 10**17 + rows // LENGTH}
    expected = read(save("log.npz", table))
    lines = Path(save("log.jsonl", table)).read_text().splitlines()
    with monkeypatch.context() as patch:
        patch.setattr(json_lines, "BLOCK_BYTES", 300_000)
        patch.delattr(json_lines, "add_line")
        if has_arrow:
            patch.setattr(json_lines, "WORTH_ARROW", 0)
            patch.delattr(json_lines, "steps_by_python")
        else:
            patch.setitem(sys.modules, "pyarrow.json", None)
        found = read("log.jsonl")
    assert found.keys() == expected.keys()
    assert all(np.array_equal(found[role], expected[role]) for role in expected)

    for change, cause in [
        (lambda line: line[:-5], r"line 8001 of log\.jsonl is not JSON"),
        (
            lambda line: line[:-1] + ', "truncated": true}',
            'only some of its steps have the column "truncated"',
        ),
        (lambda line: json.dumps(json.loads(line) | {"reward": None}), '"reward" has no value in row 8000'),
    ]:
        Path("log.jsonl").write_text("\n".join([*lines[:8000], change(lines[8000]), *lines[8001:]]))
        with pytest.raises(Misfit, match=cause):
            read("log.jsonl")


@pytest.mark.parametrize("heading", ["Date/Time", "Zeit"])
@pytest.mark.parametrize("sensor", ["T", "T/°C"])
def test_a_heading_may_have_a_slash_and_dates_come_before_a_temperature(heading, sensor):
    table = rows_of({heading: CLOCKS["german"], sensor: 20 + JITTER} | LOG, COUNT[::-1])
    assert episodes(read(save("log.csv", table))) == WHOLE


def test_two_runs_of_a_clock_are_not_mixed_and_late_rows_are_put_back():
    times = np.r_[0:50, 0:10] * 7.0 + (COUNT >= 50) * 3
    assert episodes(read(save("log.npz", UNFLAGGED | {"time": times}))) == episodes(
        read(save("log.npz", UNFLAGGED | {"episode": COUNT >= 50}))
    )
    late = np.argsort(COUNT % 9 == 4, kind="stable")
    assert episodes(read(save("log.npz", rows_of(LOG | {"time": COUNT * 7}, late)))) == WHOLE


def test_agents_are_kept_apart_without_episodes():
    in_turn = np.argsort(COUNT % 30, kind="stable")
    table = rows_of(LOG | {"machine": COUNT // 30}, in_turn)
    assert episodes(read(save("log.csv", table), columns={"agent": "machine"})) == WHOLE
