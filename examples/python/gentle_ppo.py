"""One more term in PPO's loss, which keeps the policy's actions small."""

import troupe
from troupe.graph import Graph, mean, square


class Gentle(troupe.algorithms.PPO):
    gentleness = troupe.Option(0.1, "The weight of the squared action.", low=0, schedule=True)

    def loss(self, g: Graph) -> None:
        super().loss(g)
        size = mean(square(self.action_distribution(g).mode()))
        g.minimise(self.gentleness * size)
        g.report("action_size", size)


if __name__ == "__main__":
    run = troupe.train("Pendulum-v1", Gentle, steps=100_000)
    # The run has the algorithm as data, so it needs no class to go on, even with another weight.
    run = troupe.train(out=run.folder, resume=True, steps=200_000, settings={"algorithm.gentleness": 0.5})
    print({name: run.result[name] for name in ("episode_return", "action_size")})
