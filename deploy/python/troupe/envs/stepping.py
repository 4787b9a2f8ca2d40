"""Steps a batch of environments for one worker. net/python/python_batch.cpp is the other side."""

import json
import mmap
import os
import random
import resource
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import framing
from ..errors import Misfit
from .agents import SHARES_STATE, STEP_SECONDS, Agent, Slot, Tally
from .games import Game, SingleGame
from .generators import Guarded, NumpyGlobal, PythonGlobal
from .goals import Judge
from .inspection import Precision, SharedContainers, check_distinct, remarks_on
from .making import make
from .sharing import Watch, held_by_process
from .spaces import Row
from .vectors import Vector
from .video import frame_of, frames_per_second
from .zoo import ParallelGame, TurnGame

STEP, STEP_AND_RENEW, RESET, SEEDED_RESET = range(4)
GOALS_FOLLOW, FRAME_WANTED = (1).to_bytes(4, "little"), (2).to_bytes(4, "little")
# A trial's requests. They are several, since state may come back to what it was.
SHARING_CHECKED_AT = (3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377)
RECORDS_DESCRIPTOR = 4


def game_of(env: Any, settings: Mapping[str, Any]) -> Game:
    if hasattr(type(env), "agent_iter"):
        return TurnGame(env, settings)
    if callable(getattr(env, "observation_space", None)):
        return ParallelGame(env, settings)
    if hasattr(env, "observation_space") and hasattr(env, "step"):
        return SingleGame(env, settings)
    raise Misfit(f"env.factory returned {env!r:.80}, which is no Gymnasium or PettingZoo environment")


def is_vector(env: Any) -> bool:
    return hasattr(env, "num_envs") and hasattr(env, "single_action_space")


class Batch:
    """A request is 4 bytes that count those of some JSON, that JSON, and orders. The JSON may have values to
    `set` on copies, and say that they are `evaluating`. An order is a copy's number, a command and a seed in
    4 bytes each, and then every agent's action.

    The answer has the `Tally`, and in 4 bytes the number of records that are now in shared memory: one for
    each order, and a second where STEP_AND_RENEW has begun the next episode. A record is 4 bytes that say
    which it is, a `Slot` for each agent, and the state if a critic needs it. In a trial, the answer ends with
    the name of anything that the copies have been seen to share.

    A request that starts with GOALS_FOLLOW is for the `Judge` instead. One of FRAME_WANTED and a copy's
    number is answered with a height, a width and the pixels.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        count = settings["count"]
        self.copy = 0
        self.seeded = False
        os.set_inheritable(RECORDS_DESCRIPTOR, False)
        first = make(settings, count)
        self.watch = (
            Watch(first, settings["trial"], lambda: self.copy)
            if settings["watches"] and not is_vector(first)
            else None
        )
        self.envs = [first] + [
            make(settings, count) for _ in range((count - 1) // (first.num_envs if is_vector(first) else 1))
        ]
        if self.watch:
            self.watch.after_making()
        if settings["version"] > 2:
            check_distinct(self.envs)
        self.settings = settings
        self.vectors = [Vector(env, settings) for env in self.envs if is_vector(env)]
        self.games = [game_of(env, settings) for env in self.envs if not self.vectors]
        self.agents = (self.vectors or self.games)[0].discover()
        self.check(settings, self.agents)
        self.tally = Tally(settings["info_metrics"])
        self.generators = (PythonGlobal(), NumpyGlobal())
        self.guarded = [Guarded(game, self.generators, for_good=settings["trial"]) for game in self.games]
        self.shared = SharedContainers(*self.envs[:2]) if settings["trial"] and len(self.games) > 1 else None
        self.requests = 0
        for agent in self.agents if settings["trial"] else []:
            Precision(agent)
        for vector in self.vectors:
            vector.mode = self.vectors[0].mode
            vector.prepare(self.agents[0], self.tally)

        ends = np.cumsum([4] + [agent.record_bytes() for agent in self.agents])
        self.state_size = self.games[0].state_size() if self.games else 0
        self.judge = Judge.of(self.envs[0], self.agents) if self.games else None
        size = 2 * count * int(ends[-1] + 4 * self.state_size)
        os.ftruncate(RECORDS_DESCRIPTOR, size)
        self.records = np.frombuffer(mmap.mmap(RECORDS_DESCRIPTOR, size), np.uint8).reshape(2 * count, -1)
        self.states = [record[ends[-1] :].view(np.float32) for record in self.records]
        self.renewed = self.records[:, 0]
        self.slots = [
            [Slot(agent, record[ends[i] : ends[i + 1]], self.tally) for i, agent in enumerate(self.agents)]
            for record in self.records
        ]
        ends = np.cumsum([3] + [agent.action.size for agent in self.agents])
        self.orders = np.zeros((count, ends[-1]), np.float32)
        self.actions = [
            [order[ends[i] : ends[i + 1]] for i in range(len(self.agents))] for order in self.orders
        ]
        if self.watch:
            # What the first reset has loaded is no change.
            self.watch.values.start_again(self.envs)
        if self.watch and settings["trial"] and count > 1:
            # A trial may see no episode end, and so no reset without a seed.
            self.games[1].discover()

    def check(self, settings: Mapping[str, Any], agents: list[Agent]) -> None:
        for name in settings["drop"]:
            if not any(name in agent.dropped for agent in agents):
                raise Misfit(f"env.drop has {name!r}, which is no key of a Dict observation")
        for name in settings["scheduled"]:
            if self.vectors:
                raise Misfit(
                    "a vector environment resets its own copies, so env.schedule cannot be set "
                    "between episodes"
                )
            if self.games[0].holder_of(name) is None:
                raise Misfit(
                    f"env.schedule has {name!r}, which is no attribute of the environment or its wrappers"
                )

    def adjust(self, notes: Mapping[str, Any]) -> None:
        for copy, name, value in notes.get("set", []):
            holder = self.games[copy].holder_of(name)
            is_whole = type(getattr(holder, name)) is int and float(value).is_integer()
            setattr(holder, name, int(value) if is_whole else value)
        for game in self.games if notes.get("evaluating") else []:
            if holder := game.holder_of("plays_whole_games"):
                holder.plays_whole_games = True

    def carry_out(self, request: bytearray) -> int:
        """Returns how many records it has written."""
        notes = int.from_bytes(request[:4], "little")
        if notes:
            self.adjust(json.loads(request[4 : 4 + notes]))
        given = np.frombuffer(request, np.float32, offset=4 + notes).reshape(-1, self.orders.shape[1])
        self.orders[: len(given)] = given
        self.renewed[:] = 0
        if self.vectors:
            return self.carry_out_together(self.orders[: len(given)])
        heads = given.view(np.uint32)[:, :3].tolist()
        began = time.perf_counter()
        rows = self.play(zip(heads, self.actions, strict=False))
        if self.settings["trial"]:
            self.tally.note(STEP_SECONDS, time.perf_counter() - began, len(heads))
        self.requests += 1
        if self.shared and self.requests in SHARING_CHECKED_AT:
            self.shared.check()
        if (
            self.watch
            and self.watch.sees_change(self.requests, self.generators)
            and not self.settings["trial"]
        ):
            self.tally.note(SHARES_STATE)
        return rows

    def play(self, orders: Iterable[tuple[Sequence[int], Sequence[Row]]]) -> int:
        games, slots, row = self.guarded, self.slots, 0
        for (copy, command, seed), actions in orders:
            self.copy, game = copy, games[copy]
            if command >= RESET:
                game.reset(seed if command == SEEDED_RESET else None, slots[row])
            elif game.step(actions, slots[row]) and command == STEP_AND_RENEW:
                if self.state_size:
                    game.game.write_state(self.states[row])
                row += 1
                self.renewed[row] = 1
                game.reset(None, slots[row])
            if self.state_size:
                game.game.write_state(self.states[row])
            row += 1
        return row

    def carry_out_together(self, orders: Row) -> int:
        """A request is one reset, or steps in the order of the copies."""
        heads, size = orders[:, :3].view(np.uint32), self.vectors[0].size
        self.copy, command, seed = heads[0].tolist()
        if command >= RESET:
            given = self.seed(seed) if command == SEEDED_RESET else None
            self.vectors[self.copy // size].begin(self.copy % size, given, self.slots[0][0])
            return 1
        edges = np.searchsorted(heads[:, 0], np.arange(len(self.vectors) + 1) * size).tolist()
        for vector, first, end in zip(self.vectors, edges, edges[1:], strict=False):
            if first < end:
                self.copy, rows = int(heads[first, 0]), slice(first, end)
                vector.step(
                    heads[rows, 0] % size,
                    orders[rows, 3:],
                    self.records[rows, 4:],
                    [own[0] for own in self.slots[rows]],
                )
        return len(orders)

    def seed(self, seed: int) -> int:
        """For vector environments that draw on the global generators, the first seed goes to those too."""
        if not self.seeded:
            random.seed(seed)
            np.random.seed(seed)
            self.seeded = True
        return seed

    def describe(self) -> dict[str, Any]:
        limit = getattr(getattr(self.envs[0], "spec", None), "max_episode_steps", None)
        return {
            "agents": [agent.describe() for agent in self.agents],
            "metrics": self.tally.metrics,
            "steps_together": bool(self.vectors),
            **remarks_on(self.envs[0], self.settings),
            "batched_copies": self.vectors[0].size if self.vectors else 1,
            "autoreset": self.vectors[0].found_mode if self.vectors else "",
            "own_time_limit": limit if type(limit) is int else 0,
            "process_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
            "frames_per_second": frames_per_second(self.envs[0]),
            "holds": held_by_process(),
            "judges_goals": self.judge is not None,
            **({"state_size": self.state_size} if self.state_size else {}),
        }

    def serve(self, connection: socket.socket) -> None:
        framing.send(connection, framing.OK, json.dumps(self.describe()).encode())
        while True:
            try:
                request = framing.receive(connection)
            except ConnectionError:
                break
            if self.judge and request.startswith(GOALS_FOLLOW):
                framing.send(
                    connection, framing.OK, *self.judge.answer(np.frombuffer(request, np.float32, offset=4))
                )
                continue
            if request.startswith(FRAME_WANTED):
                frame = frame_of(
                    self.games[int.from_bytes(request[4:], "little")].env if self.games else None
                )
                framing.send(
                    connection, framing.OK, np.array(frame.shape[:2], np.uint32).tobytes(), frame.tobytes()
                )
                continue
            rows = self.carry_out(request)
            framing.send(
                connection,
                framing.OK,
                self.tally.totals.tobytes(),
                rows.to_bytes(4, "little"),
                self.watch.remark() if self.watch else b"",
            )
            self.tally.totals.fill(0)
        for env in self.envs:
            getattr(env, "close", lambda: None)()
