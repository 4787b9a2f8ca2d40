import shutil
import subprocess
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import troupe
from gymnasium import spaces

BOX = spaces.Box(-1, 1, (3,))
IMAGE = spaces.Box(0, 255, (9, 8, 3), np.uint8)
MIXED = spaces.Dict(gear=spaces.Discrete(3, start=-1), wheel=spaces.Box(2, 4, (2, 2)))
NESTED = spaces.Dict(
    camera=IMAGE, rest=spaces.Tuple([spaces.Discrete(4, start=7), spaces.MultiBinary(2), BOX])
)
KEYED = spaces.Dict(critic=BOX, state=spaces.Box(-1, 1, (2, 3)), table=spaces.Box(-1, 1, (2, 2)))
MASKED = spaces.Dict(action_mask=spaces.MultiBinary(5), observation=BOX)
CASES = {
    "vector": (BOX, spaces.Discrete(5, start=2), {}),
    "choices": (spaces.Discrete(9, start=-4), spaces.MultiDiscrete([3, 4]), {}),
    "image": (IMAGE, BOX, {}),
    "stacked_image": (IMAGE, BOX, {"env.frame_stack": 3}),
    "stacked_vector": (BOX, BOX, {"env.frame_stack": 2, "model.lstm": 4}),
    "nested": (NESTED, MIXED, {}),
    "masked": (MASKED, spaces.Discrete(5), {}),
    "set": (spaces.Dict(own=BOX, others=spaces.Sequence(MIXED)), BOX, {}),
    "table_of_entities": (spaces.Sequence(BOX, stack=True), BOX, {"env.frame_stack": 2}),
    "history": (NESTED, BOX, {"env.history": {"camera": 2}}),
    "some_keys": (KEYED, BOX, {"env.history": {"state": 3}}),
    "ids": (spaces.Discrete(5000, start=7), BOX, {}),
}


def maker(observations, actions):
    class Recorded(gym.Env):
        """Every episode has the same six observations, and pays by all of the action."""

        observation_space, action_space = observations, actions

        def observe(self):
            self.time += 1
            seen = self.own.sample()
            return (
                seen | {"action_mask": np.array([self.time < 6, self.time % 2, 0, 0, 0], np.int8)[::-1]}
                if observations == MASKED
                else seen
            )

        def reset(self, *, seed=None, options=None):
            self.own = deepcopy(observations)
            self.own.seed(1)
            self.time = 0
            return self.observe(), {}

        def step(self, action):
            assert actions.contains(action), action
            numbers = spaces.flatten(actions, action)
            return (
                self.observe(),
                float(numbers @ np.arange(1, len(numbers) + 1)) * self.time,
                self.time == 6,
                False,
                {},
            )

    return Recorded


@pytest.mark.parametrize("case", CASES)
def test_predict_acts_as_the_program_does(command, case):
    observations, actions, settings = CASES[case]
    make = maker(observations, actions)
    run = troupe.train(
        make, "ppo", steps=10, settings={"workers.envs": 1, "evaluation.episodes": 1, **settings}
    )
    policy = troupe.load(run.folder)
    expected = pytest.approx(run.result["evaluation_return"], rel=1e-6)
    assert troupe.evaluate(policy, make(), 2)["returns"] == [expected] * 2

    if case in ("set", "table_of_entities"):
        seen = [make().reset()[0], observations.sample()]
        batch = seen if case != "set" else {key: [one[key] for one in seen] for key in ("own", "others")}
        alone = [policy.predict(one, episode_start=True)[0] for one in seen]
        assert policy.predict(batch, episode_start=[True, True])[0] == pytest.approx(np.array(alone))
        return

    # A batch, whose second episode starts by `episode_start`, as Stable-Baselines3's evaluate_policy has it.
    envs = gym.vector.SyncVectorEnv([make], autoreset_mode="SameStep")
    observation, state, starts, total = envs.reset()[0], None, [True], 0
    for _ in range(10):
        action, state = policy.predict(observation, state=state, episode_start=starts, deterministic=True)
        observation, reward, starts, *_ = envs.step(action)
        total += reward[0]
    assert total / 2 == expected

    for mode in "NextStep", "SameStep", "Disabled":
        envs = gym.vector.SyncVectorEnv([make] * 2, autoreset_mode=mode)
        assert troupe.evaluate(policy, envs, 3)["returns"] == [expected] * 3

    if not case.startswith("stacked"):
        command("export", run.folder, "-o", "policy.safetensors")
        assert troupe.evaluate(troupe.load("policy.safetensors"), make(), 1)["returns"] == [expected]


def test_predict_needs_only_the_keys_that_the_policy_sees():
    make = maker(spaces.Dict(critic=BOX, state=BOX), BOX)
    policy, seen = troupe.load(troupe.train(make, "ppo", steps=10).folder), make().reset()[0]
    actions = [policy.predict(one)[0].tolist() for one in (seen, {"state": seen["state"]}, seen["state"])]
    assert actions[0] == actions[1] == actions[2] != policy.predict(seen["critic"])[0].tolist()
    with pytest.raises(ValueError, match="has no 'state'"):
        policy.predict({"critic": seen["critic"]})


def test_an_exported_c_file_for_arm_gives_the_actions_of_predict(command):
    make = maker(KEYED, BOX)
    settings = {"env.history": {"state": 3}, "model.gru": 4}
    run = troupe.train(make, "ppo", steps=3000, settings=settings)
    command("export", run.folder, "-o", "policy.c")
    Path("robot.c").write_text("""
        #include <stdio.h>
        #include "policy.c"
        int main(void) {
          static policy_memory memory;
          float seen[POLICY_OBSERVATION_SIZE], action[POLICY_ACTION_SIZE];
          while (fread(seen, sizeof seen, 1, stdin) && policy_act(&memory, seen, 0, action) == POLICY_OK)
            fwrite(action, sizeof action, 1, stdout);
        }""")
    subprocess.run(["aarch64-linux-gnu-gcc", "-O2", "-static", "robot.c", "-lm", "-o", "robot"], check=True)
    KEYED.seed(0)
    policy, state, expected, given = troupe.load(run.folder), None, [], b""
    for seen in (KEYED.sample() for _ in range(20)):
        action, state = policy.predict(seen, state)
        expected.append(action)
        given += seen["state"].tobytes() + seen["table"].tobytes()
    actions = np.frombuffer(subprocess.check_output(["qemu-aarch64", "robot"], input=given), np.float32)
    assert actions == pytest.approx(np.ravel(expected), abs=1e-5)


def test_evaluate_repeats_actions_as_training_did(command):
    make = maker(BOX, BOX)
    run = troupe.train(
        make, "ppo", steps=10, settings={"env.action_repeat": 4, "workers.envs": 1, "evaluation.episodes": 1}
    )
    command("export", run.folder, "-o", "policy.safetensors")
    for path in (run.folder, "policy.safetensors"):
        played = troupe.evaluate(troupe.load(path), make(), 1)
        assert played["returns"] == [pytest.approx(run.result["evaluation_return"], rel=1e-6)]
        assert played["lengths"] == [2]


def test_sampled_actions_follow_the_seed_and_the_mask():
    run = troupe.train("CartPole-v1", steps=10)

    def sampled(seed, **options):
        return (
            troupe.load(run.folder, seed=seed)
            .predict(np.zeros((200, 4)), deterministic=False, **options)[0]
            .tolist()
        )

    assert sampled(1) == sampled(1) != sampled(2)
    assert sampled(1, action_masks=[[0, 1]] * 200) == [1] * 200


@pytest.mark.parametrize(
    ("observation", "options", "text"),
    [
        (np.zeros(5), {}, r"has the shape \(5,\), and the policy takes \(4,\)"),
        (np.zeros((2, 2)), {}, r"has the shape \(2, 2\)"),
        (np.array([0, np.nan, 0, 0]), {}, "has nan at index 1"),
        (["a"] * 4, {}, "must hold numbers"),
        (np.zeros(4), {"action_masks": [0, 0]}, "allows no action"),
        (np.zeros(4), {"action_masks": [1, 1, 1]}, "must be 1 x 2 numbers"),
    ],
)
def test_what_does_not_fit_is_refused(observation, options, text):
    policy = troupe.load(troupe.train("CartPole-v1", steps=10).folder)
    with pytest.raises(ValueError, match=text):
        policy.predict(observation, **options)


def test_a_path_that_holds_no_policy_is_named():
    with pytest.raises(ValueError, match="nowhere does not exist"):
        troupe.load("nowhere")


def test_masks_by_parts_and_a_batch_of_one_grey_image():
    class Grey(gym.Env):
        observation_space = gym.spaces.Box(0, 255, (36, 36), np.uint8)
        action_space = gym.spaces.MultiDiscrete([3, 2])

        def reset(self, *, seed=None, options=None):
            return np.zeros((36, 36), np.uint8), {}

        def step(self, action):
            return self.reset()[0], 0.0, True, False, {}

    policy = troupe.load(troupe.train(Grey, "a2c", steps=10).folder)
    images = np.zeros((2, 36, 36), np.uint8)
    masks = (np.array([[0, 0, 1], [1, 0, 0]]), np.array([[1, 0], [0, 1]]))
    assert policy.predict(images, action_masks=masks)[0].tolist() == [[2, 0], [0, 1]]
    assert policy.predict(images[:1], episode_start=np.ones(1, bool))[0].shape == (1, 2)


def test_a_masked_policy_needs_a_mask():
    taxi = max(name for name in gym.registry if name.startswith("Taxi-"))
    policy = troupe.load(troupe.train(taxi, steps=10).folder)
    with pytest.raises(ValueError, match='action_masks="all"'):
        policy.predict(3)
    assert policy.predict(3, action_masks="all") == policy.predict(3, action_masks=[1] * 6)

    class Silent(gym.Wrapper):
        def reset(self, **options):
            return self.env.reset(**options)[0], {}

        def step(self, action):
            return *self.env.step(action)[:4], {}

    assert troupe.evaluate(policy, gym.make(taxi), 1)["episode_return"] >= -200
    with pytest.raises(ValueError, match="this environment gives none"):
        troupe.evaluate(policy, Silent(gym.make(taxi)), 1)


@pytest.mark.parametrize("memory", [{"env.frame_stack": 2}, {"model.lstm": 4}])
def test_a_policy_that_remembers_needs_its_state(memory):
    policy, seen = troupe.load(troupe.train("CartPole-v1", steps=10, settings=memory).folder), np.zeros(4)
    policy.predict(seen)
    for options in [{}, {"episode_start": False}]:
        with pytest.raises(ValueError, match="needs the state"):
            policy.predict(seen, **options)
    policy.predict(seen, policy.predict(seen, episode_start=True)[1])
    assert policy.predict(seen)[1] is not None


def test_the_runs_wrappers_and_time_limit_apply(command):
    halving = {"name": "gymnasium.wrappers:ClipReward", "args": {"max_reward": 0.5}}
    run = troupe.train(
        "gymnasium:CartPole-v1", steps=10, settings={"env.wrappers": [halving], "env.time_limit": 4}
    )
    by_hand = gym.wrappers.ClipReward(gym.make("CartPole-v1"), max_reward=0.5)
    assert troupe.evaluate(troupe.load(run.folder), gym.make("CartPole-v1"), 1)["returns"] == [2]
    with pytest.warns(UserWarning, match=r"trained behind \S+:ClipReward"):
        troupe.load(run.folder).predict(np.zeros(4))

    command("export", run.folder, "-o", "policy.safetensors")
    for other in [shutil.copytree(run.folder, "copy"), "policy.safetensors"]:
        with pytest.raises(ValueError, match=r"the environment lacks \S+:ClipReward"):
            troupe.evaluate(troupe.load(other), gym.make("CartPole-v1"), 1)
        assert troupe.evaluate(troupe.load(other), by_hand, 1, max_episode_steps=4)["returns"] == [2]


def test_evaluate_finds_wrappers_within_copies_and_leaves_a_simulator_open(monkeypatch):
    def timed():
        return gym.wrappers.TimeAwareObservation(gym.make("CartPole-v1"))

    class VecEnv:
        step_wait = env_method = seed = lambda *_: None
        num_envs, closed = 1, False

        def __init__(self):
            self.envs = [timed()]
            self.observation_space, self.action_space = timed().observation_space, timed().action_space

        def reset(self):
            return self.envs[0].reset(seed=0)[0][None]

        def step(self, actions):
            return self.reset(), np.ones(1), np.ones(1, bool), [{}]

        def close(self):
            self.closed = True

    wrappers = {"env.wrappers": ["gymnasium.wrappers:TimeAwareObservation"]}
    policy = troupe.load(troupe.train("gymnasium:CartPole-v1", "ppo", steps=10, settings=wrappers).folder)
    # As an older Gymnasium's does.
    monkeypatch.setattr(gym.vector.VectorEnv, "__del__", lambda self: self.close(), raising=False)
    assert troupe.evaluate(policy, env := VecEnv(), 2)["returns"] == [1, 1]
    assert not env.closed
