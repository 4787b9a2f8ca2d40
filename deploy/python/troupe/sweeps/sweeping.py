"""`troupe sweep`: a grid or a search, and the ranking of what it tried."""

import importlib
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .. import paths
from .sweep_folder import check_are_own, check_inputs, claim_folder
from .trials import Refusal, Runner, from_toml, write_whole

MOST_SETTINGS = 100_000
Entry = dict[str, Any]


def keyed(assignments: Sequence[str], flag: str) -> list[tuple[str, str]]:
    pairs = [(key.strip(), text.strip()) for key, _, text in (one.partition("=") for one in assignments)]
    if any(key == "seed" for key, _ in pairs):
        raise Refusal(f"{flag} cannot take the seed; give --seeds N")
    return pairs


def choices_in(key: str, text: str) -> list[Any]:
    try:
        values = from_toml(f"values = {text}")["values"]
        json.dumps(values, allow_nan=False)
    except (ValueError, TypeError):
        values = None
    if not isinstance(values, list) or not values:
        raise Refusal(f'--vary {key}: give a list of finite values as in TOML, such as [1, 2] or ["a", "b"]')
    return [value for i, value in enumerate(values) if value not in values[:i]]


def range_in(key: str, text: str) -> tuple[str, Any, Any]:
    found = re.fullmatch(r"(log|uniform|int)\(([^,]+),([^,]+)\)", text)
    try:
        kind, low, high = (found[1], float(found[2]), float(found[3])) if found else ("", 0, 0)
    except ValueError:
        kind, low, high = "", 0, 0
    if (
        not -math.inf < low < high < math.inf
        or (kind == "log" and low <= 0)
        or (kind == "int" and low % 1 + high % 1)
    ):
        raise Refusal(
            f"--search {key}: give log(LOW, HIGH) above 0, uniform(LOW, HIGH) or int(LOW, HIGH), not {text!r}"
        )
    return (kind, int(low), int(high)) if kind == "int" else (kind, low, high)


def run_grid(runner: Runner, choices: Mapping[str, list[Any]]) -> list[Entry]:
    if math.prod(map(len, choices.values())) > MOST_SETTINGS:
        raise Refusal(f"the grid has more than {MOST_SETTINGS} settings; use --search")
    grid = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    runner.share_cores(len(grid) * len(runner.seeds))
    with ThreadPoolExecutor(runner.task["jobs"]) as pool:
        started = [[pool.submit(runner.score, settings, seed) for seed in runner.seeds] for settings in grid]
        return [
            runner.entry(settings, [run.result() for run in runs])
            for settings, runs in zip(grid, started, strict=True)
        ]


def run_search(
    runner: Runner, choices: Mapping[str, list[Any]], ranges: Mapping[str, tuple[str, Any, Any]]
) -> list[Entry]:
    """A trial's seeds run in turn, and it stops early when its mean is below the median of the others'."""
    optuna, task = importlib.import_module("optuna"), runner.task
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    states, journal = optuna.trial.TrialState, optuna.storages.journal
    storage = task["storage"] or journal.JournalStorage(
        journal.JournalFileBackend(str(runner.out / "optuna.log"))
    )
    pruner = optuna.pruners.MedianPruner(n_startup_trials=4)
    study = optuna.create_study(
        storage=storage,
        study_name=runner.out.resolve().name,
        direction="maximize",
        pruner=pruner,
        load_if_exists=True,
    )
    # Not the whole config, whose paths may differ between machines.
    own = {
        "choices": choices,
        "ranges": {key: list(kind) for key, kind in ranges.items()},
        "seeds": list(runner.seeds),
        "task": runner.task["identity"],
    }
    if study.user_attrs.get("search", own) != own:
        raise Refusal(
            f"the search {study.study_name!r} has another environment, algorithm, seeds, choices or ranges; "
            "choose an --out of another name"
        )
    study.set_user_attr("search", own)
    study.sampler = optuna.samplers.TPESampler(
        seed=None if task["storage"] else task["first_seed"] + len(study.trials)
    )
    # In a shared database, a running trial may be another machine's.
    for cut_short in [] if task["storage"] else study.get_trials(states=[states.RUNNING]):
        study.tell(cut_short.number, state=states.FAIL)
        study.enqueue_trial(cut_short.params)

    def objective(trial: Any) -> float:
        settings = {
            key: values[trial.suggest_categorical(key, range(len(values)))] for key, values in choices.items()
        }
        for key, (kind, low, high) in ranges.items():
            settings[key] = (
                trial.suggest_int(key, low, high)
                if kind == "int"
                else trial.suggest_float(key, low, high, log=kind == "log")
            )
        scores: list[float | None] = []
        for seed in runner.seeds:
            scores.append(runner.score(settings, seed))
            entry = runner.entry(settings, scores)
            if scores[-1] is None:
                break
            trial.report(entry["return"], len(scores))
            if entry["stopped_early"] and trial.should_prune():
                break
        trial.set_user_attr("entry", entry)
        if entry["failed"] or entry["stopped_early"]:
            raise optuna.TrialPruned
        return float(entry["return"])

    ended = [states.COMPLETE, states.PRUNED]
    if (left := task["trials"] - len(study.get_trials(states=ended))) > 0:
        enough = optuna.study.MaxTrialsCallback(task["trials"], states=ended)
        runner.share_cores(left)
        study.optimize(objective, n_trials=left, n_jobs=task["jobs"], callbacks=[enough])
    return [trial.user_attrs["entry"] for trial in study.get_trials(states=ended)]


def sweep(task: Mapping[str, Any]) -> dict[str, Any]:
    runner = Runner(task)
    try:
        choices = {key: choices_in(key, text) for key, text in keyed(task["vary"], "--vary")}
        ranges = {key: range_in(key, text) for key, text in keyed(task["search"], "--search")}
        if len(choices | ranges) < len(task["vary"] + task["search"]):
            raise Refusal("a key is given twice to --vary or --search")
        first = {key: values[0] for key, values in choices.items()} | {
            key: low for key, (_, low, _) in ranges.items()
        }
        with claim_folder(runner, first, choices):
            entries = run_search(runner, choices, ranges) if ranges else run_grid(runner, choices)
            check_inputs(runner.out, [])
        entries.sort(
            key=lambda one: (
                one["return"] is None,
                bool(one["failed"] or one["stopped_early"]),
                -(one["return"] or 0),
            )
        )
        write_whole(runner.out / "ranking.json", paths.as_json(entries, indent=1))
        if entries[0]["runs"]:
            check_are_own(runner, entries[0]["settings"], choices)
            write_whole(runner.out / "best.toml", runner.resolved(entries[0]["settings"]))
    except Refusal as refusal:
        return {"refusal": str(refusal)}
    return {"ranking": entries}
