"""The tutorial of 0.2, up to its PyTorch encoder."""

import gymnasium as gym
import numpy as np
import troupe


class Corridor(gym.Env):
    def __init__(self, length):
        self.length = length
        self.observation_space = gym.spaces.Box(0, length, (1,))
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return np.array([self.place], np.float32), {}

    def step(self, action):
        self.place = max(0, self.place + (1 if action == 1 else -1))
        self.steps += 1
        arrived = self.place == self.length
        return np.array([self.place], np.float32), 1.0 if arrived else -0.01, arrived, self.steps == 50, {}

    def render(self):
        picture = np.full((40, 40 * (self.length + 1), 3), 255, np.uint8)
        picture[:, 40 * self.place : 40 * (self.place + 1)] = (40, 110, 200)
        return picture


run = troupe.train(lambda: Corridor(9), "ppo", steps=20_000, out="runs/corridor")
policy = troupe.load(run.folder)
score = troupe.evaluate(policy, Corridor(9))["episode_return"]
action, state = policy.predict(np.array([3.0]))

for report in run.metrics:
    print(report["env_steps"], report["episode_return"])
run.video("corridor.mp4")

ranking = troupe.sweep(
    lambda: Corridor(9),
    "ppo",
    steps=10_000,
    vary={"algorithm.learning_rate": [1e-5, 1e-3], "model.hidden": [[16], [64, 64]]},
    seeds=2,
    out="runs/corridor-sweep",
)
print(ranking[0]["settings"], ranking[0]["return"])
best = troupe.load(ranking[0]["runs"][0])
