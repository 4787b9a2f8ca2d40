"""Checks that each folder includes only what its layer may use. Usage: check_includes.py ROOT."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TORCH = ("torch/", "ATen/", "c10/")
CAF = ("caf/",)
ASIO = ("boost/asio", "boost/beast")
ABOVE = ("deploy/", "examples/", "tests/")

FORBIDDEN: dict[str, tuple[str, ...]] = {
    "core": (*TORCH, *CAF, *ASIO, "algorithms/", "actors/", "net/", *ABOVE),
    "algorithms": (*CAF, *ASIO, "actors/", "net/", *ABOVE),
    "actors": (*TORCH, *ASIO, "caf/io/", "algorithms/", "net/", *ABOVE),
    "net": (*TORCH, "algorithms/", *ABOVE),
}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
# Where threads that are not actors meet.
MEETING_PLACES = ("trainer.cpp", "host_env.hpp", "host_env.cpp", "tandem.cpp")
LOCK = re.compile(r"std::(\w*mutex|atomic)\b")


def objection(folder: str, name: str, line: str) -> str | None:
    include = INCLUDE.match(line)
    if include and ".." in Path(include[1]).parts:
        return f"write {include[1]} from the root of the project"
    if include and include[1].startswith(FORBIDDEN[folder]):
        return f"{folder}/ may not include {include[1]}"
    if folder != "net" and name not in MEETING_PLACES and LOCK.search(line):
        return "actors own their state, so nothing here needs a lock or an atomic"
    return None


def objections(root: Path) -> Iterator[str]:
    for folder in FORBIDDEN:
        for path in sorted((root / folder).rglob("*.[ch]pp")):
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                if text := objection(folder, path.name, line):
                    yield f"{path.relative_to(root)}:{number}: {text}"


if __name__ == "__main__":
    sys.exit("\n".join(objections(Path(sys.argv[1]))) or 0)
