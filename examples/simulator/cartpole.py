"""A simulator that owns its loop: eight of Gymnasium's CartPoles, which ask a trainer for their actions.

Usage: cartpole.py [HOST:PORT]. It needs `pip install ./deploy/python`, and ends when the trainer does.
"""

import itertools
import sys
from typing import Any

import gymnasium
import numpy as np
from troupe import Client, End, Event, Start, Step


def play(trainer: Client) -> None:
    numbers = itertools.count()
    playing: dict[int, gymnasium.Env[Any, Any]] = {}

    def begin(env: gymnasium.Env[Any, Any]) -> Start:
        episode = next(numbers)
        playing[episode] = env
        return Start(episode, env.reset()[0])

    events: list[Event] = [begin(gymnasium.make("CartPole-v1")) for _ in range(8)]
    while True:
        actions, events = trainer.exchange(events), []
        for episode, action in actions.items():
            observation, reward, terminated, truncated, _ = playing[episode].step(action)
            if terminated or truncated:
                events += [End(episode, observation, float(reward), terminated), begin(playing.pop(episode))]
            else:
                events.append(Step(episode, observation, float(reward)))


if __name__ == "__main__":
    address = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7010"
    try:
        with Client(
            address, gymnasium.spaces.Box(-np.inf, np.inf, (4,)), gymnasium.spaces.Discrete(2)
        ) as client:
            play(client)
    except ConnectionError as lost:
        print(lost, file=sys.stderr)
