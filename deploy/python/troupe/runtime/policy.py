"""Trained policies, in the caller's process."""

import json
import os
import secrets
import tempfile
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import tomllib

from ..envs.batches import on_host
from ..envs.spaces import Row
from . import _native, wrapping
from .command import torch_variables
from .gymnasium_spaces import gymnasium_space
from .layout import action_of, continuous_places, observation_rows, size_of
from .observing import Observed, Observer, State


class Distribution(NamedTuple):
    """Of a policy's actions. What its action does not have is None."""

    probabilities: Row | None
    """Of each choice, with those of several numbers one after another."""
    mean: Row | None
    """Of each continuous number's normal distribution, in the environment's units unless it is squashed."""
    std: Row | None
    squashed: bool
    """Whether a sample then passes through tanh, and is stretched to the bounds."""


def arrays_of(tensors: Mapping[str, tuple[list[int], bytes]]) -> dict[str, Row]:
    return {
        name: np.frombuffer(data, np.float32).reshape(shape).copy() for name, (shape, data) in tensors.items()
    }


class Policy:
    """What `troupe.load` returns. It is for one thread at a time."""

    def __init__(self, path: Path, name: str, seed: int, trust: bool) -> None:
        self._native = _native.Policy(path, name, seed, trust)
        self._name, self._export = name, path.read_bytes() if path.is_file() else None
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
        self._observer = self._observer_of(whole=False)
        self._masked, self._action = self._observer.masked, self._observer.action
        self._action_size = size_of(self._action)

    def _observer_of(self, whole: bool) -> Observer:
        (agent,) = json.loads(self._native.spaces(whole))["agents"]
        # An exported file does not say how many frames make an image.
        return Observer(agent, int(self._settings.get("frame_stack", 1)), self._native.state_size())

    @cached_property
    def _whole_observer(self) -> Observer:
        return self._observer_of(whole=True)

    @property
    def observation_space(self) -> gymnasium.Space[Any]:
        """Of one step, with only the keys that the policy sees. A lone image has its channels first."""
        return gymnasium_space(self._observer.space)

    @property
    def action_space(self) -> gymnasium.Space[Any]:
        return gymnasium_space(self._action)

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
        seen = self._observer(observation, state, episode_start, action_masks)
        if self._observer.remembers:
            # A caller that has passed a state back may start the next episode by leaving it out.
            if state is None and self._needs_state and (episode_start is None or not np.all(episode_start)):
                raise ValueError(
                    "the policy remembers, so it needs the state that the last call returned: write "
                    "action, state = policy.predict(observation, state), and episode_start=True to start "
                    "afresh"
                )
            self._needs_state = state is None
        actions = np.empty((len(seen.rows), self._action_size), np.float32)
        self._native.act(seen.rows, actions, seen.masks, seen.recurrent, not deterministic)
        return action_of(self._action, actions if seen.batched else actions[0]), seen.state

    def _ask(self, question: str, *given: Any, action: Any = None) -> tuple[dict[str, Row], Observed]:
        observation, state, episode_start, masks = given
        observer = self._whole_observer if question == "explain" else self._observer
        if observer.remembers and state is None and (episode_start is None or not np.all(episode_start)):
            raise ValueError(
                "the policy remembers, so pass the state that predict is given, or episode_start=True"
            )
        if observer.history and observer.space != self._observer.space:
            raise ValueError("its critic sees keys and frames that the policy's state does not keep")
        seen = observer(observation, state, episode_start, masks)
        actions = None if action is None else self._action_rows(action, len(seen.rows))
        return arrays_of(self._native.answer(question, seen.rows, actions, seen.masks, seen.recurrent)), seen

    def _action_rows(self, action: Any, count: int) -> Row:
        rows = observation_rows(self._action, on_host(action), count > 1, "the action")[0]
        if len(rows) != count:
            raise ValueError(f"there are {count} observations, and {len(rows)} actions")
        return rows

    def value(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        action_masks: Any = None,
    ) -> Any:
        """The critic's estimate of the discounted return, in the environment's units. The arguments are those
        of `predict`, with every key that the critic sees."""
        columns, seen = self._ask("explain", observation, state, episode_start, action_masks)
        if "value" not in columns and "q" in columns:
            allowed = True if seen.masks is None else seen.masks != 0
            columns["value"] = columns["q"].max(1, keepdims=True, where=allowed, initial=-np.inf)
        if "value" not in columns:
            raise ValueError("the policy has no critic that needs only an observation")
        values = columns["value"][:, 0] * np.float32(self._native.reward_unit())
        return values if seen.batched else values[0]

    def q_values(self, observation: Any, state: State | None = None, episode_start: Any = None) -> Row:
        """Of each choice, in the environment's units, under DQN and its kin."""
        columns, seen = self._ask("explain", observation, state, episode_start, "all")
        if "q" not in columns:
            raise ValueError("the policy has no Q value for each choice")
        values = columns["q"] * np.float32(self._native.reward_unit())
        return values if seen.batched else values[0]

    def log_prob(
        self,
        observation: Any,
        action: Any,
        state: State | None = None,
        episode_start: Any = None,
        action_masks: Any = None,
    ) -> Any:
        """Under `distribution`. A continuous action's is the log of a density, in the environment's units."""
        columns, seen = self._ask("log_prob", observation, state, episode_start, action_masks, action=action)
        reach = np.array(self._native.action_scales(), np.float32)[:, 1]
        logs = columns["log_prob"][:, 0] - np.log(reach[reach > 0]).sum()
        return logs if seen.batched else logs[0]

    def distribution(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        action_masks: Any = None,
    ) -> Distribution:
        """What a stochastic policy samples its action from."""
        columns, seen = self._ask("distribution", observation, state, episode_start, action_masks)
        own = {name: rows if seen.batched else rows[0] for name, rows in columns.items()}
        if "unsquashed_mean" in own:
            return Distribution(None, own["unsquashed_mean"], np.exp(own["unsquashed_log_std"]), True)
        if "mean" not in own:
            return Distribution(own["probabilities"], None, None, False)
        centre, reach = np.array(self._native.action_scales(), np.float32)[continuous_places(self._action)].T
        return Distribution(
            own.get("probabilities"), centre + reach * own["mean"], reach * np.exp(own["log_std"]), False
        )

    def parameters(self) -> dict[str, Row]:
        """Copies of the model's tensors, with PyTorch's names and shapes."""
        return {
            name: one
            for name, one in arrays_of(self._native.tensors()).items()
            if not name.startswith("filter/")
        }

    def set_parameters(self, tensors: Mapping[str, Any]) -> None:
        """Replaces those that are given, as arrays or PyTorch's tensors. If one is wrong, none is."""
        now = self.parameters()
        given = {name: np.ascontiguousarray(on_host(one), np.float32) for name, one in tensors.items()}
        for name, one in given.items():
            if name not in now:
                raise ValueError(f"the model has no tensor {name!r}, and only {', '.join(now)}")
            if one.shape != now[name].shape:
                raise ValueError(f"{name} has the shape {now[name].shape}, and was given {one.shape}")
            if not np.isfinite(one).all():
                raise ValueError(f"{name} was given a number that is not finite")
        for name, one in given.items():
            self._native.set_tensor(name, one)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes its run's weights as they are now into a new folder, which `troupe.load`, `model.from` and
        the commands take."""
        self._native.save(Path(folder).expanduser())

    def __reduce__(self) -> tuple[Any, ...]:
        if self._export is not None:
            return unpickled, ({"policy": self._export}, self._name, False)
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        return unpickled, (files, self._name, self._native.may_run_code())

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


def unpickled(files: Mapping[str, bytes], name: str, trust: bool) -> Policy:
    with tempfile.TemporaryDirectory() as folder:
        for file, contents in files.items():
            Path(folder, file).write_bytes(contents)
        return load(Path(folder, "policy") if "policy" in files else folder, name, trust=trust)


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
