"""An algorithm from nothing: advantage-weighted actor-critic (Nair et al. 2020), for continuous actions.

It learns from replay, and from any demonstrations in `offline.path`.
"""

import gymnasium
import troupe
from troupe.graph import (
    Agent,
    At,
    Gaussian,
    Graph,
    ModelSpec,
    Value,
    clamp,
    exp,
    importance_weight,
    mean,
    min,
    square,
    stop_gradient,
    tanh,
)


class AWAC(troupe.Algorithm):
    learns_from = "replay"
    defaults = {"model.hidden": [128, 128], "algorithm.updates_per_step": 1, "algorithm.n_step": 3}  # noqa: RUF012
    temperature = troupe.Option(0.1, "The advantage that weighs an action e times as much.", low=1e-6)
    max_weight = troupe.Option(20.0, "The most that an action may weigh.", low=1)

    def model(self, agent: Agent) -> ModelSpec:
        if agent.total_choices > 0:
            raise ValueError("AWAC needs a continuous action")
        model = self.start_model(agent)
        model.add_head("policy", agent.action_size)
        model.add_tensor("log_std", agent.action_size, constant=-0.5)
        for name in ("q1", "q2"):
            model.add_critic(name, extra_inputs=agent.action_size)
        return model

    def policy(self, g: Graph, observation: Value) -> Gaussian:
        return Gaussian(tanh(g.network("policy", g.features(observation))), g.parameter("log_std"))

    def q(self, g: Graph, observation: Value, action: Value, at: At) -> list[Value]:
        inputs = [g.critic_features(observation, at), clamp(action, -1, 1)]
        return [g.network(name, inputs, at) for name in ("q1", "q2")]

    def act(self, g: Graph, explore: bool) -> Value:
        policy = self.policy(g, g.observation())
        return policy.sample(g).action if explore else policy.mode()

    def explain(self, g: Graph) -> None:
        now = g.observation()
        g.define("value", min(*self.q(g, now, self.policy(g, now).mode(), At.current)))

    def loss(self, g: Graph) -> None:
        now, after = g.observation(), g.next_observation()
        following = min(*self.q(g, after, self.policy(g, after).sample(g).action, At.target))
        target = stop_gradient(g.column("reward") + g.column("discount") * following)
        q1, q2 = self.q(g, now, g.action(), At.current)
        g.minimise(mean(importance_weight(g) * (square(q1 - target) + square(q2 - target))))
        g.prioritise(q1 - target)

        # Equation 13: imitate each action in replay by how much better it is than the policy's own.
        policy = self.policy(g, now)
        advantage = min(q1, q2) - min(*self.q(g, now, policy.sample(g).action, At.frozen))
        weight = stop_gradient(min(exp(advantage / self.temperature), self.max_weight))
        g.minimise(-mean(weight * policy.log_prob(clamp(g.action(), -1, 1))))
        g.report("q_mean", q1)


if __name__ == "__main__":
    print(troupe.check_algorithm(AWAC, "Pendulum-v1"))
    run = troupe.train("Pendulum-v1", AWAC, steps=20_000)
    print(troupe.evaluate(troupe.load(run.folder), gymnasium.make("Pendulum-v1"))["episode_return"])
