"""The numbers in a vector environment's `info` that become metrics."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .agents import ENDINGS, SUCCESS, Tally
from .batches import array_of, info_column, is_by_copy
from .spaces import Row, as_numbers

MOST_NAMES = 1000


class Logs:
    """Those that the config names go to the `Tally`. What a simulator logs of itself is summed here."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.totals: dict[str, list[float]] = {}

    def add_steps(self, infos: Any, rows: Row) -> None:
        for name in self.tally.names:
            self.count(f"info/{name}", name, info_column(infos, name, rows))

    def add_ends(self, last_infos: Any, infos: Any, rows: Row) -> None:
        """For the episodes of these copies. A wrapper adds its statistics to the step's own `infos`."""
        if len(rows):
            self.add_steps(last_infos, rows)
            self.add_endings(last_infos, rows)
            self.add_episodes(infos if "episode" in infos else last_infos, rows)

    def add_endings(self, infos: Any, rows: Row) -> None:
        if type(infos) is dict and infos.keys().isdisjoint([*ENDINGS, SUCCESS]):
            return
        for key, name in ENDINGS.items():
            values = info_column(infos, key, rows)
            if key == "is_success" and not len(values):
                other = info_column(infos, SUCCESS, rows)
                values = other if other.dtype.kind in "biuf" and other.size == len(other) else values
            self.count(name, key, values)

    def add_episodes(self, infos: Any, rows: Row) -> None:
        """Their statistics, as Gymnasium, Stable-Baselines3 and ManiSkill record them. `t` is a clock."""
        first = (infos[rows[0]] or {}) if is_by_copy(infos) else infos
        for key in first["episode"] if "episode" in first and isinstance(first["episode"], Mapping) else []:
            if key != "t" and not str(key).startswith("_"):
                self.note(f"log/episode/{key}", info_column(infos, f"episode.{key}", rows))

    def count(self, metric: str, key: str, values: Row) -> None:
        if len(values):
            self.tally.note(metric, as_numbers(values, (len(values),), f"info[{key!r}]").sum(), len(values))

    def add_log(self, log: Any, prefix: str = "log") -> None:
        """Each step's mean counts once, as it does in rsl_rl."""
        for key, value in log.items() if isinstance(log, Mapping) else []:
            name = f"{prefix}/{str(key).lstrip('/')}"
            if type(value) is float or type(value) is int:
                self.add(name, value, 1)
            elif isinstance(value, Mapping):
                self.add_log(value, name)
            elif not str(key).startswith("_"):
                numbers = np.asarray(array_of(value))
                numbers = numbers[log[f"_{key}"]] if f"_{key}" in log else numbers
                if numbers.size and numbers.dtype.kind in "biuf":
                    self.add(name, numbers.item() if numbers.size == 1 else float(numbers.mean()), 1)

    def note(self, name: str, values: Row) -> None:
        if values.size and values.dtype.kind in "biuf":
            self.add(name, float(values.sum(dtype=float)), values.size)

    def add(self, name: str, total: float, count: int) -> None:
        if math.isfinite(total) and (name in self.totals or len(self.totals) < MOST_NAMES):
            own = self.totals.setdefault(name, [0.0, 0])
            own[0], own[1] = own[0] + total, own[1] + count

    def take(self) -> bytes:
        """Each name's mean and count since the last call, as JSON."""
        totals, self.totals = self.totals, {}
        return json.dumps({name: [total / count, count] for name, (total, count) in totals.items()}).encode()
