"""Tables with a row for each observation, of which an episode has one more than it has steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Misfit
from .ordering import Table, flagged

Flags = NDArray[np.bool_]

CHOICES = (
    'set offline.layout to "steps" if each row has the action and reward that followed its observation, '
    '"final_row" if it has but for an episode\'s last, "action_before" if both led to it, or "reward_before" '
    "if only the reward did"
)
MEANINGS = {
    "action_before": "each row has the action and reward that led to it",
    "reward_before": "each row has the reward that led to it, and an episode's last has no action",
    "final_row": "an episode's last row is only an observation",
}


@dataclass
class Blanks:
    """How often the rows at one edge of the episodes are blank, beside the others."""

    at_edge: Flags
    elsewhere: Flags

    @property
    def always(self) -> bool:
        return bool(self.at_edge.size and self.at_edge.all())

    @property
    def chance(self) -> float:
        return float((self.elsewhere.sum() + 1) / (self.elsewhere.size + 1))

    @property
    def only_there(self) -> bool:
        return bool(self.elsewhere.sum() <= 0.01 * self.elsewhere.size)

    @property
    def striking(self) -> bool:
        count = int(self.at_edge.sum())
        return count >= max(0.8, self.chance + 0.2) * self.at_edge.size and self.chance**count < 1e-4


def blank(table: Table, role: str) -> Flags:
    found: Flags = ((table[role] == 0) | (table[role] != table[role])).all(1)
    return found


def episode_ends(table: Table) -> Flags:
    """A flag may stand on the last step, or on the observation that follows it."""
    bounds, flags = flagged(table, "cut", "last"), flagged(table, "terminated", "truncated")
    bounds[-1] = True
    ends: Flags = bounds | (flags & ~np.append(bounds[1:], False))
    return ends


def find_layout(table: Table) -> str:
    """Zeros or gaps where a layout has nothing to put are the evidence. Where they fit two, it is refused."""
    ends = episode_ends(table)
    starts = np.append(True, ends[:-1])
    is_marked = "first" in table or "last" in table
    first = flagged(table, "first") if "first" in table else starts
    last = flagged(table, "last") if "last" in table else ends
    idle, unpaid = blank(table, "action"), blank(table, "reward")
    opening, closing = (Blanks((idle & unpaid)[edge], (idle & unpaid)[~edge]) for edge in (first, last))
    absent = np.asarray(np.isnan(table["action"]).all(1))
    is_certain = is_marked and opening.striking and opening.chance < 0.05 and not closing.always
    if opening.always and (is_certain or absent[first].all()):
        return "action_before"
    stopping = Blanks(idle[last], idle[~last])
    if (
        stopping.always
        and not opening.always
        and (absent[last].all() or ("last" in table and stopping.striking))
    ):
        if unpaid[last].all() != unpaid[first].all():
            return "final_row" if unpaid[last].all() else "reward_before"
        raise Misfit(f"each episode's last row has no action; {CHOICES}")
    # An expert that always starts from one place may well start with action 0, for no reward.
    starts_vary = (table["obs"][first] != table["obs"][first][:1]).any()
    if (opening.striking and (starts_vary or opening.only_there)) or (is_marked and opening.always):
        raise Misfit(
            f"its episodes start with an action and a reward of 0, as if these led to their rows; {CHOICES}"
        )
    if closing.striking and Blanks(unpaid[last], unpaid[~last]).only_there:
        raise Misfit(
            f"its episodes end with an action and a reward of 0, as if that row were no step; {CHOICES}"
        )
    if "last" in table:
        raise Misfit(f"it marks each episode's last row, which may or may not be a step; {CHOICES}")
    return "steps"


def rows_by_role(table: Table, layout: str) -> dict[str, NDArray[Any]]:
    """For each step, the row that has its part of each column."""
    own = np.flatnonzero(~episode_ends(table))
    if not own.size:
        raise Misfit("it holds no complete step")
    rows = dict.fromkeys(table, own) | {"next_obs": own + 1}
    if layout != "final_row":
        rows["reward"] = own + 1
    if layout == "action_before":
        rows["action"] = own + 1
    return rows


def as_steps(table: Table, rows: dict[str, NDArray[Any]]) -> Table:
    own, following = rows["obs"], rows["next_obs"]
    steps: Table = {
        role: table[role][rows[role]] for role in ("obs", "action", "reward", "mask") if role in table
    }
    steps |= {f"next_{role}": table[role][following] for role in ("obs", "mask") if role in table}
    for role in {"terminated", "truncated"} & table.keys():
        steps[role] = (table[role][own] != 0) | (table[role][following] != 0)
    return steps | {"cut": episode_ends(table)[following, None], "row": table["row"][rows["action"]]}
