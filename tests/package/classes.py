"""Algorithms and environments for the tests of algorithms in Python."""

import gymnasium as gym
import numpy as np
import troupe
from troupe import graph as tg


class Unchanged(troupe.algorithms.PPO):
    def act(self, g, explore):
        return super().act(g, explore)

    def loss(self, g):
        super().loss(g)


class Tuned(troupe.algorithms.PPO):
    weight = troupe.Option(0.5, "A number.", low=0, high=10)
    ramp = troupe.Option([[0, 0.0], [1000, 1.0]])
    terms = troupe.Option(2)
    kind = troupe.Option("plain", choices=["plain", "other"])
    defaults = {"algorithm.epochs": 2, "model.hidden": [8]}  # noqa: RUF012

    def loss(self, g):
        super().loss(g)
        if self.weight > 0:
            g.report("twice", 2 * self.weight + self.gamma)
        g.report("ramp", self.ramp)
        g.report("terms", sum(1.0 for _ in range(self.terms)))
        g.report({2: "two"}.get(self.terms, f"not_{self.terms % 2}"), 1)
        g.report(self.kind, np.float32(2) * g.constant([1, 2])[1:] * np.array([3.0]))


class Greedy(troupe.Algorithm):
    """Q-learning from nothing, with a layer of its own and a recorded column."""

    learns_from = "replay"
    replay_columns = ("chosen",)
    width = troupe.Option(16, fixed=True)
    defaults = {"algorithm.warmup_steps": 32, "algorithm.batch_size": 16}  # noqa: RUF012

    def block(self, s, x):
        hidden = tg.gelu(tg.linear(s / "up", tg.layer_norm(s / "norm", x), 2 * self.width))
        gate = tg.sigmoid(s.parameter("gate", [self.width], constant=1))
        return x + gate * tg.linear(
            s / "down", tg.flatten(tg.reshape(hidden, [2, self.width])), x.shape()[-1]
        )

    def model(self, agent):
        model = self.start_model(agent)
        network = tg.NetworkSpec("q", model.features()).linear(self.width).add("block", self.block)
        model.add(network.activate("relu").linear(agent.total_choices, 0.1))
        return model

    def q(self, g, observation, at=tg.At.current):
        return g.network("q", g.features(observation, at), at)

    def act(self, g, explore):
        q = self.q(g, g.observation())
        action = (
            tg.Categorical(q / 0.3, g.mask()).sample(g).action if explore else tg.best_allowed(q, g.mask())
        )
        g.define("chosen", tg.concatenate([action, action]))
        return action

    def explain(self, g):
        g.define("q", self.q(g, g.observation()))

    def loss(self, g):
        following = tg.highest(self.q(g, g.next_observation(), tg.At.target))
        error = (
            tg.gather(self.q(g, g.observation()), g.action())
            - g.column("reward")
            - g.column("discount") * following
        )
        g.minimise(tg.huber(error) * tg.importance_weight(g))
        g.prioritise(error)
        g.report("mismatch", abs(g.column("chosen", 2) - g.action()))


def informed(base):
    class Informed(base):
        info_columns = ("paid.twice",)
        defaults = {"algorithm.normalize_rewards": False}  # noqa: RUF012

        def loss(self, g):
            super().loss(g)
            g.report("gap", abs(g.column("info/paid.twice") - 2 * g.column("reward")))
            g.report("paid", g.column("info/paid.twice"))

    return Informed


class Quiz(gym.Env):
    """It pays 1 for the answer that it shows, and says so in its info."""

    observation_space = gym.spaces.Box(0, 1, (3,))
    action_space = gym.spaces.Discrete(3)

    def ask(self):
        self.sign = self.np_random.integers(3)
        return np.eye(3, dtype=np.float32)[self.sign]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.ask(), {}

    def step(self, action):
        self.steps += 1
        reward = float(action == self.sign)
        return self.ask(), reward, self.steps == 5, False, {"paid": {"twice": 2 * reward}}
