"""Steps a batch of environments for one worker. net/python/python_batch.cpp is the other side."""

import json
import mmap
import os
import random
import socket
import time
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import framing, paths
from ..errors import Misfit
from .agents import SHARES_STATE, STEP_SECONDS, Agent, Slot, Tally
from .attributes import like
from .games import Game, SingleGame
from .generators import Guarded, NumpyGlobal, PythonGlobal
from .goals import Judge
from .inspection import Precision, SharedContainers, check_distinct, remarks_on
from .logs import Logs
from .making import make
from .sharing import Watch, held_by_process, peak_bytes
from .simulators import is_vector
from .vectors import Vector
from .video import frame_of, frames_per_second
from .zoo import ParallelGame, TurnGame

STEP, STEP_AND_RENEW, RESET, SEEDED_RESET = range(4)
GOALS_FOLLOW, FRAME_WANTED, LOG_WANTED, TASK_FOLLOWS = (code.to_bytes(4, "little") for code in (1, 2, 3, 4))
# A trial's requests. They are several, since state may come back to what it was.
SHARING_CHECKED_AT = (3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377)
MEMORY_DESCRIPTOR = 4


def game_of(env: Any, settings: Mapping[str, Any]) -> Game:
    if hasattr(type(env), "agent_iter"):
        return TurnGame(env, settings)
    if callable(getattr(env, "observation_space", None)):
        return ParallelGame(env, settings)
    if hasattr(env, "observation_space") and hasattr(env, "step"):
        return SingleGame(env, settings)
    raise Misfit(
        f"env.factory returned {env!r:.80}, which is no Gymnasium or PettingZoo environment, "
        "nor one of dm_env, rsl_rl or Stable-Baselines3"
    )


class Batch:
    """A request is 4 zero bytes, 4 that count its orders, and perhaps some JSON, which may have values to
    `set` on copies, and say that they are `evaluating`. The orders are at the end of the shared memory: a
    column each of 4-byte copies' numbers, commands and seeds, and then rows of every agent's action.

    The answer has the `Tally`, and in a trial the name of anything that the copies have been seen to share.
    The shared memory has a record for each copy, and then a second for each, in which STEP_AND_RENEW begins
    the next episode. A record is 4 bytes that say whether it has, a `Slot` for each agent, and the state if a
    critic needs it.

    A request that starts with GOALS_FOLLOW is for the `Judge` instead. One of FRAME_WANTED and a copy's
    number is answered with a height, a width and the pixels, and LOG_WANTED with a vector environment's
    `Logs`. After TASK_FOLLOWS and its settings, the first environment starts another batch.
    """

    def __init__(self, settings: Mapping[str, Any], first: Any = None) -> None:
        count = settings["count"]
        self.copy = 0
        self.seeded = False
        os.set_inheritable(MEMORY_DESCRIPTOR, False)
        first = make(settings, count) if first is None else first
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

        ends = np.cumsum([4] + [agent.record_bytes() for agent in self.agents])
        self.state_size = self.games[0].state_size() if self.games else 0
        self.judge = Judge.of(self.envs[0], self.agents) if self.games else None
        size = 2 * count * int(ends[-1] + 4 * self.state_size)
        action_ends = np.cumsum([0] + [agent.action.size for agent in self.agents])
        whole = size + 4 * count * (3 + int(action_ends[-1]))
        os.ftruncate(MEMORY_DESCRIPTOR, whole)
        memory = np.frombuffer(mmap.mmap(MEMORY_DESCRIPTOR, whole), np.uint8)
        self.records, words = memory[:size].reshape(2 * count, -1), memory[size:].view(np.uint32)
        self.heads = words[: 3 * count].reshape(3, count)
        self.action_rows = words[3 * count :].view(np.float32).reshape(count, -1)
        self.count, self.logs = count, Logs(self.tally)
        for place, vector in enumerate(self.vectors):
            own = slice(place * vector.size, (place + 1) * vector.size)
            vector.mode = self.vectors[0].mode
            vector.prepare(self.agents[0], self.logs, self.records[:count][own], self.records[count:][own])
        of_games = self.records[: 2 * len(self.games)]
        self.states = [record[ends[-1] :].view(np.float32) for record in of_games]
        self.renewed = self.records[:, 0]
        self.slots = [
            [Slot(agent, record[ends[i] : ends[i + 1]], self.tally) for i, agent in enumerate(self.agents)]
            for record in of_games
        ]
        self.actions = [np.split(row, action_ends[1:-1]) for row in self.action_rows[: len(self.games)]]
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
            if (self.vectors[0].setters[name] if self.vectors else self.games[0].holder_of(name)) is None:
                raise Misfit(
                    f"env.schedule has {name!r}, which is no attribute of the environment or its wrappers"
                )

    def adjust(self, notes: Mapping[str, Any]) -> None:
        for copy, name, value in notes.get("set", []):
            for vector in self.vectors:
                vector.set(name, value)
            if self.games:
                holder = self.games[copy].holder_of(name)
                setattr(holder, name, like(getattr(holder, name), value))
        for game in self.games if notes.get("evaluating") else []:
            if holder := game.holder_of("plays_whole_games"):
                holder.plays_whole_games = True

    def carry_out(self, request: bytearray) -> None:
        orders = int.from_bytes(request[4:8], "little")
        if len(request) > 8:
            self.adjust(json.loads(request[8:]))
        if self.vectors:
            return self.carry_out_together(orders)
        self.renewed[:] = 0
        began = time.perf_counter()
        self.play(zip(*self.heads[:, :orders].tolist(), self.actions, strict=False))
        if self.settings["trial"]:
            self.tally.note(STEP_SECONDS, time.perf_counter() - began, orders)
        self.requests += 1
        if self.shared and self.requests in SHARING_CHECKED_AT:
            self.shared.check()
        if (
            self.watch
            and self.watch.sees_change(self.requests, self.generators)
            and not self.settings["trial"]
        ):
            self.tally.note(SHARES_STATE)

    def play(self, orders: Iterable[tuple[Any, ...]]) -> None:
        games, slots = self.guarded, self.slots
        for copy, command, seed, actions in orders:
            self.copy, game, row = copy, games[copy], copy
            if command >= RESET:
                game.reset(seed if command == SEEDED_RESET else None, slots[row])
            elif game.step(actions, slots[row]) and command == STEP_AND_RENEW:
                if self.state_size:
                    game.game.write_state(self.states[row])
                self.renewed[row] = 1
                row += self.count
                game.reset(None, slots[row])
            if self.state_size:
                game.game.write_state(self.states[row])

    def carry_out_together(self, orders: int) -> None:
        """A request is one reset, or steps in the order of the copies."""
        size = self.vectors[0].size
        self.copy, command, seed = self.heads[:, 0].tolist()
        if command >= RESET:
            given = self.seed(seed) if command == SEEDED_RESET else None
            self.vectors[self.copy // size].begin(self.copy % size, given)
            return
        copies, renews, first = self.heads[0, :orders], self.heads[1] == STEP_AND_RENEW, 0
        for place, vector in enumerate(self.vectors):
            end = orders if vector is self.vectors[-1] else bisect_left(copies, (place + 1) * size)
            if first < end:
                self.copy = int(copies[first])
                vector.step(copies[first:end] - place * size, renews[first:end], self.action_rows[first:end])
            first = end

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
            "info_columns": len(self.settings["info_columns"]),
            "steps_together": bool(self.vectors),
            **remarks_on(self.envs[0], self.settings),
            "batched_copies": self.vectors[0].size if self.vectors else 1,
            "autoreset": self.vectors[0].found_mode if self.vectors else "",
            "own_time_limit": limit if type(limit) is int else 0,
            "process_bytes": peak_bytes(),
            "frames_per_second": frames_per_second(self.envs[0]),
            "holds": held_by_process(),
            "judges_goals": self.judge is not None,
            **({"state_size": self.state_size} if self.state_size else {}),
        }

    def serve(self, connection: socket.socket) -> "Batch | None":
        """Returns any batch that takes its place."""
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
            if request.startswith(TASK_FOLLOWS):
                return Batch(json.loads(paths.with_raw_bytes(request[4:].decode())), self.envs[0])
            if request.startswith(LOG_WANTED):
                framing.send(connection, framing.OK, self.logs.take())
                continue
            if request.startswith(FRAME_WANTED):
                copy, size = (
                    int.from_bytes(request[4:], "little"),
                    self.vectors[0].size if self.vectors else 0,
                )
                frame = (
                    frame_of(self.envs[copy // size], copy % size) if size else frame_of(self.games[copy].env)
                )
                framing.send(
                    connection, framing.OK, np.array(frame.shape[:2], np.uint32).tobytes(), frame.tobytes()
                )
                continue
            self.carry_out(request)
            framing.send(
                connection,
                framing.OK,
                self.tally.totals.tobytes(),
                self.watch.remark() if self.watch else b"",
            )
            self.tally.totals.fill(0)
        for env in self.envs:
            getattr(env, "close", lambda: None)()
        return None
