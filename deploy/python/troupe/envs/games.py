"""One copy of an environment behind an interface that writes into a record, and that for Gymnasium's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import Misfit
from .agents import ACTING, TERMINATED, TRUNCATED, Agent, Slot, has_mask
from .spaces import MASK, Row, as_numbers


def unpacked(result: Any, count: int, method: str) -> tuple[Any, ...]:
    if not isinstance(result, tuple | list) or len(result) != count:
        raise Misfit(
            f"{method}() must return {count} values, as Gymnasium's API has it, and gave {result!r:.80}"
        )
    return tuple(result)


def layers(env: Any) -> Iterator[Any]:
    """Its wrappers from the outside in, and last itself."""
    seen: set[int] = set()
    while hasattr(env, "step") and id(env) not in seen:
        seen.add(id(env))
        yield env
        # Stable-Baselines3's wrappers have the first name, and pass on what they are asked for.
        env = vars(env)["venv"] if "venv" in getattr(env, "__dict__", ()) else getattr(env, "env", None)


def method_of(env: Any, name: str) -> Callable[..., Any] | None:
    """That of the outermost layer that has one."""
    return next(filter(callable, (getattr(layer, name, None) for layer in layers(env))), None)


def flat_state(state: Any) -> Row:
    parts = state.values() if isinstance(state, Mapping) else state if isinstance(state, tuple) else None
    if parts is None:
        return as_numbers(np.ravel(state), (np.size(state),), "the result of state()")
    return np.concatenate([flat_state(part) for part in parts])


class Game:
    """`actions` has a row for each agent, which means something only for those that were acting."""

    def __init__(self, env: Any, settings: Mapping[str, Any]) -> None:
        self.env, self.settings = env, settings
        self.state = method_of(env, "state") if settings["state"] else None

    def state_size(self) -> int:
        """After a reset. PettingZoo's base classes have a `state` that only raises."""
        if getattr(self.state, "__qualname__", "") in ("ParallelEnv.state", "AECEnv.state"):
            return 0
        try:
            return len(flat_state(self.state())) if self.state else 0
        except NotImplementedError:
            return 0

    def write_state(self, row: Row) -> None:
        row[:] = as_numbers(flat_state(self.state and self.state()), row.shape, "the result of state()")

    def discover(self) -> list[Agent]:
        raise NotImplementedError

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        raise NotImplementedError

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        """Returns whether the episode is over."""
        raise NotImplementedError

    def holder_of(self, name: str) -> Any:
        """The innermost layer that has this attribute, since wrappers may pass on what they read."""
        return next((layer for layer in [*layers(self.env)][::-1] if hasattr(layer, name)), None)


class SingleGame(Game):
    def __init__(self, env: Any, settings: Mapping[str, Any]) -> None:
        super().__init__(env, settings)
        # The convention of sb3-contrib's MaskablePPO.
        self.masks = method_of(env, "action_masks")
        self.steps_left = 0

    def with_mask(self, info: Any) -> Any:
        return info if not self.masks or has_mask(info) else {**(info or {}), MASK: self.masks()}

    def discover(self) -> list[Agent]:
        env = self.env
        masked = has_mask(self.with_mask(unpacked(env.reset(), 2, "reset")[1]))
        return [Agent(None, env.observation_space, env.action_space, masked, self.settings)]

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        observation, info = unpacked(self.env.reset(seed=seed), 2, "reset")
        self.steps_left = self.settings["time_limit"]
        slots[0].show(ACTING, 0.0, observation, self.with_mask(info))

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        slot = slots[0]
        result = self.env.step(slot.agent.action.read(actions[0]))
        if type(result) is not tuple or len(result) != 5:
            result = unpacked(result, 5, "step")
        observation, reward, terminated, truncated, info = result
        self.steps_left -= 1
        status = TERMINATED if terminated else TRUNCATED if truncated or self.steps_left == 0 else ACTING
        # Most steps need nothing converted, and a call costs as much as all of this.
        to = slot.plain
        if (
            status == ACTING
            and type(reward) is float
            and type(observation) is np.ndarray
            and to is not None
            and observation.dtype is to.dtype
            and observation.shape == to.shape
            and not (type(info) is dict and MASK in info)
        ):
            head: Any = slot.head
            head[0], head[1], head[2] = reward, status, 1
            to[...] = observation
        else:
            slot.show(
                status, reward, observation, info if status == TERMINATED else self.with_mask(info), True
            )
        return status != ACTING
