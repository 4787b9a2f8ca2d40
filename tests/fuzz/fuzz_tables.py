"""Fuzzes the Python readers of data sets with Atheris. It takes the arguments that `troupe_fuzz` does."""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["troupe"]):
    from table_targets import TARGETS, lines, read
    from troupe.errors import Misfit

AWKWARD: list[Any] = [
    None,
    True,
    -1,
    0.5,
    1e300,
    2**63,
    10**400,
    "",
    "BCJNG",
    [],
    {},
    [[]],
    [0, [0]],
    {"a": 0},
]


def places_in(value: Any) -> Iterator[tuple[Any, Any]]:
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def mutate(data: bytes, room: int, seed: int) -> bytes:
    """Few changes of bytes leave JSON valid, so half of the changes put another value in a value's place."""
    rng = random.Random(seed)
    try:
        records = [json.loads(line) for line in data.splitlines()]
    except (ValueError, RecursionError):
        records = []
    if not records or rng.random() < 0.5:
        return bytes(atheris.Mutate(data, room))
    places = list(places_in(records))
    (owner, key), (other, other_key) = rng.choices(places, k=2)
    owner[key] = json.loads(json.dumps(rng.choice([rng.choice(AWKWARD), other[other_key], [owner[key]]])))
    return lines(*records)[:room]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--target", choices=TARGETS)
    parser.add_argument("--seeds", type=Path)
    given, rest = parser.parse_known_args()
    if not given.target:
        print("\n".join(TARGETS))
        return
    target = TARGETS[given.target]
    for number, seed in enumerate(target.seeds if given.seeds else []):
        (given.seeds / f"seed-{number}").write_bytes(seed)

    def try_one(data: bytes) -> None:
        try:
            contents = target.as_file(data)
        except Exception:
            return
        with tempfile.TemporaryDirectory() as folder, suppress(Misfit):
            read(contents, Path(folder) / f"input{target.suffix}")

    atheris.Setup([sys.argv[0], *rest], try_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
