"""Vector environments, which step all their copies at once and reset them by themselves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from ..errors import Misfit
from .agents import ACTING, LATE_MASK, TERMINATED, TRUNCATED, WAITING, Agent, has_mask
from .attributes import setter_for
from .autoreset import MODES, declared_mode, final_key, find_mode
from .games import layers, unpacked
from .logs import Logs
from .records import Records
from .simulators import LOST, UNDER_WAY, StableBaselines, TensorSimulator, objects
from .spaces import MASK, Row

# What a record's first byte says of its copy's next episode. net/python/python_batch.cpp has the same.
NOT_RENEWED, RENEWED, RENEWED_LATER = range(3)
NO_COPIES = np.zeros(0, int)


def head_of(status: int, observed: bool = False, renewal: int = NOT_RENEWED) -> Row:
    head = np.array([0, 0, status, observed], np.float32)
    head.view(np.uint8)[0] = renewal
    return head


def outcome(
    live: bool, asked: bool, renews: bool, terminated: bool, done: bool, late: bool, fresh: bool, lost: bool
) -> tuple[Row, tuple[bool, bool]]:
    """A copy's head after a step, and whether it is `live` and `asked` then.

    It was `live`, in an episode of Troupe's, or `asked` for one; and it `renews` if it is to start the next
    unasked. It is `late` at Troupe's own time limit, and `fresh` at an episode's first observation. If it is
    `done`, its last observation may be `lost`.
    """
    if live:
        status = TERMINATED if terminated else TRUNCATED if done or late else ACTING
    else:
        status = ACTING if asked and fresh else WAITING
    renewed = renews and status > WAITING
    renewal = NOT_RENEWED if not renewed else RENEWED if fresh else RENEWED_LATER
    goes_on = status == ACTING or renewal == RENEWED
    head = head_of(status, status != WAITING and not (live and done and lost), renewal)
    return head, (goes_on, (asked or renewed) and not goes_on)


# Looking every copy's case up takes a few of NumPy's calls, where working it out would take dozens.
BITS = 1 << np.arange(8, dtype=np.uint8)[:, None]
OUTCOMES = [outcome(*(bool(case >> bit & 1) for bit in range(8))) for case in range(256)]
HEADS, STANDINGS = np.array([head for head, _ in OUTCOMES]), np.array([own for _, own in OUTCOMES]).T.copy()


class Vector:
    """A copy that is asked for an episode waits until it has begun one. It is given idle actions until then,
    and nothing that comes of those is reported. So no autoreset mode, and no copy's reset, costs another copy
    a step."""

    def __init__(self, env: Any, settings: Mapping[str, Any]) -> None:
        self.env, self.settings, self.size = env, settings, int(env.num_envs)
        known = MODES.get(settings["autoreset"]) or declared_mode(env)
        self.mode, self.is_assumed = known or "NextStep", not known
        self.found_mode = ""
        self.all_done = np.zeros(self.size, bool)
        self.seed: int | None = None
        self.is_under_way = False  # Whether a reset has left copies in episodes, which must be played out.
        self.setters = {name: setter_for(env, name) for name in settings["scheduled"]}
        self.values: dict[str, float] = {}
        for layer in layers(env):
            if isinstance(layer, StableBaselines):
                layer.keys = [
                    key
                    for name in [*settings["info_metrics"], *settings["info_columns"]]
                    for key in {name, name.partition(".")[0]}
                ]

    def discover(self) -> list[Agent]:
        env = self.env
        masked = has_mask(self.with_masks(unpacked(env.reset(), 2, "reset")[1], discovering=True))
        self.agent = Agent(None, env.single_observation_space, env.single_action_space, masked, self.settings)
        if not self.settings["autoreset"] and not declared_mode(env) and self.settings["may_try"]:
            self.found_mode = find_mode(env, self.some_actions)
            self.mode, self.is_assumed = MODES.get(self.found_mode, self.mode), not self.found_mode
        elif not masked and any(isinstance(layer, TensorSimulator) for layer in layers(env)):
            # Its first step may compile for minutes, for which only the start has time.
            env.step(self.agent.action.read_rows(np.tile(self.agent.action.idle_row(None), (self.size, 1))))
        return [self.agent]

    def some_actions(self, observations: Any, infos: Any, rng: np.random.Generator) -> Any:
        """For all the copies: at random, or under masks the first that is allowed."""
        agent = self.agent
        if not agent.mask_size:
            space = batch_space(self.env.single_action_space, self.size)
            space.seed(int(rng.integers(1 << 30)))
            return space.sample()
        records = Records(agent, np.zeros((self.size, 4 + agent.record_bytes()), np.uint8))
        records.write(observations, self.with_masks(infos), self.size)
        return agent.action.read_rows(agent.action.idle_rows(records.masks))

    def with_masks(self, infos: Any, discovering: bool = False) -> Any:
        """Where the copies have the method `action_masks`."""
        if has_mask(infos) or not (discovering or self.agent.mask_size):
            return infos
        call = getattr(self.env.unwrapped, "call", None)
        if call and all(call("has_wrapper_attr", "action_masks")):
            return {**infos, MASK: objects(call("action_masks"))}
        return infos

    def prepare(self, agent: Agent, logs: Logs, latest: Row, firsts: Row) -> None:
        """The two blocks of memory have a row for each copy that is in use: for its latest step, and for the
        start of its next episode."""
        self.agent, self.logs, self.used = agent, logs, len(latest)
        self.latest, self.firsts = Records(agent, latest), Records(agent, firsts)
        self.idle = np.tile(agent.action.idle_row(None), (self.size, 1))
        self.facts = np.zeros((8, self.used), bool)  # A row for each argument of `outcome`.
        self.live, self.asked, self.renews, self.terminated, self.done, self.late, self.fresh, self.lost = (
            self.facts
        )
        self.firsts.heads[:] = head_of(ACTING, observed=True)
        self.steps = np.zeros(self.used, int)
        self.counted = NO_COPIES  # Those whose latest infos have been counted, as an episode's last.
        # Every copy must be given an action that its mask allows, in use or not.
        spare = np.zeros((self.size if agent.mask_size else 0, latest.shape[1]), np.uint8)
        self.all_masks = Records(agent, spare)

    def set(self, name: str, value: float) -> None:
        if self.values.get(name) != value and (setter := self.setters[name]):
            setter(value)
            self.values[name] = value

    def begin(self, index: int, seed: int | None) -> None:
        """A seed counts only if no copy is in an episode by the next step."""
        at_once = seed is None and self.fresh[index]
        self.live[index], self.asked[index], self.steps[index] = at_once, not at_once, 0
        if self.seed is None and not self.live.any():
            self.seed = seed
        if at_once:
            self.latest.memory[index] = self.firsts.memory[index]
        else:
            self.latest.heads[index] = head_of(WAITING)

    def step(self, indices: Row, renews: Row, actions: Row) -> None:
        """A copy that is left out has been given up."""
        everyone = len(indices) == self.used
        if not everyone:
            listed, renews = (np.isin(np.arange(self.used), own) for own in (indices, indices[renews]))
            self.facts[:2] &= listed
        self.renews[:], playing = renews, np.count_nonzero(self.live)
        if playing < len(indices) and playing + np.count_nonzero(self.asked) < len(indices):
            raise Misfit("the copies of a vector environment must all step together")
        if playing or (self.seed is None and self.is_under_way):
            rewards, infos = self.advance(
                actions if playing == self.size else self.with_idle(indices, actions)
            )
        else:
            rewards, infos = np.zeros(self.used), self.restart()
        self.seed = None
        case = (self.facts.view(np.uint8) * BITS).sum(0, np.uint8)
        heads = HEADS.take(case, 0)
        np.copyto(heads[:, 1], rewards, "unsafe", self.live)
        self.latest.write_heads(heads)
        self.facts[:2] = STANDINGS.take(case, 1)
        if self.settings["time_limit"]:
            self.steps[heads[:, 2] != ACTING] = 0
        if self.agent.mask_size:
            self.latest.settle_masks(heads[:, 2] == ACTING)
            self.firsts.settle_masks(self.fresh & (heads[:, 2] != WAITING))
        if self.logs.tally.names:
            self.logs.add_steps(infos, np.setdiff1d(np.flatnonzero(self.live), self.counted, True))

    def with_idle(self, indices: Row, actions: Row) -> Row:
        """For all the copies."""
        masks = self.all_masks.masks
        every = self.agent.action.idle_rows(masks) if self.agent.mask_size else self.idle.copy()
        playing = self.live[indices]
        every[indices[playing]] = actions[playing]
        return every

    def restart(self) -> Any:
        observations, infos = unpacked(self.env.reset(seed=self.seed), 2, "reset")
        infos = self.with_masks(infos)
        self.show(observations, infos)
        self.firsts.bodies[:] = self.latest.bodies
        self.all_done[:], self.counted = False, NO_COPIES
        self.fresh[:] = ~np.broadcast_to(infos.get(UNDER_WAY, False), self.size)[: self.used]
        self.is_under_way = not self.fresh.all()
        return infos

    def show(self, observations: Any, infos: Any) -> None:
        self.latest.write(observations, infos, self.size)
        if self.agent.mask_size:
            self.all_masks.write_masks(observations, infos, np.arange(self.size))

    def advance(self, actions: Row) -> tuple[Row, Any]:
        """Writes the observations and the `facts`. Returns the rewards, and the infos that go with the next
        actions."""
        result = self.env.step(self.agent.action.read_rows(actions))
        observations, rewards, terminated, truncated, infos = unpacked(result, 5, "step")
        # A copy, since a reset may write over the simulator's.
        rewards, terminated, truncated = np.array(rewards).ravel(), np.ravel(terminated), np.ravel(truncated)
        if rewards.size != self.size or terminated.size != self.size:
            raise Misfit(f"step() must give a reward and two flags for each of its {self.size} copies")
        was_done, self.all_done = self.all_done, np.logical_or(terminated, truncated)
        key, used = final_key(infos), self.used
        # A wrapper may change the reward of a step that only resets, so that is a weak sign.
        if self.mode == "NextStep" and (key or (self.is_assumed and rewards[was_done].any())):
            sign = f"its info has {key!r}" if key else "it pays a reward in the step after an episode's last"
            raise Misfit(f'{sign}, so it does not reset in the next step; set env.autoreset = "same_step"')
        if self.agent.must_lack_mask and has_mask(infos):
            raise Misfit(LATE_MASK)
        self.logs.add_log(infos.get("log"))
        infos = self.with_masks(infos)
        self.show(observations, infos)

        self.terminated[:], self.done[:] = terminated[:used], self.all_done[:used]
        self.fresh[:] = was_done[:used] if self.mode == "NextStep" else self.done
        ended = (self.live & self.done).nonzero()[0]
        last_infos = infos if self.mode == "NextStep" else infos.get("final_info", infos)
        self.logs.add_ends(last_infos, infos, ended)
        self.counted = ended if last_infos is infos else NO_COPIES
        if self.agent.info_columns:
            self.latest.info[:] = 0
            self.latest.write_info(infos, (self.live & ~self.done).nonzero()[0])
            self.latest.write_info(last_infos, ended)
        if self.settings["time_limit"]:
            self.steps += self.live
            self.late[:] = self.steps == self.settings["time_limit"]
            self.logs.add_ends(infos, infos, (self.live & self.late & ~self.done).nonzero()[0])

        if self.mode == "Disabled" and self.all_done.any():
            self.reset_those_done(infos)
        elif len(begun := self.fresh.nonzero()[0]):
            self.firsts.bodies[begun] = self.latest.bodies[begun]
            self.lost[:] = self.mode == "SameStep" and not key
            if self.mode == "SameStep" and key:
                try:
                    self.latest.write_some(infos[key], last_infos, ended)
                except Misfit as error:
                    raise Misfit(f"in info[{key!r}], {error}") from None
        return rewards[:used], infos

    def reset_those_done(self, infos: Any) -> None:
        self.lost[:] = np.broadcast_to(infos.get(LOST, False), self.size)[: self.used]
        result = self.env.reset(options={"reset_mask": self.all_done.copy()})
        observations, first = unpacked(result, 2, "reset")
        self.logs.add_log(first.get("log"))
        first = self.with_masks(first)
        self.firsts.write_some(observations, first, np.flatnonzero(self.done))
        if self.agent.mask_size:
            self.all_masks.write_masks(observations, first, np.flatnonzero(self.all_done))
        # A copy that was waiting for this episode starts it now.
        waiting = self.done & ~self.live
        self.latest.bodies[waiting] = self.firsts.bodies[waiting]
