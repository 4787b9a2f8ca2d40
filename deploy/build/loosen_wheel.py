"""Prepares an unpacked wheel for auditwheel, and for RHEL 9's C++ library. Usage: loosen_wheel.py FOLDER.

GCC 12 links `std::condition_variable::wait` at a version that differs from the older one only in letting a
thread be cancelled while it waits. Nothing in Troupe or CAF cancels a thread, and every libstdc++ has the
older one.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

NEWER, OLDER = "GLIBCXX_3.4.30", "GLIBCXX_3.4.11"
WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"


def needs_of(elf: Any) -> list[tuple[int, Any]]:
    """Each version that it needs, after that entry's place in the file."""
    section, found = elf.get_section_by_name(".gnu.version_r"), []
    library_at = section["sh_offset"] if section else 0
    for library, versions in section.iter_versions() if section else []:
        at = library_at + library["vn_aux"]
        for version in versions:
            found.append((at, version))
            at += version["vna_next"]
        library_at += library["vn_next"]
    return found


def take_older_wait(path: Path) -> None:
    with path.open("r+b") as file:
        elf: Any = ELFFile(file)
        for at, version in needs_of(elf):
            if version.name != NEWER:
                continue
            symbols, indices = elf.get_section_by_name(".dynsym"), elf.get_section_by_name(".gnu.version")
            pairs = zip(symbols.iter_symbols(), indices.iter_symbols(), strict=True)
            if (users := {one.name for one, index in pairs if index["ndx"] == version["vna_other"]}) != {
                WAIT
            }:
                sys.exit(f"error: {path.name} needs {', '.join(users)} of {NEWER}")
            file.seek(at)
            file.write(ELFHashTable.elf_hash(OLDER).to_bytes(4, sys.byteorder))
            file.seek(elf.get_section_by_name(".dynstr")["sh_offset"] + version["vna_name"])
            file.write(OLDER.encode())


def main(folder: str) -> None:
    for path in Path(folder).rglob("*"):
        if not path.is_file() or not path.read_bytes().startswith(b"\x7fELF"):
            continue
        take_older_wait(path)
        # Or auditwheel would take what they need of each other from this machine a second time.
        if path.parent.name == "lib" and not path.name.startswith("libtroupe_"):
            subprocess.run(["patchelf", "--set-rpath", "$ORIGIN", path], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
