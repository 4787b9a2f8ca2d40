"""Sends a run's config and reports to one of `report.trackers`. deploy/cli/trackers.cpp starts it."""

import json
import os
import re
import select
import socket
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from . import framing
from .bridge import missing_package
from .errors import Misfit
from .sweeps.trials import write_whole

Numbers = dict[str, float]
LOOK_SECONDS = 2
LONGEST_REST = 300


class Tracker(Protocol):
    id: str

    def log(self, report: Numbers) -> None: ...
    def finish(self, stopped_by: str) -> None: ...


class WeightsAndBiases:
    def __init__(self, folder: Path, settings: Mapping[str, Any], earlier: str | None) -> None:
        import wandb

        self.id = earlier or uuid.uuid4().hex[:16]
        self.run = wandb.init(
            id=self.id,
            resume="allow",
            project=os.environ.get("WANDB_PROJECT", "troupe"),
            name=os.environ.get("WANDB_NAME", folder.name),
            dir=os.environ.get("WANDB_DIR", folder),
            # They would describe this process, and not the run.
            settings=wandb.Settings(console="off", disable_git=True, save_code=False, x_disable_meta=True),
        )
        self.run.config.update(settings, allow_val_change=True)  # type: ignore[no-untyped-call]
        self.run.define_metric("*", step_metric="env_steps")

    def log(self, report: Numbers) -> None:
        self.run.log(report)

    def finish(self, stopped_by: str) -> None:
        self.run.finish(exit_code=int(stopped_by == "error"))


class MLflow:
    def __init__(self, folder: Path, settings: Mapping[str, Any], earlier: str | None) -> None:
        import mlflow

        self.entities, self.client = mlflow.entities, mlflow.MlflowClient()
        if earlier:
            self.id = earlier
            self.client.update_run(earlier, "RUNNING")
        else:
            experiment = mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", "troupe"))
            self.id = self.client.create_run(experiment.experiment_id, run_name=folder.name).info.run_id
        # A parameter cannot change, so what a resume has changed is a tag.
        first = self.client.get_run(self.id).data.params
        texts = {self.plain(key): str(value)[:6000] for key, value in settings.items()}
        self.client.log_batch(
            self.id,
            params=[self.entities.Param(key, text) for key, text in texts.items() if key not in first],
            tags=[
                self.entities.RunTag(key, text) for key, text in texts.items() if first.get(key, text) != text
            ],
        )

    @staticmethod
    def plain(name: str) -> str:
        """It takes only some characters, and only what is a plain path."""
        parts = re.sub(r"[^\w./ -]", "_", name).split("/")
        return "/".join(part if part.strip(".") else "_" for part in parts)[:250]

    def log(self, report: Numbers) -> None:
        now, step = int(1000 * time.time()), int(report["env_steps"])
        metrics = [self.entities.Metric(self.plain(name), value, now, step) for name, value in report.items()]
        self.client.log_batch(self.id, metrics=metrics)

    def finish(self, stopped_by: str) -> None:
        self.client.set_terminated(
            self.id, {"error": "FAILED", "signal": "KILLED"}.get(stopped_by, "FINISHED")
        )


class Follower:
    """The run's folder remembers the tracker's record, and how far that has the reports."""

    def __init__(self, task: Mapping[str, Any]) -> None:
        self.name, self.folder = task["tracker"], Path(task["folder"])
        self.settings = {key: value_of(text) for key, text in task["settings"].items()}
        self.file = self.folder / f"{self.name}.json"
        self.kept: Any = (
            json.loads(self.file.read_bytes()) if self.file.exists() else {"id": None, "seconds": -1}
        )
        self.tracker: Tracker | None = None
        self.read_to = 0

    def new_reports(self) -> Iterator[Numbers]:
        """One counts as read once the next is asked for."""
        with (self.folder / "metrics.jsonl").open("rb") as lines:
            lines.seek(self.read_to)
            while (line := lines.readline()).endswith(b"\n"):
                report = {}
                with suppress(ValueError):
                    report = json.loads(line)
                if report.get("seconds", -1) > self.kept["seconds"]:
                    yield {name: value for name, value in report.items() if value is not None}
                self.read_to += len(line)

    def catch_up(self) -> Tracker:
        before = dict(self.kept)
        try:
            if not self.tracker:
                kind = WeightsAndBiases if self.name == "wandb" else MLflow
                self.tracker = kind(self.folder, self.settings, self.kept["id"])
                self.kept["id"] = self.tracker.id
            for report in self.new_reports():
                self.tracker.log(report)
                self.kept["seconds"] = report["seconds"]
        finally:
            if self.kept != before:
                write_whole(self.file, json.dumps(self.kept) + "\n")
        return self.tracker


def value_of(toml: str) -> Any:
    try:
        return json.loads(toml)
    except ValueError:
        return toml


def reason_of(error: Exception) -> str:
    return missing_package(error) or f"{type(error).__name__}: {error}"[:500]


def track(connection: socket.socket, task: Mapping[str, Any]) -> None:
    """Until Troupe says how the run has ended."""
    follower, rest = Follower(task), 0.0
    while not select.select([connection], [], [], rest)[0]:
        try:
            follower.catch_up()
            rest = LOOK_SECONDS
        except Exception as error:
            if rest <= LOOK_SECONDS:
                print(
                    f"warning: the run goes on without {follower.name} for now: {reason_of(error)}",
                    file=sys.stderr,
                )
            rest = min(4 * max(rest, LOOK_SECONDS), LONGEST_REST)
    stopped_by = framing.receive(connection).decode()
    try:
        follower.catch_up().finish(stopped_by)
    except Exception as error:
        raise Misfit(reason_of(error)) from None
    framing.send(connection, framing.OK)
