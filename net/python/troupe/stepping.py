"""Steps a batch of environments for one worker. net/python/bridge/python_batch.cpp is the other side."""

import json
import random
import socket
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import framing
from .games import Slot, Tally, game_of
from .making import make

STEP, STEP_AND_RENEW, RESET, SEEDED_RESET = range(4)


class Batch:
    """An order is a copy's number, a command and a seed in 4 bytes each, and then every agent's action.

    The answer has a record for each order, and a second where STEP_AND_RENEW has begun the next episode.
    A record is 4 bytes that say which it is, and then a `Slot` for each agent.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        count = settings["count"]
        self.copy = 0
        self.seeded = False
        self.games = [game_of(make(settings), bool(settings["time_limit"])) for _ in range(count)]
        self.agents = self.games[0].discover()
        self.tally = Tally(settings["info_metrics"])

        ends = np.cumsum([4] + [agent.record_bytes() for agent in self.agents])
        self.records = np.zeros((2 * count, ends[-1]), np.uint8)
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

    def carry_out(self, request: bytearray) -> int:
        """Returns how many records it has written."""
        given = np.frombuffer(request, np.float32).reshape(-1, self.orders.shape[1])
        self.orders[: len(given)] = given
        self.renewed[:] = 0
        games, slots = self.games, self.slots
        row = 0
        for (copy, command, seed), actions in zip(
            given.view(np.uint32)[:, :3].tolist(), self.actions, strict=False
        ):
            self.copy, game = copy, games[copy]
            if command >= RESET:
                game.reset(self.seed(seed) if command == SEEDED_RESET else None, slots[row])
            elif game.step(actions, slots[row]) and command == STEP_AND_RENEW:
                row += 1
                self.renewed[row] = 1
                game.reset(None, slots[row])
            row += 1
        return row

    def seed(self, seed: int) -> int:
        """For environments that draw on the global generators, the first seed goes to those too."""
        if not self.seeded:
            random.seed(seed)
            np.random.seed(seed)
            self.seeded = True
        return seed

    def serve(self, connection: socket.socket) -> None:
        description = {"agents": [agent.describe() for agent in self.agents]}
        framing.send(connection, framing.OK, json.dumps(description).encode())
        while True:
            try:
                request = framing.receive(connection)
            except ConnectionError:
                break
            rows = self.carry_out(request)
            framing.send(
                connection, framing.OK, self.tally.totals.tobytes(), self.records[:rows].data.cast("B")
            )
            self.tally.totals.fill(0)
        for game in self.games:
            getattr(game.env, "close", lambda: None)()
