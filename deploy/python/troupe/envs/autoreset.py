"""When a vector environment resets a copy whose episode has ended."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Misfit
from .games import flat_state, layers, unpacked

# `env.autoreset`, and Gymnasium's names.
MODES = {"next_step": "NextStep", "same_step": "SameStep"}
FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")
MOST_STEPS = 1100
ENOUGH_ENDINGS = 8


def declared_mode(env: Any) -> str:
    modes = ((getattr(layer, "metadata", None) or {}).get("autoreset_mode") for layer in layers(env))
    # Some classes share one dictionary of metadata among all their instances.
    mode = getattr(getattr(env, "unwrapped", env), "autoreset_mode", None) or next(filter(None, modes), "")
    return str(getattr(mode, "value", mode))


def final_key(infos: Any) -> str | None:
    """The key under which it gives the last observations of the episodes that ended."""
    return next((key for key in FINAL_KEYS if infos.get(key) is not None), None)


def rows_of(observations: Any, count: int) -> Any:
    """The numbers of a batch, a row for each copy."""
    if isinstance(observations, dict | tuple):
        parts = observations.values() if isinstance(observations, dict) else observations
        return np.hstack([np.empty((count, 0)), *(rows_of(part, count) for part in parts)])
    is_numbers = np.asarray(observations).dtype.kind in "biuf"
    return flat_state(observations).astype(float).reshape(count, -1) if is_numbers else np.empty((count, 0))


def find_mode(env: Any, some_actions: Callable[[Any, Any, np.random.Generator], Any]) -> str:
    """Plays an environment that declares none. It is empty if no episode ends, and each end is then checked.

    A step that only resets pays nothing and ends nothing. Failing those signs, a first observation is told by
    its likeness to those that `reset` gives.
    """
    count, rng = int(env.num_envs), np.random.default_rng(0)
    observations, infos = unpacked(env.reset(seed=0), 2, "reset")
    starts = rows = rows_of(observations, count)
    # For each end: the observations of that step, and of the next.
    endings: list[tuple[Any, Any]] = []
    done = np.zeros(count, bool)
    for _ in range(MOST_STEPS):
        actions = some_actions(observations, infos, rng)
        observations, rewards, terminated, truncated, infos = unpacked(env.step(actions), 5, "step")
        was_done, done = done, np.logical_or(terminated, truncated)
        if final_key(infos) or np.asarray(rewards)[was_done].any() or done[was_done].any():
            return "same_step"
        before, rows = rows, rows_of(observations, count)
        endings += zip(before[was_done], rows[was_done], strict=True)
        if len(endings) >= ENOUGH_ENDINGS:
            break
    if not endings:
        return ""
    more = [
        rows_of(unpacked(env.reset(seed=seed), 2, "reset")[0], count) for seed in range(1, 32 // count + 1)
    ]
    starts, pairs = np.vstack([starts[:32], *more]), np.array(endings[:32])
    spread = starts.std(0) + 0.01 * np.vstack([starts, *pairs]).std(0) + 1e-30
    at_end, after = (np.square((pairs - starts.mean(0)) / spread).sum(2) + 1).mean(0)
    if max(at_end, after) < 2 * min(at_end, after):
        raise Misfit(
            "it declares no autoreset mode, and its episodes do not show one; if the step that ends an "
            "episode returns the next one's first observation, "
            'set env.autoreset = "same_step", and otherwise "next_step"'
        )
    return "same_step" if at_end < after else "next_step"
