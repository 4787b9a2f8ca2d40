"""Gymnasium's and PettingZoo's environments behind one interface, which writes into a record."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from .errors import Misfit
from .spaces import MASK, BoxCodec, Row, action_codec, as_numbers, observation_codec, write_mask

# As `Status` in core/envs/env.hpp.
ACTING, WAITING, TERMINATED, TRUNCATED, ABSENT = range(5)


class Tally:
    """A sum and a count for each of the numbers in `info` that are to be metrics."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.totals = np.zeros((len(names), 2))

    def add(self, info: Any) -> None:
        for total, name in zip(self.totals, self.names, strict=True):
            value = info
            for key in [name] if isinstance(info, Mapping) and name in info else name.split("."):
                value = value.get(key) if isinstance(value, Mapping) else None
            if value is not None:
                total += as_numbers(value, (), f"info[{name!r}]").item(), 1


class Agent:
    """One agent's spaces, and where its mask is."""

    def __init__(
        self, key: Any, observations: spaces.Space[Any], actions: spaces.Space[Any], info: Any
    ) -> None:
        self.key = key
        whose = "" if key is None else f"{key}'s "
        self.action = action_codec(actions, whose + "action")
        self.mask_in_observation = False
        self.only_part: Any = None
        if self.action.choices and isinstance(observations, spaces.Dict) and MASK in observations.spaces:
            self.mask_in_observation = True
            rest = [(name, part) for name, part in observations.items() if name != MASK]
            self.only_part, observations = rest[0] if len(rest) == 1 else (None, spaces.Dict(rest))
        part = "" if self.only_part is None else f"[{self.only_part!r}]"
        self.field = whose + "observation"
        self.observation = observation_codec(observations, self.field + part)
        mask_in_info = isinstance(info, Mapping) and MASK in info
        self.mask_size = self.action.choices if self.mask_in_observation or mask_in_info else 0

    def describe(self) -> dict[str, Any]:
        return {
            "name": "agent" if self.key is None else re.sub(r"[^A-Za-z0-9_-]", "_", str(self.key)),
            "observation": self.observation.description,
            "action": self.action.description,
            "masked": self.mask_size > 0,
        }

    def record_bytes(self) -> int:
        """Three floats, then the observation and the mask, each padded to a multiple of 4 bytes."""
        observation = self.observation.size * np.dtype(self.observation.dtype).itemsize
        return 12 + sum(-(-size // 4) * 4 for size in (observation, self.mask_size))


class Slot:
    """An agent's part of one record: its reward, its status, whether it has a new observation, and that."""

    def __init__(self, agent: Agent, memory: Row, tally: Tally) -> None:
        self.agent, self.tally = agent, tally if tally.names else None
        self.head = memory[:12].view(np.float32).data
        self.observation = memory[12:].view(agent.observation.dtype)[: agent.observation.size]
        self.mask = memory[12 + -(-self.observation.nbytes // 4) * 4 :][: agent.mask_size]
        self.write = agent.observation.write if not agent.mask_size else None
        codec = agent.observation
        flat = isinstance(codec, BoxCodec) and codec.flat_shape and self.write and not self.tally
        self.plain = self.observation if flat else None

    def pay(self, status: int, reward: Any = 0.0) -> None:
        if type(reward) is not float:
            reward = float(as_numbers(reward, (), "the reward"))
        head: Any = self.head
        head[0], head[1], head[2] = reward, status, 0

    def show(self, status: int, reward: Any, observation: Any, info: Any) -> None:
        if type(reward) is not float:
            reward = float(
                reward if isinstance(reward, np.floating | int) else as_numbers(reward, (), "the reward")
            )
        head: Any = self.head
        head[0], head[1], head[2] = reward, status, 1
        if self.tally:
            self.tally.add(info)
        if self.write:
            self.write(observation, self.observation)
        else:
            self.show_masked(status, observation, info)

    def show_masked(self, status: int, observation: Any, info: Any) -> None:
        agent = self.agent
        holder, name = (observation, agent.field) if agent.mask_in_observation else (info, "info")
        if isinstance(holder, Mapping) and MASK in holder:
            write_mask(holder[MASK], self.mask)
        elif status == ACTING:
            raise Misfit(f"{name} has no {MASK!r}, and had one at first")
        else:
            self.mask[:] = 0
        # Targets are still computed from a last observation, and need some choice.
        if status != ACTING and not self.mask.any():
            self.mask[:] = 1
        if agent.only_part is not None:
            if not isinstance(observation, Mapping) or agent.only_part not in observation:
                raise Misfit(f"{agent.field} has no {agent.only_part!r}, which its Dict space has")
            observation = observation[agent.only_part]
        agent.observation.write(observation, self.observation)


def unpacked(result: Any, count: int, method: str) -> tuple[Any, ...]:
    if not isinstance(result, tuple | list) or len(result) != count:
        raise Misfit(
            f"{method}() must return {count} values, as Gymnasium's API has it, and gave {result!r:.80}"
        )
    return tuple(result)


def status_of(terminated: Any, truncated: Any) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else ACTING


class Game:
    """`actions` has a row for each agent, which means something only for those that were acting."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def discover(self) -> list[Agent]:
        raise NotImplementedError

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        raise NotImplementedError

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        """Returns whether the episode is over."""
        raise NotImplementedError


class SingleGame(Game):
    def discover(self) -> list[Agent]:
        _, info = unpacked(self.env.reset(), 2, "reset")
        return [Agent(None, self.env.observation_space, self.env.action_space, info)]

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        slots[0].show(ACTING, 0.0, *unpacked(self.env.reset(seed=seed), 2, "reset"))

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        slot = slots[0]
        result = self.env.step(slot.agent.action.read(actions[0]))
        if type(result) is not tuple or len(result) != 5:
            result = unpacked(result, 5, "step")
        observation, reward, terminated, truncated, info = result
        status = TERMINATED if terminated else TRUNCATED if truncated else ACTING
        # Most steps need nothing converted, and a call costs as much as all of this.
        to = slot.plain
        if (
            type(reward) is float
            and type(observation) is np.ndarray
            and to is not None
            and observation.dtype is to.dtype
            and observation.shape == to.shape
        ):
            head: Any = slot.head
            head[0], head[1], head[2] = reward, status, 1
            to[...] = observation
        else:
            slot.show(status, reward, observation, info)
        return status != ACTING


class ZooGame(Game):
    def agents_given(self, infos: Mapping[Any, Any]) -> list[Agent]:
        env = self.env
        if not getattr(env, "possible_agents", None):
            raise Misfit("a PettingZoo environment must list its possible_agents")
        # An agent that has yet to join, or to have its turn, is taken to have a mask if another has.
        masked = next((info for info in infos.values() if isinstance(info, Mapping) and MASK in info), None)
        return [
            Agent(key, env.observation_space(key), env.action_space(key), masked)
            for key in env.possible_agents
        ]


class ParallelGame(ZooGame):
    acting: frozenset[Any] = frozenset()

    def discover(self) -> list[Agent]:
        return self.agents_given(unpacked(self.env.reset(), 2, "reset")[1])

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        observations, infos = unpacked(self.env.reset(seed=seed), 2, "reset")
        self.playing: set[Any] = set()
        self.report(slots, observations, {}, {}, {}, infos)

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        agents = [slot.agent for slot in slots]
        chosen = {
            a.key: a.action.read(row) for a, row in zip(agents, actions, strict=True) if a.key in self.acting
        }
        self.report(slots, *unpacked(self.env.step(chosen), 5, "step"))
        return not self.playing

    def report(
        self, slots: Sequence[Slot], observations: Any, rewards: Any, ended: Any, cut: Any, infos: Any
    ) -> None:
        present, acting = set(self.env.agents), set()
        for slot in slots:
            key = slot.agent.key
            status = status_of(ended.get(key), cut.get(key))
            if status == ACTING and key not in present:
                status = TERMINATED
            if status != ACTING and key not in self.playing:
                slot.pay(ABSENT)
                continue
            self.playing.add(key) if status == ACTING else self.playing.discard(key)
            if key in observations:
                slot.show(status, rewards.get(key, 0.0), observations[key], infos.get(key))
                acting |= {key} if status == ACTING else set()
            else:
                slot.pay(WAITING if status == ACTING else status, rewards.get(key, 0.0))
        self.acting = frozenset(acting)


class TurnGame(ZooGame):
    """`last()` gives all that an agent earned since its last turn, though some was paid as it waited."""

    def __init__(self, env: Any, observes_all: bool) -> None:
        super().__init__(env)
        self.observes_all = observes_all
        self.places = {key: place for place, key in enumerate(getattr(env, "possible_agents", []))}

    def discover(self) -> list[Agent]:
        self.env.reset()
        return self.agents_given(self.env.infos)

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        self.env.reset(seed=seed)
        self.paid: dict[Any, Any] = {}
        self.advance(slots)

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        place = self.places[self.env.agent_selection]
        self.env.step(slots[place].agent.action.read(actions[place]))
        return self.advance(slots)

    def advance(self, slots: Sequence[Slot]) -> bool:
        env = self.env
        shown, status = set(), ABSENT
        while env.agents and status != ACTING:
            key = env.agent_selection
            observation, reward, terminated, truncated, info = env.last()
            status = status_of(terminated, truncated)
            slots[self.places[key]].show(status, reward - self.paid.pop(key, 0), observation, info)
            shown.add(key)
            if status != ACTING:
                env.step(None)
        present = env.agents
        for slot in slots:
            key = slot.agent.key
            if key in shown:
                continue
            if key not in present:
                slot.pay(ABSENT)
                continue
            earned = env._cumulative_rewards.get(key, 0)
            due, self.paid[key] = float(earned - self.paid.get(key, 0)), earned
            slot.show(WAITING, due, env.observe(key), None) if self.observes_all else slot.pay(WAITING, due)
        return status != ACTING


def game_of(env: Any, has_time_limit: bool) -> Game:
    """Under a time limit, even an agent that is waiting must have a current observation to end on."""
    if hasattr(type(env), "agent_iter"):
        return TurnGame(env, has_time_limit)
    if callable(getattr(env, "observation_space", None)):
        return ParallelGame(env)
    if hasattr(env, "observation_space") and hasattr(env, "step"):
        return SingleGame(env)
    raise Misfit(f"env.factory returned {env!r:.80}, which is no Gymnasium or PettingZoo environment")
