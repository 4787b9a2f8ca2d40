"""PPO under a limit on cost, with a learnt Lagrange multiplier that is damped (Stooke et al. 2020)."""

from typing import Any

import gymnasium
import numpy as np
import troupe
from troupe import graph as tg
from troupe.graph import Agent, Graph, ModelSpec, Training, Value, exp, mean


class CostLimited(troupe.algorithms.PPO):
    info_columns = ("cost",)
    cost_limit = troupe.Option(0.25, "The mean cost of a step that is allowed.")
    multiplier_rate = troupe.Option(0.0005, "The multiplier's learning rate.", low=0, schedule=True)
    damping = troupe.Option(4.0, "How much a batch's excess cost adds to the multiplier.", low=0)

    def model(self, agent: Agent) -> ModelSpec:
        model = super().model(agent)
        model.add_critic("cost_critic")
        model.add_tensor("log_multiplier", constant=0)
        return model

    def training(self) -> Training:
        training = super().training()
        training.add_group("multiplier", ["log_multiplier"], learning_rate=self.multiplier_rate)
        return training

    def cost_value(self, g: Graph) -> Value:
        return g.network("cost_critic", g.critic_features(g.observation()))

    def prepare(self, g: Graph) -> None:
        super().prepare(g)
        cost = tg.gae(g, self.cost_value(g), self.gamma, self.lambda_, reward=g.column("info/cost"))
        g.define("cost_advantage", tg.standardised(g, cost.advantage))
        g.define("cost_return", cost.target)
        g.define("excess", tg.batch_mean(g.column("info/cost"), g.is_step()) - self.cost_limit)

    def loss(self, g: Graph) -> None:
        super().loss(g)
        log_multiplier, excess = g.parameter("log_multiplier"), g.column("excess")
        weight = tg.stop_gradient(tg.max(exp(log_multiplier) + self.damping * excess, 0))
        ratio = exp(self.action_distribution(g).log_prob(g.action()) - g.column("log_prob"))
        clipped, advantage = tg.clamp(ratio, 1 - self.clip, 1 + self.clip), g.column("cost_advantage")
        g.minimise(mean(weight * tg.max(ratio * advantage, clipped * advantage)))
        g.minimise(mean((self.cost_value(g) - g.column("cost_return")) ** 2))
        g.minimise(-log_multiplier * mean(excess))
        g.report("cost", g.column("info/cost"))
        g.report("multiplier", exp(log_multiplier))


class Road(gymnasium.Env[Any, Any]):
    """Speed pays, and costs its square, the more so where the road is rough."""

    observation_space = gymnasium.spaces.Box(0, 2, (1,))
    action_space = gymnasium.spaces.Box(-2, 2, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.steps, self.roughness = 0, self.np_random.uniform(0.5, 2)
        return np.array([self.roughness], np.float32), {}

    def step(self, action: Any) -> Any:
        speed = float(action[0])
        info = {"cost": self.roughness * speed**2}
        self.steps, self.roughness = self.steps + 1, self.np_random.uniform(0.5, 2)
        return np.array([self.roughness], np.float32), speed, self.steps == 20, False, info


if __name__ == "__main__":
    run = troupe.train(Road, CostLimited, steps=150_000, settings={"algorithm.gamma": 0.5})
    print({name: run.result[name] for name in ("episode_return", "cost", "multiplier", "weights_hash")})
