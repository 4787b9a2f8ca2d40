"""Times how long each library's PPO takes to reach a score, on its own defaults and with start-up."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from runs import chosen, parser, print_heading, print_row, train

WINDOW = 100
BUDGET = 1_000_000
"""In env steps, for the defaults that follow the length of a run."""
TASKS = {"LunarLander-v3": 200, "Hopper-v4": 1500}
OLDER = ("sample_factory", "pufferlib")
LIBRARIES = ("troupe", "sb3", "sbx", *OLDER)


@dataclass
class Outcome:
    seconds: float
    env_steps: int
    score: float
    """The mean return of the last training episodes."""


def run_troupe(programs: Path, task: str, seed: int, limit: float) -> Outcome:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        config.write(f'env.id = "gymnasium:{task}"\nalgorithm.name = "ppo"\nseed = {seed}\n')
        config.flush()
        stop = {"env_steps": BUDGET, "episode_return": TASKS[task], "window": WINDOW, "seconds": limit}
        run = train(programs, Path(config.name), [f"stop.{key}={value}" for key, value in stop.items()])
    return Outcome(run.process_seconds, run.result["env_steps"], run.result["episode_return"])


def run_peer(python: Path, library: str, task: str, seed: int, limit: float) -> Outcome:
    """Its environments add a line to a file for each episode, so one rule stops every library."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        file = Path(folder, "episodes")
        file.touch()
        command = [python, Path(__file__).with_name("racers.py"), library, task, seed, BUDGET]
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, process_group=0
        )
        returns: list[float] = []
        outcome = Outcome(0, 0, float("-inf"))
        try:
            with file.open() as episodes:
                while outcome.seconds < limit and process.poll() is None:
                    time.sleep(0.2)
                    outcome.seconds = time.perf_counter() - start
                    for line in episodes.readlines():
                        earned, length = line.split()
                        returns.append(float(earned))
                        outcome.env_steps += int(length)
                        outcome.score = mean(returns[-WINDOW:])
                        if len(returns) >= WINDOW and outcome.score >= TASKS[task]:
                            return outcome
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{library} failed:\n{log.read()}")
        return outcome


def main() -> None:
    arguments = parser(__doc__, LIBRARIES)
    arguments.add_argument(
        "--older-python", type=Path, required=True, help=f"one that has {' and '.join(OLDER)}"
    )
    arguments.add_argument("--baseline", type=Path, help="the folder of another `troupe`, to race too")
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--seconds", type=float, default=600, help="after which a run is given up")
    given = arguments.parse_args()
    libraries = chosen(given.names, LIBRARIES)
    if not given.names:
        libraries.remove("pufferlib")  # It has no wheel, so it is installed by hand.
    programs = {"troupe": given.bin, "baseline": given.baseline}
    libraries += ["baseline"] if given.baseline else []
    times: dict[tuple[str, str], list[float]] = {}
    print_heading("Task", "Library", "Seed", "Time", "Env steps", "Return", "Reached")
    for task, target in TASKS.items():
        for seed in range(1, given.seeds + 1):
            for library in libraries:
                python = given.older_python if library in OLDER else Path(sys.executable)
                outcome = (
                    run_troupe(programs[library], task, seed, given.seconds)
                    if library in programs
                    else run_peer(python, library, task, seed, given.seconds)
                )
                times.setdefault((task, library), []).append(
                    outcome.seconds if outcome.score >= target else float("inf")
                )
                print_row(
                    task,
                    library,
                    seed,
                    f"{outcome.seconds:.0f} s",
                    f"{outcome.env_steps:,}",
                    f"{outcome.score:,.0f}",
                    "yes" if outcome.score >= target else "no",
                )
    print()
    print_heading("Task", "Library", "Median time")
    for (task, library), seconds in times.items():
        print_row(task, library, f"{median(seconds):.1f} s")


if __name__ == "__main__":
    main()
