"""Times how long each library takes to reach a score, with start-up. It goes on from where it was stopped."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from argparse import Namespace
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean, median

from runs import ROOT, chosen, parser, pin, print_heading, print_row, train, write_config

OLDER = ("sample_factory", "pufferlib")
PPO = ("sb3", "sbx", *OLDER)
FEW_STEPS = ("sbx_sac", "sbx_crossq", "sbx_droq", "sbx_simba")
LIBRARIES = ("troupe", *PPO, *FEW_STEPS)


@dataclass
class Task:
    id: str
    score: float
    window: int = 100
    """The last training episodes, whose mean must reach the score."""
    budget: int = 1_000_000
    """In env steps, for the defaults that follow the length of a run."""
    algorithm: str = "ppo"
    peers: tuple[str, ...] = PPO


TASKS = (
    Task("LunarLander-v3", 200),
    Task("Hopper-v4", 1500),
    Task("HalfCheetah-v4", 3000, window=3, budget=100_000, algorithm="auto", peers=FEW_STEPS),
)


@dataclass
class Outcome:
    seconds: float
    env_steps: int
    score: float

    def time_to(self, score: float) -> float:
        return self.seconds if self.score >= score else math.inf


def run_troupe(programs: Path, task: Task, seed: int, given: Namespace) -> Outcome:
    settings = {"env.id": f"gymnasium:{task.id}", "algorithm.name": task.algorithm, "seed": seed}
    settings |= {"stop.env_steps": task.budget, "stop.seconds": given.seconds}
    settings |= {"stop.episode_return": task.score, "stop.window": task.window}
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        run = train(programs, write_config(Path(config.name), settings), [])
    return Outcome(run.process_seconds, run.result["env_steps"], run.result["episode_return"])


def run_peer(library: str, task: Task, seed: int, given: Namespace) -> Outcome:
    """Its environments add a line to a file for each episode, so one rule stops every library."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        file = Path(folder, "episodes")
        file.touch()
        python = given.older_python if library in OLDER else sys.executable
        command = [python, Path(__file__).with_name("racers.py"), library, task.id, seed, task.budget]
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, process_group=0
        )
        returns: list[float] = []
        outcome = Outcome(0, 0, -math.inf)
        try:
            with file.open() as episodes:
                while outcome.seconds < given.seconds and process.poll() is None:
                    time.sleep(0.2)
                    outcome.seconds = time.perf_counter() - start
                    for line in episodes.readlines():
                        earned, length = line.split()
                        returns.append(float(earned))
                        outcome.env_steps += int(length)
                        outcome.score = mean(returns[-task.window :])
                        if len(returns) >= task.window and outcome.score >= task.score:
                            return outcome
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{library} failed:\n{log.read()}")
        return outcome


def race(library: str, task: Task, seed: int, given: Namespace) -> Outcome:
    programs = {"troupe": given.bin, "baseline": given.baseline}.get(library)
    cores = len(os.sched_getaffinity(0))
    racer = programs / "troupe" if programs else Path(__file__).with_name("racers.py")
    name = f"{task.id} {library} {zlib.crc32(racer.read_bytes()):08x}"
    kept: Path = given.out / f"{name}, seed {seed}, {cores} cores, {given.seconds:g} s.json"
    if not kept.exists():
        made = run_troupe(programs, task, seed, given) if programs else run_peer(library, task, seed, given)
        kept.write_text(json.dumps(asdict(made)))
    outcome = Outcome(**json.loads(kept.read_text()))
    reached = "yes" if outcome.score >= task.score else "no"
    figures = f"{outcome.seconds:.0f} s", f"{outcome.env_steps:,}", f"{outcome.score:,.0f}"
    print_row(task.id, library, seed, *figures, reached)
    return outcome


def race_all(libraries: list[str], task: Task, given: Namespace) -> dict[str, list[Outcome]]:
    """Of SBX's methods for few steps, only the fastest on the first seed runs the others."""
    outcomes = {library: [race(library, task, 1, given)] for library in libraries}
    firsts = {library: own[0] for library, own in outcomes.items() if library in FEW_STEPS}
    for library in sorted(firsts, key=lambda one: (firsts[one].time_to(task.score), -firsts[one].score))[1:]:
        del outcomes[library]
    for seed in range(2, given.seeds + 1):
        for library, own in outcomes.items():
            own.append(race(library, task, seed, given))
    return outcomes


def main() -> None:
    arguments = parser(__doc__, LIBRARIES)
    arguments.add_argument(
        "--older-python", type=Path, required=True, help=f"one that has {' and '.join(OLDER)}"
    )
    arguments.add_argument("--baseline", type=Path, help="the folder of another `troupe`, to race too")
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/race", help="where the times are kept")
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--cores", type=int, default=2)
    arguments.add_argument("--seconds", type=float, default=600, help="after which a run is given up")
    given = arguments.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    pin(given.cores)
    libraries = chosen(given.names, LIBRARIES) + (["baseline"] if given.baseline else [])
    if not given.names:
        libraries.remove("pufferlib")  # It has no wheel, so it is installed by hand.
    print_heading("Task", "Library", "Seed", "Time", "Env steps", "Return", "Reached")
    results = [
        race_all([one for one in libraries if one in ("troupe", "baseline", *task.peers)], task, given)
        for task in TASKS
    ]
    print()
    print_heading("Task", "Library", "Median time")
    for task, outcomes in zip(TASKS, results, strict=True):
        for library, own in outcomes.items():
            print_row(task.id, library, f"{median(one.time_to(task.score) for one in own):.1f} s")


if __name__ == "__main__":
    main()
