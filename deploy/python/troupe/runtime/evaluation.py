"""Plays a loaded policy in an environment, in the caller's process."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..envs.agents import success_in
from ..envs.autoreset import MODES, declared_mode, find_mode
from ..envs.batches import array_of, info_column, map_leaves
from ..envs.games import method_of
from ..envs.inspection import kinds_in
from ..envs.making import adapted
from ..envs.simulators import UNDER_WAY, is_vector
from ..envs.spaces import MASK, Row
from .policy import Policy

# Its return, its length, and whether it was a success, if the environment says.
Episode = tuple[float, int, float | None]


def evaluate(
    policy: Policy,
    env: Any,
    episodes: int = 20,
    *,
    deterministic: bool = True,
    seed: int = 0,
    max_episode_steps: int = 100_000,
    wrapped: bool = False,
) -> dict[str, Any]:
    """Plays an environment or a batched simulator. Returns what `troupe eval` prints, such as
    `episode_return`.

    The run's time limit and action repeat apply, and so do its wrappers unless the environment is `wrapped`
    in them already.
    """
    if episodes < 1:
        raise ValueError("episodes must be 1 or more")
    if isinstance(env, type) or not hasattr(env, "step"):
        raise TypeError(f"give an environment that has been made, not {env!r:.80}")
    if "VecNormalize" in kinds_in(env):
        raise ValueError("the policy normalises for itself, so give the environment without VecNormalize")
    policy._has_told_of_wrappers = True
    env = adapted(env if wrapped else policy.wrap(env))
    most_steps = max_episode_steps * policy.action_repeat
    match = Match(policy, env, deterministic, min(most_steps, policy._settings.get("time_limit", most_steps)))
    played = (
        match.together(episodes, seed) if is_vector(env) else [match.alone(seed + i) for i in range(episodes)]
    )
    if policy._masked and not match.has_masks:
        raise ValueError("the policy was trained with action masks, and this environment gives none")
    successes = [success for *_, success in played if success is not None]
    return {
        "episodes": episodes,
        "episode_return": float(np.mean([total for total, *_ in played])),
        "success_rate": float(np.mean(successes)) if successes else None,
        "returns": [total for total, *_ in played],
        "lengths": [length for _, length, _ in played],
    }


def with_a_choice(masks: Any, live: Row) -> Any:
    def mended(part: Any) -> Row:
        own = np.array(array_of(part))
        own[~live & ~own.reshape(len(live), -1).any(1)] = 1
        return own

    return map_leaves(mended, masks)


class Match:
    def __init__(self, policy: Policy, env: Any, deterministic: bool, most_steps: int) -> None:
        self.policy, self.env, self.deterministic, self.most_steps = policy, env, deterministic, most_steps
        self.masks_of = method_of(env, "action_masks")
        call = getattr(env.unwrapped, "call", None) if is_vector(env) else None
        if call and all(call("has_wrapper_attr", "action_masks")):
            self.masks_of = lambda: call("action_masks")
        self.has_masks = False

    def act(self, observation: Any, info: Any, state: Any, starts: Any, live: Any = None) -> tuple[Any, Any]:
        """In a batch, the copies that are not `live` may be at a last observation, which allows no action."""
        masks = (
            info[MASK] if isinstance(info, Mapping) and MASK in info else self.masks_of and self.masks_of()
        )
        in_observation = isinstance(observation, Mapping) and MASK in observation
        self.has_masks = self.has_masks or in_observation or masks is not None
        if masks is not None and np.ndim(starts) == 1:
            masks = np.array([np.hstack(one) for one in array_of(masks)])
        if live is not None and in_observation:
            observation = {**observation, MASK: with_a_choice(observation[MASK], live)}
        if live is not None and masks is not None:
            masks = with_a_choice(masks, live)
        # As in training, a step without a mask allows every action.
        masks = "all" if masks is None and not in_observation else masks
        return self.policy.predict(observation, state, starts, self.deterministic, masks)

    def first_actions(self, observations: Any, infos: Any, _: object) -> Any:
        starts = np.ones(self.env.num_envs, bool)
        return self.act(observations, infos, None, starts, ~starts)[0]

    def alone(self, seed: int) -> Episode:
        repeat = self.policy.action_repeat
        observation, info = self.env.reset(seed=seed)
        state, total, length, over = None, 0.0, 0, False
        while not over and length < self.most_steps:
            action, state = self.act(observation, info, state, True if state is None else None)
            for _ in range(min(repeat, self.most_steps - length)):
                observation, reward, terminated, truncated, info = self.env.step(action)
                total, length, over = total + float(reward), length + 1, terminated or truncated
                if over:
                    break
        success = success_in(info) if isinstance(info, Mapping) else None
        return (
            total,
            math.ceil(length / repeat),
            None if success is None else float(np.asarray(success).item()),
        )

    def together(self, episodes: int, seed: int) -> list[Episode]:
        """Each copy has its share of the episodes, so that short ones are not favoured."""
        env, count = self.env, int(self.env.num_envs)
        if self.policy.action_repeat > 1:
            raise ValueError("the policy repeats its actions, which the copies of a batch cannot do apart")
        mode = MODES.get(self.policy._settings.get("autoreset")) or declared_mode(env)
        mode = mode or MODES.get(find_mode(env, self.first_actions), "NextStep")
        played: dict[int, Episode] = {}
        numbers, totals, lengths = np.arange(count), np.zeros(count), np.zeros(count, int)
        live, state, restarts = np.zeros(count, bool), None, True
        while len(played) < episodes:
            if restarts and not live.any():
                restarts = False
                observations, infos = env.reset(seed=seed + len(played))
                done = np.zeros(count, bool)
                starts = ~np.broadcast_to(infos.get(UNDER_WAY, False), count)
            live |= starts & (numbers < episodes)
            action, state = self.act(
                observations, infos, state, starts if state else np.ones(count, bool), live
            )
            observations, rewards, terminated, truncated, infos = env.step(action)
            was_done, done = done, np.logical_or(terminated, truncated)
            totals, lengths = totals + np.where(live, rewards, 0), lengths + live
            ended = live & (done | (lengths == self.most_steps))
            for copy in np.flatnonzero(ended).tolist():
                success = self.success_of(
                    infos.get("final_info", infos) if done[copy] else infos, np.array([copy])
                )
                played[numbers[copy]] = float(totals[copy]), int(lengths[copy]), success
            numbers, live = numbers + count * ended, live & ~ended
            totals[ended], lengths[ended], starts = 0, 0, was_done if mode == "NextStep" else done
            # A copy that was cut short might never end its episode.
            restarts = restarts or bool((ended & ~done).any())
            if mode == "Disabled" and done.any():
                observations, first = env.reset(options={"reset_mask": done.copy()})
                if MASK in first and MASK in infos:
                    first[MASK] = [(first if own else infos)[MASK][copy] for copy, own in enumerate(done)]
                infos = first
        return [played[number] for number in range(episodes)]

    @staticmethod
    def success_of(infos: Any, row: Row) -> float | None:
        found = (info_column(infos, key, row) for key in ("is_success", "success"))
        return next((float(own.item()) for own in found if own.size == 1 and own.dtype.kind in "biuf"), None)
