"""The records of all a vector environment's copies, written a column at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import Misfit
from .agents import Agent, has_mask, lacking
from .batches import array_of, info_column, is_by_copy, map_leaves
from .spaces import MASK, Row, as_numbers


class Records:
    """Each row of `memory` is 4 bytes that say whether a renewal came with it, and then a `Slot`."""

    def __init__(self, agent: Agent, memory: Row) -> None:
        self.agent, self.memory = agent, memory
        codec = agent.observation
        size = codec.size * np.dtype(codec.dtype).itemsize
        self.heads, self.bodies = memory[:, :16].view(np.float32), memory[:, 16:]
        self.observations = memory[:, 16 : 16 + size].view(codec.dtype)
        self.masks = memory[:, 16 + -(-size // 4) * 4 :][:, : agent.mask_size]
        self.info = memory[:, memory.shape[1] - 4 * len(agent.info_columns) :].view(np.float32)

    def write_heads(self, heads: Row) -> None:
        """As one item each, which NumPy copies several times as fast as rows of four."""
        self.heads.view("V16")[:] = heads.view("V16")

    def write(self, observations: Any, infos: Any, copies: int) -> None:
        """From a batch of that many copies, of which the first have records."""
        rows = slice(0, len(self.memory))
        own = observations if copies == len(self.memory) else self.agent.observation_rows(observations, rows)
        self.agent.observation.write_rows(self.seen(own), self.observations)
        if self.agent.mask_size:
            self.write_masks(observations, infos, np.arange(rows.stop))

    def write_some(self, observations: Any, infos: Any, rows: Row) -> None:
        """From a batch, or from an object for each copy."""
        codec = self.agent.observation
        if is_by_copy(observations):
            for row in rows.tolist():
                codec.write(self.seen(observations[row]), self.observations[row])
        elif len(rows):
            own = np.empty((len(rows), codec.size), codec.dtype)
            codec.write_rows(self.seen(self.agent.observation_rows(observations, rows)), own)
            self.observations[rows] = own
        if self.agent.mask_size:
            self.write_masks(observations, infos, rows)

    def write_info(self, infos: Any, rows: Row) -> None:
        for place, name in enumerate(self.agent.info_columns if len(rows) else ()):
            if len(values := info_column(infos, name, rows)) < len(rows):
                raise lacking(name)
            self.info[rows, place] = as_numbers(values, (len(rows),), f"info[{name!r}]")

    def seen(self, observation: Any) -> Any:
        part = self.agent.only_part
        if part is not None and (not isinstance(observation, Mapping) or part not in observation):
            raise Misfit(f"{self.agent.field} has no {part!r}, which its Dict space has")
        return observation if part is None else observation[part]

    def write_masks(self, observations: Any, infos: Any, rows: Row) -> None:
        """A copy that has none gets flags of 2, for `settle_masks`."""
        holder = observations if self.agent.mask_in_observation else infos
        masks: Any
        if is_by_copy(holder):
            masks = [(one or {}).get(MASK) for one in holder]
        elif has_mask(holder):
            masks = array_of(holder[MASK])
            if (present := holder.get(f"_{MASK}")) is not None:
                self.masks[rows[~np.asarray(present)[rows]]] = 2
                rows = rows[np.asarray(present)[rows]]
        else:
            self.masks[rows] = 2
            return
        is_table = isinstance(masks, np.ndarray) and masks.dtype != object
        if is_table and masks[0].size == self.agent.mask_size:
            self.masks[rows] = masks[rows].reshape(len(rows), self.agent.mask_size) != 0
            return
        for row in rows.tolist():
            own = masks[row] if is_table or is_by_copy(masks) else map_leaves(lambda part: part[row], masks)  # noqa: B023
            if own is None:
                self.masks[row] = 2
            else:
                self.agent.action.write_mask(own, self.masks[row])

    def settle_masks(self, acting: Row) -> None:
        missing = self.masks[:, 0] == 2
        if (missing & acting).any() and not self.agent.may_lack_mask:
            name = self.agent.field if self.agent.mask_in_observation else "info"
            raise Misfit(f"{name} has no {MASK!r}, and had one at first")
        # Targets are still computed from a last observation, and need some choice.
        self.masks[missing | (~acting & ~self.masks.any(1))] = 1
