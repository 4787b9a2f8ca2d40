"""Trained policies, in the caller's process."""

import json
import os
import secrets
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomllib

from ..envs.batches import on_host
from ..envs.spaces import Row
from . import _native, wrapping
from .command import torch_variables
from .layout import action_of, history_of, mask_rows, observation_rows, shape_of, size_of, split_mask


class State(NamedTuple):
    """What a policy remembers, with a row for each environment."""

    recurrent: Row | None
    frames: Row | None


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


class Policy:
    """What `troupe.load` returns. It is for one thread at a time."""

    def __init__(self, path: Path, name: str, seed: int, trust: bool) -> None:
        self._native = _native.Policy(path, name, seed, trust)
        self._settings = tomllib.loads(self._native.config()).get("env", {})
        noted = json.loads(self._native.notes().get("wrappers", "[]"))
        self.wrappers: list[str] = noted or wrapping.names_of(self._settings)
        """Those of `env.wrappers` and `env.atari`, which its observations must have passed through."""
        self.action_repeat = int(
            self._settings.get("action_repeat") or self._native.notes().get("action_repeat", 1)
        )
        """The steps of the environment that each of its actions is meant to last."""
        self._has_told_of_wrappers = not self.wrappers
        self._needs_state = False
        (agent,) = json.loads(self._native.spaces())["agents"]
        self._observation, self._action, self._masked = agent["observation"], agent["action"], agent["masked"]
        self._state_size, self._action_size = self._native.state_size(), size_of(self._action)
        # An exported file does not say how many frames make an image.
        self._observation, runs = history_of(self._observation, int(self._settings.get("frame_stack", 1)))
        self._history = History(runs) if any(frames > 1 for _, frames in runs) else None
        is_vector = self._observation["kind"] == "box" and "shape" not in self._observation
        self._vector = shape_of(self._observation) if is_vector else None

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, State | None]:
        """The action for one observation or a batch, and the state to pass with the next. Of a Dict it needs
        only the keys that the policy sees, and a single one may come without its Dict.

        The state is None unless the policy has an LSTM or stacks frames. It starts afresh where
        `episode_start` is true. A policy that was trained with masks needs `action_masks`, with a flag for
        each choice or as "all", unless a Dict observation has one.
        With `deterministic=False` the policy explores, as it did at the end of its training.
        """
        if not self._has_told_of_wrappers:
            self._has_told_of_wrappers = True
            warnings.warn(
                f"the policy was trained behind {', '.join(self.wrappers)}; act in policy.wrap(env)",
                stacklevel=2,
            )
        if (
            type(observation) is np.ndarray
            and observation.shape == self._vector
            and observation.dtype.kind == "f"
        ):
            rows, batched = np.ascontiguousarray(observation, np.float32)[None], False
        else:
            observation = on_host(observation)
            parts = self._observation["parts"] if self._observation["kind"] == "dict" else []
            if len(parts) == 1 and not isinstance(observation, Mapping):
                observation = {parts[0]["name"]: observation}
            if self._masked:
                observation, own = split_mask(self._observation, observation)
                action_masks = own if action_masks is None else action_masks
            rows, batched = observation_rows(self._observation, observation, np.ndim(episode_start) == 1)
        if self._masked and action_masks is None:
            raise ValueError(
                'the policy was trained with action masks; pass action_masks, such as info["action_mask"], '
                'or action_masks="all" to allow every action'
            )
        if isinstance(action_masks, str) and action_masks == "all":
            action_masks = None
        state = self._advance(state, episode_start, rows) if self._state_size or self._history else None
        if state and state.frames is not None:
            rows = state.frames
        masks = None if action_masks is None else mask_rows(self._action, action_masks, len(rows))
        actions = np.empty((len(rows), self._action_size), np.float32)
        self._native.act(rows, actions, masks, state.recurrent if state else None, not deterministic)
        return action_of(self._action, actions if batched else actions[0]), state

    def wrap(self, env: Any) -> Any:
        """The environment behind the run's wrappers, unless it has them already. They are code, so the run
        must be trusted."""
        self._has_told_of_wrappers = True
        if not (missing := wrapping.missing_from(env, self.wrappers)):
            return env
        may_apply = self._settings and (self._native.may_run_code() or self.wrappers == [wrapping.ATARI])
        if missing != self.wrappers or not may_apply:
            remedy = (
                "load the run with trust=True" if missing == self.wrappers else "give it with none of them"
            )
            raise ValueError(
                f"the policy was trained behind {', '.join(self.wrappers)}, and the environment lacks "
                f"{', '.join(missing)}; {remedy}, or apply them yourself and evaluate with wrapped=True"
            )
        return wrapping.apply(env, self._settings)

    def _advance(self, state: State | None, episode_start: Any, rows: Row) -> State:
        # A caller that has passed a state back may start the next episode by leaving it out.
        if state is None and self._needs_state and (episode_start is None or not np.all(episode_start)):
            raise ValueError(
                "the policy remembers, so it needs the state that the last call returned: write "
                "action, state = policy.predict(observation, state), and episode_start=True to start afresh"
            )
        self._needs_state = state is None
        fresh = State(
            np.zeros((len(rows), self._state_size), np.float32) if self._state_size else None,
            rows.take(self._history.sources, 1) if self._history else None,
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
        if fresh.frames is not None and state.frames is not None and self._history:
            for first, end, size in self._history.kept:
                fresh.frames[goes_on, first : end - size] = state.frames[goes_on, first + size : end]
        return fresh


def load(
    path: str | os.PathLike[str], policy: str = "", seed: int | None = None, *, trust: bool = False
) -> Policy:
    """The policy in a run folder, a checkpoint or an exported safetensors file.

    `policy` says which, where a run has several. `seed` decides the actions that are sampled. Unless you
    started the run, its wrappers and any encoder that runs on libtorch need `trust` once. No other code
    is ever run.
    """
    variables = torch_variables()
    os.environ.update(variables)
    try:
        return Policy(Path(path).expanduser(), policy, secrets.randbits(64) if seed is None else seed, trust)
    finally:
        for name in variables:
            os.environ.pop(name, None)
