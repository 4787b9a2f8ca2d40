"""Gymnasium's vector environments, which step all their copies at once and reset them by themselves."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from ..errors import Misfit
from .agents import (
    ACTING,
    ENDINGS,
    LATE_MASK,
    SUCCESS,
    TERMINATED,
    TRUNCATED,
    WAITING,
    Agent,
    Slot,
    Tally,
    has_mask,
)
from .autoreset import MODES, declared_mode, final_key, find_mode
from .games import unpacked
from .spaces import MASK, BoxCodec, DiscreteCodec, ImageCodec, Row


def info_of(infos: Any, index: int) -> dict[str, Any]:
    """One copy's part. `_KEY` says which copies have `KEY`."""
    own = {}
    for key, values in infos.items():
        present = infos.get(f"_{key}")
        if present is None or present[index]:
            if isinstance(values, Mapping):
                own[key] = info_of(values, index)
            elif np.ndim(values) > 0:
                own[key] = values[index]
    return own


class Vector:
    """A copy that is asked for an episode waits until it has begun one. It is given idle actions until then,
    and nothing that comes of those is reported. So no autoreset mode, and no copy's reset, costs another copy
    a step."""

    def __init__(self, env: Any, settings: Mapping[str, Any]) -> None:
        self.env, self.settings, self.size = env, settings, int(env.num_envs)
        self.mode = MODES.get(settings["autoreset"]) or declared_mode(env) or "NextStep"
        self.found_mode = ""
        self.gives_last = False  # Observation, where it resets in the same step.
        self.observations = batch_space(env.single_observation_space, self.size)
        self.live = np.zeros(self.size, bool)  # In an episode of Troupe's.
        self.asked = np.zeros(self.size, bool)  # For one.
        self.fresh = np.zeros(self.size, bool)  # At an episode's first observation.
        self.done = np.zeros(self.size, bool)
        self.steps = np.zeros(self.size, int)
        self.seed: int | None = None
        self.latest: tuple[Any, Any] = None, {}

    def discover(self) -> list[Agent]:
        env = self.env
        masked = has_mask(self.with_masks(unpacked(env.reset(), 2, "reset")[1], discovering=True))
        self.agent = Agent(None, env.single_observation_space, env.single_action_space, masked, self.settings)
        if not self.settings["autoreset"] and not declared_mode(env) and self.settings["may_try"]:
            self.found_mode = find_mode(env, self.some_actions)
            self.mode = MODES.get(self.found_mode, self.mode)
        return [self.agent]

    def some_actions(self, observations: Any, infos: Any, rng: np.random.Generator) -> Any:
        """For all the copies: at random, or under masks the first that is allowed."""
        if not self.agent.mask_size:
            space = batch_space(self.env.single_action_space, self.size)
            space.seed(int(rng.integers(1 << 30)))
            return space.sample()
        self.latest = observations, self.with_masks(infos)
        self.actions = np.tile(self.agent.action.idle_row(None), (self.size, 1))
        return self.next_actions()

    def with_masks(self, infos: Any, discovering: bool = False) -> Any:
        """Where the copies have the method `action_masks`."""
        if has_mask(infos) or not (discovering or self.agent.mask_size):
            return infos
        call = getattr(self.env.unwrapped, "call", None)
        if call and all(call("has_wrapper_attr", "action_masks")):
            return {**infos, MASK: np.array([*call("action_masks"), None], object)}
        return infos

    def prepare(self, agent: Agent, tally: Tally) -> None:
        self.agent, self.tally = agent, tally
        self.actions = np.tile(agent.action.idle_row(None), (self.size, 1))
        self.by_copy = bool(agent.mask_size or tally.names) or not isinstance(
            agent.observation, BoxCodec | ImageCodec
        )

    def one(self, observations: Any, index: int) -> Any:
        return (
            observations[index]
            if isinstance(observations, np.ndarray)
            else [*iterate(self.observations, observations)][index]
        )

    def begin(self, index: int, seed: int | None, slot: Slot) -> None:
        """A seed counts only if no copy is in an episode by the next step."""
        self.live[index], self.asked[index], self.steps[index] = False, True, 0
        if seed is None and self.fresh[index]:
            self.live[index], self.asked[index] = True, False
            slot.show(ACTING, 0.0, self.one(self.latest[0], index), info_of(self.latest[1], index))
            return
        if self.seed is None and not self.live.any():
            self.seed = seed
        slot.pay(WAITING)

    def step(self, indices: Row, actions: Row, records: Row, slots: Sequence[Slot]) -> None:
        """A copy that is left out has been given up. `records` are the slots' memory, a row each."""
        live = self.live[indices]
        if not (live | self.asked[indices]).all():
            raise Misfit("the copies of a vector environment must all step together")
        self.live[:], self.live[indices] = False, live
        rewards, statuses, last = np.zeros(self.size), np.full(self.size, ACTING), self.latest
        if live.any():
            self.actions[indices[live]] = actions[live]
            rewards, statuses, last = self.advance()
        else:
            observations, infos = unpacked(self.env.reset(seed=self.seed), 2, "reset")
            self.latest = observations, self.with_masks(infos)
            self.fresh[:], self.done[:] = True, False
        self.seed = None
        begun = ~live & self.fresh[indices]
        statuses = np.where(live, statuses[indices], np.where(begun, ACTING, WAITING))
        self.live[indices], self.asked[indices] = statuses == ACTING, statuses == WAITING
        self.write(indices, statuses, np.where(live, rewards[indices], 0), last, records, slots)

    def next_actions(self) -> Any:
        """As the environment takes them."""
        codec = self.agent.action
        if self.agent.mask_size:
            for index in np.flatnonzero(~self.live).tolist():
                holder = (
                    self.one(self.latest[0], index)
                    if self.agent.mask_in_observation
                    else info_of(self.latest[1], index)
                )
                self.actions[index] = codec.idle_row(holder.get(MASK))
        if isinstance(codec, BoxCodec | DiscreteCodec):
            return codec.read_rows(self.actions)
        space = self.env.single_action_space
        empty: Any = create_empty_array(space, self.size)
        return concatenate(space, [codec.read(row) for row in self.actions], empty)

    def advance(self) -> tuple[Row, Row, tuple[Any, Any]]:
        """Returns the rewards, the statuses, and the last observations and infos of the episodes that
        ended."""
        env, actions = self.env, self.next_actions()
        before = deepcopy(self.latest[0]) if self.mode == "SameStep" and not self.gives_last else None
        observations, rewards, terminated, truncated, infos = unpacked(env.step(actions), 5, "step")
        was_done, self.done = self.done, np.logical_or(terminated, truncated)
        self.fresh = was_done if self.mode == "NextStep" else self.done.copy()
        last, key = (observations, infos), final_key(infos)
        if self.mode == "SameStep" and self.done.any():
            self.gives_last = key is not None
            # Where the last observation is lost, the one before it is the nearest that there is.
            last = (
                infos[key] if key else self.latest[0] if before is None else before,
                infos.get("final_info", infos),
            )
        elif self.mode == "Disabled" and self.done.any():
            # It may write the first observations over the last.
            last = np.array([*map(deepcopy, iterate(self.observations, observations)), None], object), infos
            observations, first = unpacked(env.reset(options={"reset_mask": self.done.copy()}), 2, "reset")
            infos = joined_infos([first if done else infos for done in self.done])
        elif self.mode == "NextStep" and (key or (was_done.any() and np.asarray(rewards)[was_done].any())):
            sign = f"its info has {key!r}" if key else "it pays a reward in the step after an episode's last"
            raise Misfit(f'{sign}, so it does not reset in the next step; set env.autoreset = "same_step"')
        if self.agent.must_lack_mask and has_mask(infos):
            raise Misfit(LATE_MASK)
        self.latest = observations, self.with_masks(infos)
        self.steps += 1
        out_of_time = self.steps == (self.settings["time_limit"] or -1)
        statuses = np.where(terminated, TERMINATED, np.where(self.done | out_of_time, TRUNCATED, ACTING))
        return np.asarray(rewards), statuses, last

    def write(
        self,
        indices: Row,
        statuses: Row,
        rewards: Row,
        last: tuple[Any, Any],
        records: Row,
        slots: Sequence[Slot],
    ) -> None:
        observations, infos = self.latest
        self.steps[~self.live] = 0
        heads = records[:, :12].view(np.float32)
        heads[:, 0], heads[:, 1], heads[:, 2] = rewards, statuses, statuses != WAITING
        codec = self.agent.observation
        if not self.by_copy and isinstance(codec, BoxCodec | ImageCodec):
            codec.write_rows(
                np.asarray(observations)[indices], records[:, 12:].view(codec.dtype)[:, : codec.size]
            )
        elif not isinstance(observations, np.ndarray):
            observations = [*iterate(self.observations, observations)]
        for row in np.flatnonzero(statuses != WAITING if self.by_copy else statuses > WAITING).tolist():
            index = indices[row]
            ended = self.done[index] and statuses[row] > WAITING
            observation = self.one(last[0], index) if ended else observations[index]
            wanted = self.by_copy or any(key in last[1] for key in [*ENDINGS, SUCCESS])
            info = info_of(last[1] if ended else infos, index) if wanted else {}
            slots[row].show(int(statuses[row]), float(rewards[row]), observation, info)


def joined_infos(sources: Sequence[Any]) -> dict[str, Any]:
    """Copy `i`'s part of `sources[i]`, for each."""
    parts = [info_of(source, index) for index, source in enumerate(sources)]
    joined: dict[str, Any] = {}
    for key in {key for part in parts for key in part if not key.startswith("_")}:
        joined[key] = np.array([*(part.get(key) for part in parts), None], object)
        joined[f"_{key}"] = np.array([key in part for part in parts])
    return joined
