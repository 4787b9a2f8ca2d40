"""Which of a file's columns plays which role."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any

from ..errors import Misfit, NoSteps
from .columns import Columns

# Troupe's own, and those of Minari, D4RL, RLlib, RLDS and Dreamer.
USUAL_NAMES = {
    "obs": ["obs", "observations", "observation"],
    "next_obs": ["next_obs", "next_observations", "new_obs", "next_observation"],
    "action": ["action", "actions"],
    "reward": ["reward", "rewards"],
    "terminated": [
        "terminated",
        "terminateds",
        "terminations",
        "terminals",
        "is_terminal",
        "dones",
        "done",
        "terminal",
    ],
    "truncated": ["truncated", "truncateds", "truncations", "timeouts"],
    "first": ["is_first"],
    "last": ["is_last"],
    "mask": ["mask", "action_mask"],
    "next_mask": ["next_mask", "next_action_mask"],
    "episode": ["episode", "episode_id", "eps_id"],
    "time": ["time", "t", "timestamp", "datetime", "ts", "timestep", "step", "date"],
    "agent": ["agent_index"],
}
OUTCOMES = ["reward", "terminated"]
MASKS = ["mask", "next_mask"]
FLAGS = ["terminated", "truncated", "first", "last"]
LABELS = ["episode", "agent", "time"]
OTHER_WAYS = {"terminated": ', or set that to "" if no episode terminates'}
CODE_PAGES = [f"cp{number}" for number in (*range(1250, 1259), 874, 932, 936, 949, 950)]

# A column's name, a list of those that lie side by side, or a table of parts.
Source = str | list[str] | dict[str, Any]


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def spellings(text: str) -> set[str]:
    r"""Folded. A byte that was not UTF-8 stands in the text as `\xb0`, and may be of any code page."""
    if "\\x" not in text:
        return {folded(text)}
    raw = re.sub(rb"\\x([0-9a-f]{2})", lambda byte: bytes([int(byte[1], 16)]), text.encode())
    return {folded(raw.decode(page, "replace")) for page in CODE_PAGES}


def names_in(source: Any) -> list[str]:
    if isinstance(source, Mapping):
        return [name for part in source.values() for name in names_in(part)]
    return source if isinstance(source, list) else [source]


def renamed(source: Source, rename: Callable[[str], str]) -> Source:
    if isinstance(source, dict):
        return {key: renamed(part, rename) for key, part in source.items()}
    return list(map(rename, source)) if isinstance(source, list) else rename(source)


def shown(source: Source) -> str:
    return ", ".join(names_in(source))


class Naming:
    """Holds `offline.columns`. A name is `in` it if some role may need that column."""

    def __init__(self, given: Mapping[str, Any], needs_outcomes: bool) -> None:
        for role, source in given.items():
            if role not in USUAL_NAMES:
                raise Misfit(f'offline.columns has "{role}", and takes {", ".join(USUAL_NAMES)}')
            names = names_in(source)
            if not names or not all(isinstance(name, str) for name in names):
                raise Misfit(f"offline.columns.{role} must be a column's name, or a list of names")
            if role in [*FLAGS, *LABELS, "reward"] and len(names) > 1:
                raise Misfit(f"offline.columns.{role} takes one column")
        self.given, self.needs_outcomes = given, needs_outcomes
        named = [name for source in given.values() for name in names_in(source) if name]
        self.taken = set(map(folded, named))
        usual = [name for role, names in USUAL_NAMES.items() if role not in given for name in names]
        self.wanted = {*usual, *self.taken, *(name.partition("/")[0] for name in self.taken)}

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and not self.wanted.isdisjoint(
            spellings(name) | spellings(name.partition("/")[0])
        )

    def find(self, columns: Columns) -> dict[str, Source]:
        """By role, with names as the file spells them."""
        own: dict[str, list[str]] = {}
        for name in dict.fromkeys([*columns, *columns.names]):
            for spelling in spellings(name):
                own.setdefault(spelling, []).append(name)

        def spelt(name: str) -> str:
            if name in columns:
                return name
            first, *others = own.get(folded(name), [""])
            if others:
                raise Misfit(
                    f'its columns "{first}" and "{others[0]}" could both be "{name}"; name one in '
                    "offline.columns"
                )
            return first

        def required(role: str, name: str) -> str:
            if found := spelt(name):
                return found
            raise refusal(
                role, f'it has no column "{name}", which offline.columns.{role} names', columns.headings
            )

        found = {
            role: renamed(source, partial(required, role))
            for role, source in self.given.items()
            if source != ""
        }
        for role, usual in USUAL_NAMES.items():
            free = [name for name in usual if name not in self.taken and role not in self.given]
            candidates = chain((name for name in free if name in columns), filter(None, map(spelt, free)))
            # A label has no parts, so "time/s" and "T/°C" are no groups of one.
            if name := next((one for one in candidates if role not in LABELS or one in columns.names), ""):
                found[role] = name
        # `T` is also a temperature's letter.
        if found.get("time", "T") == "T" and "time" not in self.given:
            dates = [name for name in columns.dates if folded(name) not in self.taken]
            if dates:
                found["time"] = dates[0]
            elif (
                self.needs_outcomes
                and "time" not in found
                and columns.falling
                and columns.falling not in self
            ):
                raise Misfit(
                    f'its column "{columns.falling}" falls in every row, as if the newest came first; '
                    'name it in offline.columns.time, or set that to "" if it is no time'
                )
        needed = ["obs", "action", *(OUTCOMES if self.needs_outcomes else [])]
        for role in needed:
            if role not in found and (role != "terminated" or role not in self.given):
                more = OTHER_WAYS.get(role, "")
                raise refusal(
                    role,
                    f'it has no column "{role}": name its own in offline.columns.{role}{more}',
                    columns.headings,
                )
        return {role: found[role] for role in USUAL_NAMES if role in found}


def refusal(role: str, text: str, headings: Iterable[str]) -> Misfit:
    has = ", ".join(f'"{name:.100}"' for name in list(headings)[:40])
    hint = '. Several are named as a list, such as ["x", "y"]' if role in ("obs", "action") else ""
    return (NoSteps if hint else Misfit)(f"{text}; it has {has}{hint}")
