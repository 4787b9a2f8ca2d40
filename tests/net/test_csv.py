"""CSV logs, as programs write them and as spreadsheets save them."""

import json
from pathlib import Path

import numpy as np
import pytest
from logs import episodes, read
from troupe.errors import Misfit

CLEAN = """\
Kühler °C,pressure,valve,reward,done
21.5,1234.5,-0.5,1,False
22.25,998,0.25,2,False
19.125,1001.75,0.5,3,True
"""
COLUMNS = {"obs": ["Kühler °C", "pressure"], "action": ["valve"]}
HEADINGS, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",").replace("False", "FALSCH").replace("True", "WAHR")
SAVED = {
    "semicolons": CLEAN.replace(",", ";").encode(),
    "unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "german": GERMAN.replace("\n", "\r\n").replace("1234", "1.234").encode("cp1252"),
    "french": GERMAN.replace("1234", "1\xa0234")
    .replace("FALSCH", "FAUX")
    .replace("WAHR", "VRAI")
    .encode("cp1252"),
    "title": ("sep=,\nLine 3; night shift,,,,\n,,,,\n\n" + CLEAN).encode(),
    "capitals": CLEAN.upper().encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "quoted commas": ('"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1]).encode(),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("-", "\u2212").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "units": f"{HEADINGS}\n°C,hPa,-,,\n{BODY}".encode(),
    "empty rows": (CLEAN.replace("False\n", "False\n\n  \n") + ",,,,\n").encode(),
    "separator after the rows": (HEADINGS + "\n" + BODY.replace("\n", ",\n")).encode(),
    "totals": (CLEAN + "Total,3234.25,0.25,6,\n").encode(),
    "notes": (HEADINGS + ",note\n" + BODY.replace("\n", ',"a, b\nc"\n')).encode(),
}


def table_of(contents, columns=COLUMNS, **task):
    Path("log.csv").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return read("log.csv", columns=columns, **task)


@pytest.mark.parametrize("form", SAVED)
def test_a_log_is_the_same_however_it_was_saved(form):
    table = table_of(SAVED[form])
    assert table["obs"].tolist() == [[21.5, 1234.5], [22.25, 998], [19.125, 1001.75]]
    assert table["action"].tolist() == [[-0.5], [0.25], [0.5]]
    assert table["terminated"].ravel().tolist() == [0, 0, 1]
    assert episodes(table) == [[1, 2, 3]]


def test_a_spreadsheets_copy_gives_the_very_policy(troupe, make_config):
    columns = '{ obs = ["Kühler °C", "pressure"], action = ["valve"] }'
    config = make_config(
        "iql",
        env__action='{ kind = "box", low = [-1], high = [1] }',
        offline__columns=columns,
        stop__updates=5,
    )
    hashes = set()
    for name, contents in {
        "clean.csv": CLEAN.encode(),
        "Kopie.CSV": SAVED["german"],
        "a.txt": SAVED["unicode text"],
    }.items():
        Path(name).write_bytes(contents)
        hashes.add(json.loads(troupe("train", config, offline__path=name).stdout)["weights_hash"])
    assert len(hashes) == 1


@pytest.mark.parametrize(
    ("page", "names", "true"), [("cp1251", ["Напор", "Отток"], "ИСТИНА"), ("cp932", ["温度", "能力"], "TRUE")]
)
def test_headings_in_another_code_page(page, names, true):
    text = f"{names[1]};{names[0]};action;reward;done\n2;1;0;1;{true}\n"
    table = table_of(text.encode(page), {"obs": names})
    assert (table["obs"].tolist(), table["terminated"].tolist()) == ([[1, 2]], [[1]])


def test_a_mark_is_taken_for_decimals_only_on_evidence():
    def seen(row, **task):
        return table_of(f"obs;action;reward;done\n{row};1;0\n", {}, **task)["obs"].item()

    assert (seen("1.234;0.5"), seen("1.234;0,5"), seen("0.234;1"), seen("1,234;0,5")) == (
        1.234,
        1234,
        0.234,
        1.234,
    )
    for row in "1.234;1", "1,234;1":
        with pytest.raises(Misfit, match=r'"obs" has "1.234" in row 2, whose mark .*offline\.decimal'):
            seen(row)
    assert (seen("1,234;1", decimal="comma"), seen("1,234;1", decimal="point")) == (1.234, 1234)
    assert table_of("obs,action,reward,done\n1.234,1,1,0\n", {})["obs"].item() == 1.234


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("998", "", 'the column "pressure" has no value in row 5'),
        ("998", "#DIV/0!", 'the column "pressure" has "#DIV/0!" in row 5, which is no number'),
        ("998", "inf", '"inf" in row 5, which is no number'),
        ("998", '"9,98"', '"9,98" in row 5, unlike the rows above it'),
        ("998", "9,98", "row 5 has 6 cells, where 5 are needed"),
        ("True", "maybe", '"maybe" in row 6'),
        ("True", "", '"done" has no value in row 6'),
        (
            "valve",
            "vlave",
            'no column "valve", which offline.columns.action names; it has "Kühler °C", .*"vlave"',
        ),
        ("reward", "pressure", 'two columns "pressure"|no column "reward"'),
        (BODY, "", "it has headings and no step"),
        (HEADINGS, "", "it has no row of headings"),
    ],
)
def test_a_bad_log_is_refused_with_the_row_that_a_spreadsheet_shows(old, new, cause):
    with pytest.raises(Misfit, match=cause):
        table_of("Export\n\n" + CLEAN.replace(old, new))


def test_headings_that_come_again_start_another_episode():
    running = CLEAN.replace("True", "False")
    assert episodes(table_of(running + running)) == [[1, 2, 3]] * 2


def test_columns_find_the_parts_of_a_space_by_name():
    part = {"kind": "box", "size": 1}
    space = {"kind": "dict", "parts": [{"name": "pressure", **part}, {"name": "reward", **part}]}
    for source in ["reward", "pressure"], {"reward": "reward", "pressure": ["pressure"]}:
        table = table_of(CLEAN, COLUMNS | {"obs": source, "reward": "reward"}, observation=space)
        assert np.array_equal(table["obs"][0], [1234.5, 1])


def test_a_log_past_the_limit_is_refused_unread():
    with pytest.raises(Misfit, match="larger than the limit"):
        table_of(CLEAN + BODY * 1000, most_bytes=50_000)
