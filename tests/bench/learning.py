"""Trains on the defaults alone, and scores each run's last policy. It goes on from where it was stopped."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from curves import PUBLISHED, draw
from learning_rows import FEW_STEPS_SHARE, ROWS, K, M, Row
from runs import ROOT, chosen, command_for, parser, print_heading, print_row, verdict


@dataclass
class Outcome:
    score: float
    others: list[float]
    warnings: list[str]
    cpu_seconds: float


def run(programs: Path, row: Row, seed: int, config: Path, folder: Path) -> Outcome:
    kept, log = folder / "scores.json", folder.with_suffix(".log")
    times = folder.with_suffix(".seconds")
    if not kept.exists():
        with log.open("a") as output:
            command = [*command_for(programs, config, [f"seed={seed}"], folder), "--resume"]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=output)
            _, process.returncode, usage = os.wait4(process.pid, 0)
        with times.open("a") as file:
            print(usage.ru_utime + usage.ru_stime, file=file)
        if (
            process.returncode != 0
            or json.loads((folder / "result.json").read_text())["stopped_by"] == "signal"
        ):
            sys.exit(f"{row.algorithm} on {row.env} did not finish; see {log}")
        partial = kept.with_suffix(".partial")
        partial.write_text(json.dumps(row.score(programs, folder)))
        partial.replace(kept)
    warnings = [line for line in log.read_text().splitlines() if line.startswith("warning: ")]
    saved = json.loads(kept.read_text())
    score, *others = saved.values()
    return Outcome(score, others, warnings, sum(map(float, times.read_text().split())))


def shown(score: float) -> str:
    return f"{score:.3g}" if abs(score) < 100 else f"{score:,.0f}"


def judge(row: Row, outcomes: list[Outcome], medians: dict[str, float]) -> tuple[str, bool]:
    scores = [outcome.score for outcome in outcomes]
    if row.comparison:
        return row.comparison.text, row.comparison.met(median(scores), medians[row.comparison.row])
    others_met = all(other > row.others_above for outcome in outcomes for other in outcome.others)
    return (row.target.text, row.target.met(scores) and others_met) if row.target else ("", True)


def folder_for(programs: Path, row: Row, parent: Path) -> Path:
    """It is named after the resolved config, so that other defaults start other runs."""
    parent.mkdir(parents=True, exist_ok=True)
    row.record_demonstrations(programs, parent)
    checked = subprocess.check_output([programs / "troupe", "check", row.config(parent)], text=True)
    settings = [line for line in checked.splitlines() if not line.startswith("#")]
    folder = parent / hashlib.sha256("\n".join(settings).encode()).hexdigest()[:8]
    folder.mkdir(exist_ok=True)
    return folder


def main() -> int:
    arguments = parser(__doc__, ROWS)
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/learning", help="where the runs are kept")
    arguments.add_argument("--jobs", type=int, default=1, help="runs at a time")
    arguments.add_argument("--curves", type=Path, help=f"draws {', '.join(PUBLISHED)} in this image")
    given = arguments.parse_args()
    given.names += list(PUBLISHED) if given.curves else []
    status = 0
    with ThreadPoolExecutor(given.jobs) as pool:
        started, folders = {}, {}
        names = [name for name in chosen(given.names, ROWS) if given.names or not ROWS[name].on_demand]
        compared = [row.comparison.row for row in map(ROWS.__getitem__, names) if row.comparison]
        for name in dict.fromkeys(names + compared):
            row = ROWS[name]
            folder = folders[name] = folder_for(given.bin, row, given.out / name)
            config = row.config(folder.parent)
            started[name] = [
                pool.submit(run, given.bin, row, seed, config, folder / str(seed))
                for seed in range(1, row.seeds + 1)
            ]
        print_heading("Row", "Task", "Steps", "Median", "By seed", "Published", "Target", "CPU seconds")
        shares = {}
        medians = {name: median(future.result().score for future in started[name]) for name in compared}
        for name, futures in started.items():
            row, outcomes = ROWS[name], [future.result() for future in futures]
            target, met = judge(row, outcomes, medians)
            print_row(
                f"`{name}`",
                row.env.removeprefix("gymnasium:"),
                f"{row.steps // M}M" if row.steps >= M else f"{row.steps // K}k",
                shown(median(outcome.score for outcome in outcomes)),
                "; ".join(
                    shown(one.score) + "".join(f" ({shown(x)})" for x in one.others) for one in outcomes
                ),
                row.published,
                target and verdict(target, met),
                "; ".join(f"{outcome.cpu_seconds:,.0f}" for outcome in outcomes),
            )
            if row.xqc_score:
                shares[name] = mean(outcome.score for outcome in outcomes) / row.xqc_score
            for seed, outcome in enumerate(outcomes, 1):
                for warning in outcome.warnings:
                    print(f"{name}, seed {seed}: {warning}", file=sys.stderr)
            status |= not met
    if given.curves:
        draw(folders, given.curves)
    if len(shares) == sum(row.xqc_score > 0 for row in ROWS.values()):
        share = mean(shares.values())
        met = share >= FEW_STEPS_SHARE
        print(f"\nThe mean share of XQC's scores is {share:.2f}; {verdict(str(FEW_STEPS_SHARE), met)}")
        status |= not met
    return status


if __name__ == "__main__":
    sys.exit(main())
