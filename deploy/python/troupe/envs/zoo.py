"""PettingZoo's environments, parallel and turn-based."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..errors import Misfit
from .agents import ABSENT, ACTING, TERMINATED, WAITING, Agent, Slot, has_mask, one_reward, status_of
from .games import Game, unpacked
from .spaces import MASK, Row, action_codec

DISCOVERY_STEPS = 300


def kind_of(key: Any) -> str:
    """What the names of like agents start with: `bot_` of `bot_17`, and `car_` of `car_a3f9`."""
    found = re.fullmatch(r"(\D*)\d*|(\D*[_:/. -])?.*", str(key), re.DOTALL)
    return (found and (found[1] or found[2])) or "agent_"


class ZooGame(Game):
    """Each agent has a place among the slots. Without `possible_agents`, it takes a free one of its kind."""

    def __init__(self, env: Any, settings: Mapping[str, Any]) -> None:
        super().__init__(env, settings)
        try:
            self.listed = list(env.possible_agents)
        except (AttributeError, TypeError):
            self.listed = []
        self.places: dict[Any, int] = {}

    def begin(self, seed: int | None) -> Mapping[Any, Any]:
        """Resets it, and returns the infos of those that act."""
        raise NotImplementedError

    def wander(self, infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The same for one step of allowed actions."""
        raise NotImplementedError

    def waiting_infos(self) -> Iterable[Any]:
        """What is known of agents whose turn has not come."""
        return ()

    def some_action(self, key: Any, mask: Any) -> Any:
        return action_codec(self.env.action_space(key)).any_allowed(mask)

    def discover(self) -> list[Agent]:
        """Plays on while that may show who else comes, or who has a mask."""
        env, seen = self.env, dict[Any, tuple[Any, Any, bool]]()
        infos = self.begin(None if self.listed else 0)
        for _ in range(DISCOVERY_STEPS):
            for key in infos.keys() - seen.keys():
                seen[key] = env.observation_space(key), env.action_space(key), has_mask(infos[key])
            masks = {masked for *_, masked in seen.values()} | set(map(has_mask, self.waiting_infos()))
            if not env.agents or (self.listed and (True not in masks or seen.keys() >= set(self.listed))):
                break
            infos = self.wander(infos)
        if self.listed:
            # One that never acted is taken to have a mask if another has.
            masked = {key: seen[key][2] if key in seen else True in masks for key in self.listed}
            return [
                Agent(key, env.observation_space(key), env.action_space(key), masked[key], self.settings)
                for key in self.listed
            ]
        kinds = {kind_of(key): described for key, described in seen.items()}
        if not kinds:
            raise Misfit("it has neither possible_agents nor any agent after a reset")
        return [
            Agent(f"{kind}{place}", *kinds[kind], self.settings, kind=kind.rstrip("_:/. -") or "agent")
            for kind in sorted(kinds)
            for place in range(self.settings["max_agents"])
        ]

    def seat(self, keys: Iterable[Any], slots: Sequence[Slot]) -> None:
        """Finds places for newcomers."""
        for key in keys:
            if key in self.places:
                continue
            if self.listed:
                raise Misfit(f"the agent {key!r} is not one of its possible_agents")
            own = [i for i, slot in enumerate(slots) if kind_of(slot.agent.key) == kind_of(key)]
            if not own:
                raise Misfit(
                    f"no agent like {key!r} came in a first episode; list them all in possible_agents"
                )
            taken = set(self.places.values())
            free = next((i for i in own if i not in taken), None)
            if free is None:
                raise Misfit(
                    f"more than {len(own)} agents like {key!r} are there at once; raise env.max_agents"
                )
            self.places[key] = free

    def clear_places(self) -> None:
        self.places = {key: place for place, key in enumerate(self.listed)}

    def free_places(self, playing: Iterable[Any]) -> None:
        if not self.listed:
            self.places = {key: self.places[key] for key in playing}


class ParallelGame(ZooGame):
    acting: frozenset[Any] = frozenset()

    def begin(self, seed: int | None) -> Mapping[Any, Any]:
        return self.of_actors(*unpacked(self.env.reset(seed=seed), 2, "reset"))

    def wander(self, infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        actions = {key: self.some_action(key, self.masks.get(key)) for key in infos}
        observations, *_, infos = unpacked(self.env.step(actions), 5, "step")
        return self.of_actors(observations, infos)

    def of_actors(self, observations: Any, infos: Any) -> Mapping[Any, Any]:
        own = {key: infos.get(key) for key in self.env.agents if key in observations}
        holders = {key: info if has_mask(info) else observations[key] for key, info in own.items()}
        self.masks = {key: holder[MASK] for key, holder in holders.items() if has_mask(holder)}
        return own

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        observations, infos = unpacked(self.env.reset(seed=seed), 2, "reset")
        self.clear_places()
        self.playing: set[Any] = set()
        self.acting = frozenset[Any]()
        self.report(slots, observations, {}, {}, {}, infos)

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        chosen = {
            key: slots[i].agent.action.read(actions[i])
            for key, i in self.places.items()
            if key in self.acting
        }
        # One that came back in the very step in which it ended has shown only its last observation.
        chosen |= {key: self.some_action(key, mask) for key, mask in self.reborn.items()}
        self.report(slots, *unpacked(self.env.step(chosen), 5, "step"))
        return not self.playing

    def report(
        self, slots: Sequence[Slot], observations: Any, rewards: Any, ended: Any, cut: Any, infos: Any
    ) -> None:
        self.seat(self.env.agents, slots)
        present, acting = set(self.env.agents), set()
        self.reborn: dict[Any, Any] = {}
        for slot in slots:
            slot.pay(ABSENT)
        for key, place in self.places.items():
            slot = slots[place]
            status = status_of(ended.get(key), cut.get(key))
            if status == ACTING and key not in present:
                status = TERMINATED
            if status != ACTING and key not in self.playing:
                continue
            self.playing.add(key) if status == ACTING else self.playing.discard(key)
            if key in observations:
                slot.show(
                    status, rewards.get(key, 0.0), observations[key], infos.get(key), key in self.acting
                )
                acting |= {key} if status == ACTING else set()
            else:
                slot.pay(WAITING if status == ACTING else status, rewards.get(key, 0.0))
            if status != ACTING and key in present:
                self.reborn[key] = slot.mask.copy() if slot.mask.size else None
        self.acting = frozenset(acting)
        self.free_places(self.playing)


class TurnGame(ZooGame):
    """`last()` gives all that an agent earned since its last turn, though some was paid as it waited.

    Between turns `_cumulative_rewards` may be stale, so a waiting agent is paid from `rewards`. And the step
    that only removes an ended agent earns nothing, whatever it adds to the others' sums.
    """

    def begin(self, seed: int | None) -> Mapping[Any, Any]:
        self.env.reset(seed=seed)
        return self.next_to_act()

    def wander(self, infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        key = self.env.agent_selection
        holder = infos[key] if has_mask(infos[key]) else self.env.observe(key)
        self.env.step(self.some_action(key, holder[MASK] if has_mask(holder) else None))
        return self.next_to_act()

    def waiting_infos(self) -> Iterable[Any]:
        return list(self.env.infos.values())

    def next_to_act(self) -> Mapping[Any, Any]:
        env = self.env
        while env.agents:
            _, _, terminated, truncated, info = env.last()
            if not terminated and not truncated:
                return {env.agent_selection: info}
            env.step(None)
        return {}

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        self.env.reset(seed=seed)
        self.clear_places()
        self.paid: dict[Any, Any] = {}
        self.moved: set[Any] = set()
        self.advance(slots)

    def step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        place = self.places[self.env.agent_selection]
        self.moved.add(self.env.agent_selection)
        self.env.step(slots[place].agent.action.read(actions[place]))
        return self.advance(slots)

    def advance(self, slots: Sequence[Slot]) -> bool:
        env = self.env
        for slot in slots:
            slot.pay(ABSENT)
        shown, status = set[Any](), ABSENT
        just_earned, sums = dict(env.rewards), dict(env._cumulative_rewards)
        while env.agents and status != ACTING:
            self.seat(env.agents, slots)
            key = env.agent_selection
            observation, reward, terminated, truncated, info = env.last()
            status = status_of(terminated, truncated)
            # One record cannot tell of both an end and a turn.
            if key in shown:
                raise Misfit(
                    f"the agent {key!r} has its next turn straight after its end; let another move first"
                )
            if shown and key in sums:
                reward = reward - (env._cumulative_rewards[key] - sums[key])
            slots[self.places[key]].show(
                status, reward - self.paid.pop(key, 0), observation, info, key in self.moved
            )
            self.moved.discard(key)
            shown.add(key)
            if status != ACTING:
                env.step(None)
        for key in env.agents:
            if key in shown:
                continue
            due = one_reward(just_earned.get(key, 0))
            self.paid[key] = self.paid.get(key, 0) + due
            slot = slots[self.places[key]]
            # Under a time limit, even an agent that is waiting must have a current observation to end on.
            slot.show(WAITING, due, env.observe(key), None) if self.settings["time_limit"] else slot.pay(
                WAITING, due
            )
        self.free_places(env.agents)
        return status != ACTING
