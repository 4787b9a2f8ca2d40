"""From an environment's observations to the rows, masks and states that a policy takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..envs.batches import on_host
from ..envs.spaces import Row
from .layout import history_of, mask_rows, observation_rows, shape_of, split_mask


class State(NamedTuple):
    """What a policy remembers, with a row for each environment."""

    recurrent: Row | None
    frames: Row | None


class Observed(NamedTuple):
    rows: Row
    masks: Row | None
    state: State | None
    batched: bool

    @property
    def recurrent(self) -> Row | None:
        return self.state.recurrent if self.state else None


class History:
    """How frames make a stacked observation, from the size and the count of frames of each of its runs."""

    def __init__(self, runs: list[tuple[int, int]]) -> None:
        starts, ends = (
            np.cumsum([0, *(size for size, _ in runs)]),
            np.cumsum([size * frames for size, frames in runs]),
        )
        self.sources = np.concatenate(
            [
                np.tile(np.arange(size) + start, frames)
                for (size, frames), start in zip(runs, starts, strict=False)
            ]
        )
        self.kept = [(end - size * frames, end, size) for (size, frames), end in zip(runs, ends, strict=True)]


class Observer:
    def __init__(self, agent: Mapping[str, Any], image_frames: int, state_size: int) -> None:
        self.action, self.masked, self.state_size = agent["action"], agent["masked"], state_size
        self.space, runs = history_of(agent["observation"], image_frames)
        self.history = History(runs) if any(frames > 1 for _, frames in runs) else None
        self.remembers = bool(state_size or self.history)
        is_vector = self.space["kind"] == "box" and "shape" not in self.space
        self.vector = shape_of(self.space) if is_vector else None

    def __call__(self, observation: Any, state: State | None, episode_start: Any, masks: Any) -> Observed:
        """The state that it gives is a new one, with this observation among its frames."""
        if (
            type(observation) is np.ndarray
            and observation.shape == self.vector
            and observation.dtype.kind == "f"
        ):
            rows, batched = np.ascontiguousarray(observation, np.float32)[None], False
        else:
            observation = on_host(observation)
            parts = self.space["parts"] if self.space["kind"] == "dict" else []
            if len(parts) == 1 and not isinstance(observation, Mapping):
                observation = {parts[0]["name"]: observation}
            if self.masked:
                observation, own = split_mask(self.space, observation)
                masks = own if masks is None else masks
            rows, batched = observation_rows(self.space, observation, np.ndim(episode_start) == 1)
        if self.masked and masks is None:
            raise ValueError(
                'the policy was trained with action masks; pass action_masks, such as info["action_mask"], '
                'or action_masks="all" to allow every action'
            )
        if masks is not None:
            masks = (
                None
                if isinstance(masks, str) and masks == "all"
                else mask_rows(self.action, masks, len(rows))
            )
        state = self.advanced(state, episode_start, rows) if self.remembers else None
        return Observed(state.frames if state and state.frames is not None else rows, masks, state, batched)

    def advanced(self, state: State | None, episode_start: Any, rows: Row) -> State:
        fresh = State(
            np.zeros((len(rows), self.state_size), np.float32) if self.state_size else None,
            rows.take(self.history.sources, 1) if self.history else None,
        )
        if state is None:
            return fresh
        if [np.shape(part) for part in state] != [np.shape(part) for part in fresh]:  # type: ignore[arg-type]
            raise ValueError("the state is not one that this policy returned for as many observations")
        goes_on = ~np.broadcast_to(
            np.asarray(False if episode_start is None else episode_start, bool), len(rows)
        )
        if fresh.recurrent is not None and state.recurrent is not None:
            fresh.recurrent[goes_on] = state.recurrent[goes_on]
        if fresh.frames is not None and state.frames is not None and self.history:
            for first, end, size in self.history.kept:
                fresh.frames[goes_on, first : end - size] = state.frames[goes_on, first + size : end]
        return fresh
