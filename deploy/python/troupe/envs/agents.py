"""An agent's spaces, and its part of the record that goes to Troupe."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import Misfit
from .spaces import MASK, BoxCodec, Row, action_codec, as_numbers, observation_codec

# As `Status` in <troupe/env.hpp>.
ACTING, WAITING, TERMINATED, TRUNCATED, ABSENT = range(5)
# The keys of an episode's last `info` that are always metrics, with their names.
ENDINGS = {"is_success": "success_rate", "game_return": "game_return"}
# What the bridge itself has found.
STEP_SECONDS, SHARES_STATE = FINDINGS = ("trial_step_seconds", "env_shares_state")
# Gymnasium-Robotics' mazes, Meta-World and ManiSkill say this instead.
SUCCESS = "success"
LATE_MASK = f'its info has an {MASK} now, and had none at its first reset; set env.masks = "info"'


def status_of(terminated: Any, truncated: Any) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else ACTING


def one_reward(reward: Any) -> float:
    if isinstance(reward, Mapping) or (isinstance(reward, list | tuple | np.ndarray) and np.size(reward) > 1):
        raise Misfit(
            f"the reward is {reward!r:.80}, and must be one number. For several agents, write a PettingZoo "
            "ParallelEnv; for one agent or a team that acts as one, return the sum"
        )
    return float(as_numbers(reward, (), "the reward"))


def success_in(info: Mapping[str, Any]) -> Any:
    """None if it does not say. Other environments use the second word for things that are no flag."""
    other = np.asarray(
        info.get(SUCCESS) if isinstance(info.get(SUCCESS), int | float | np.generic | np.ndarray) else None
    )
    return info.get("is_success", other if other.size == 1 and other.dtype.kind in "biuf" else None)


def has_mask(info: Any) -> bool:
    return isinstance(info, Mapping) and MASK in info


def number_in(info: Any, name: str) -> float | None:
    """Under a key, which has dots if it is nested."""
    value = info
    for key in [name] if isinstance(info, Mapping) and name in info else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return None if value is None else float(as_numbers(value, (), f"info[{name!r}]").item())


def lacking(name: str) -> Misfit:
    return Misfit(f"a step's info has no {name!r}, which the algorithm learns from; give it in every step")


class Tally:
    """A sum and a count for each of the numbers in `info` that are to be metrics."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.metrics = [f"info/{name}" for name in names] + [*ENDINGS.values(), *FINDINGS]
        self.totals = np.zeros((len(self.metrics), 2))

    def add(self, info: Any) -> None:
        self.take(info, self.names, self.totals)

    def note(self, metric: str, total: float = 1, count: int = 1) -> None:
        self.totals[self.metrics.index(metric)] += total, count

    def end(self, info: Any) -> None:
        if info:
            endings = {**info, "is_success": success_in(info)} if isinstance(info, Mapping) else info
            self.take(endings, list(ENDINGS), self.totals[len(self.names) :])

    @staticmethod
    def take(info: Any, names: Sequence[str], totals: Row) -> None:
        for total, name in zip(totals, names, strict=False):
            if (number := number_in(info, name)) is not None:
                total += number, 1


def without(space: spaces.Space[Any], dropped: Sequence[str]) -> tuple[spaces.Space[Any], set[str]]:
    """The space less these keys, which have dots where they are nested; and those that it had."""
    if not isinstance(space, spaces.Dict) or not dropped:
        return space, set()
    kept, found = [], set()
    for key, part in space.items():
        if str(key) in dropped:
            found.add(str(key))
            continue
        rest, inner = without(
            part, [name.removeprefix(f"{key}.") for name in dropped if name.startswith(f"{key}.")]
        )
        kept.append((key, rest))
        found |= {f"{key}.{name}" for name in inner}
    if not kept:
        raise Misfit("env.drop leaves a Dict of the observation empty")
    return spaces.Dict(kept), found


class Agent:
    """One agent's spaces, and where its mask is. Those of one `kind` share a policy unless the config
    differs."""

    def __init__(
        self,
        key: Any,
        observations: spaces.Space[Any],
        actions: spaces.Space[Any],
        mask_in_info: bool,
        settings: Mapping[str, Any],
        kind: str = "",
    ) -> None:
        self.key, self.kind = key, kind
        self.is_current = settings["version"] > 2
        self.info_columns: Sequence[str] = settings.get("info_columns", ())
        whose = "" if key is None else f"{key}'s "
        self.action = action_codec(actions, whose + "action")
        observations, self.dropped = without(observations, settings["drop"])
        self.mask_in_observation = False
        self.only_part: Any = None
        if self.action.choices and isinstance(observations, spaces.Dict) and MASK in observations.spaces:
            self.mask_in_observation = True
            rest = [(name, part) for name, part in observations.items() if name != MASK]
            self.only_part, observations = rest[0] if len(rest) == 1 else (None, spaces.Dict(rest))
        path = () if self.only_part is None else (self.only_part,)
        self.field = whose + "observation"
        self.observation = observation_codec(
            observations, self.field, path, self.is_current, settings["max_entities"]
        )
        mask_in_info = settings["masks"] == "info" if settings["masks"] else mask_in_info
        self.mask_size = self.action.choices if self.mask_in_observation or mask_in_info else 0
        self.may_lack_mask = settings["masks"] == "info" and not self.mask_in_observation
        self.must_lack_mask = bool(
            self.is_current and self.action.choices and not self.mask_size and not settings["masks"]
        )

    def describe(self) -> dict[str, Any]:
        def is_kept(character: str) -> bool:
            """Letters, marks, numbers and symbols of any script."""
            return (
                self.is_current and not character.isascii() and unicodedata.category(character)[0] in "LMNS"
            )

        def plain(name: Any) -> str:
            return re.sub(r"[^A-Za-z0-9_-]", lambda found: found[0] if is_kept(found[0]) else "_", str(name))

        return {
            "name": "agent" if self.key is None else plain(self.key),
            "kind": plain(self.kind),
            "observation": self.observation.shaped,
            "action": self.action.shaped,
            "masked": self.mask_size > 0,
        }

    def observation_rows(self, batch: Any, rows: Any) -> Any:
        """Some copies' part of a batch of its observations."""
        own = batch if self.only_part is None or not isinstance(batch, Mapping) else batch.get(self.only_part)
        picked = self.observation.rows_of(own, rows)
        return picked if self.only_part is None else {self.only_part: picked}

    def record_bytes(self) -> int:
        """Three floats, then the observation and the mask, each padded to a multiple of 4 bytes, and a float
        for each of the `info_columns`."""
        observation = self.observation.size * np.dtype(self.observation.dtype).itemsize
        return 12 + sum(
            -(-size // 4) * 4 for size in (observation, self.mask_size, 4 * len(self.info_columns))
        )


class Slot:
    """An agent's part of one record: its reward, its status, whether it has a new observation, and that."""

    def __init__(self, agent: Agent, memory: Row, tally: Tally) -> None:
        self.agent, self.tally = agent, tally
        self.head = memory[:12].view(np.float32).data
        self.observation = memory[12:].view(agent.observation.dtype)[: agent.observation.size]
        self.mask = memory[12 + -(-self.observation.nbytes // 4) * 4 :][: agent.mask_size]
        self.write = agent.observation.write if not agent.mask_size else None
        self.info = memory[len(memory) - 4 * len(agent.info_columns) :].view(np.float32)
        codec, wants_info = agent.observation, tally.names or agent.info_columns
        flat = isinstance(codec, BoxCodec) and codec.flat_shape and self.write and not wants_info
        self.plain = self.observation if flat else None

    def take_info(self, info: Any, has_stepped: bool) -> None:
        """Only an agent that has just acted must have been given them."""
        for place, name in enumerate(self.agent.info_columns):
            if (number := number_in(info, name)) is None and has_stepped:
                raise lacking(name)
            self.info[place] = number or 0

    def pay(self, status: int, reward: Any = 0.0) -> None:
        if type(reward) is not float:
            reward = one_reward(reward)
        head: Any = self.head
        head[0], head[1], head[2] = reward, status, 0
        if self.agent.info_columns:
            self.info[:] = 0

    def show(self, status: int, reward: Any, observation: Any, info: Any, has_stepped: bool = False) -> None:
        if type(reward) is not float:
            reward = float(reward) if isinstance(reward, np.floating | int) else one_reward(reward)
        if self.agent.must_lack_mask and status == ACTING and type(info) is dict and MASK in info:
            raise Misfit(LATE_MASK)
        head: Any = self.head
        head[0], head[1], head[2] = reward, status, 1
        if self.tally.names:
            self.tally.add(info)
        if self.agent.info_columns:
            self.take_info(info, has_stepped)
        if status > WAITING:
            self.tally.end(info)
        if self.write:
            self.write(observation, self.observation)
        else:
            self.show_masked(status, observation, info)

    def show_masked(self, status: int, observation: Any, info: Any) -> None:
        agent = self.agent
        holder, name = (observation, agent.field) if agent.mask_in_observation else (info, "info")
        if has_mask(holder):
            agent.action.write_mask(holder[MASK], self.mask)
        elif agent.may_lack_mask:
            self.mask[:] = 1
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
