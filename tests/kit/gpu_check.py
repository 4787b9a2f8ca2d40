"""Checks Troupe on this machine's GPU, and writes a report. It needs PyTorch 2.11 for CUDA, and no
network."""

import argparse
import os
import sys
import tempfile
import time
import traceback
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kit_checks import LEARNING, WORKLOADS, Failure, Kit

CORRECTNESS_SECONDS = 330
ALL_SECONDS = 460


@dataclass
class Row:
    name: str
    passed: bool
    text: str
    seconds: float


def attempt(name: str, check: Callable[[], str]) -> Row:
    start = time.monotonic()
    try:
        passed, text = True, check()
    except Failure as failure:
        passed, text = False, str(failure)
    except Exception:
        passed, text = False, traceback.format_exc()
    print(f"{name}: {text}" if passed else f"FAILED: {name}\n{text}", file=sys.stderr, flush=True)
    return Row(name, passed, text, time.monotonic() - start)


def run_checks(kit: Kit, start: float) -> list[Row]:
    kit.deadline = start + CORRECTNESS_SECONDS
    rows = [attempt("The machine", kit.describe_machine)]
    if not rows[0].passed:
        return rows
    checks = {"The device gives the CPU's results": kit.compare_with_cpu}
    checks |= {task.title: task.on(kit) for task in LEARNING}
    # Processes take turns on a GPU, so more of them would gain nothing.
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)) as pool:
        rows += pool.map(attempt, checks, checks.values())
    kit.deadline = start + ALL_SECONDS
    return rows + [attempt(f"An update of `{workload.name}`", workload.on(kit)) for workload in WORKLOADS]


def report(rows: list[Row], rehearsal: bool, seconds: float) -> str:
    failed = [row for row in rows if not row.passed]
    verdict = (
        f"**{len(failed)} of {len(rows)} checks failed" if failed else f"**All {len(rows)} checks passed"
    )
    lines = ["# Troupe on a GPU", "", f"{verdict}**, in {seconds:.0f} s."]
    if rehearsal or not rows[0].passed:
        lines += [
            "",
            "**Nothing ran on a GPU.**" + (" In this rehearsal the CPU stood in." if rehearsal else ""),
        ]
    lines += ["", "| Check | Result | Seconds |", "|---|---|---|"]
    lines += [f"| {row.name} | {row.text if row.passed else 'Failed'} | {row.seconds:.0f} |" for row in rows]
    for row in failed:
        lines += ["", f"## {row.name}", "", *("    " + line for line in row.text.splitlines())]
    return "\n".join(lines) + "\n"


def main() -> None:
    start = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("troupe-gpu-report.md"), metavar="FILE")
    parser.add_argument("--rehearse", action="store_true", help="let the CPU stand in for a GPU")
    arguments = parser.parse_args()
    try:
        arguments.report.write_text("The checks did not finish.\n")
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    with tempfile.TemporaryDirectory(prefix="troupe-kit-") as name, zipfile.ZipFile(sys.argv[0]) as archive:
        archive.extractall(name)
        for program in Path(name).glob("bin/*"):
            program.chmod(0o755)
        rows = run_checks(Kit(Path(name), arguments.rehearse), start)
    text = report(rows, arguments.rehearse, time.monotonic() - start)
    arguments.report.write_text(text)
    print(text.partition("\n## ")[0])
    sys.exit(0 if all(row.passed for row in rows) else 1)
