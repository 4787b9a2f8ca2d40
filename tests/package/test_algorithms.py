"""Algorithms that are written in Python."""

import re
import subprocess
import sys
import traceback
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import troupe
from classes import Greedy, Quiz, Tuned, Unchanged, informed
from troupe import graph as tg

EXAMPLES = Path(__file__).parent.parent.parent / "examples/python"
BRIEFLY = {"steps": 2000, "progress": False}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return __import__


def test_the_manuals_page_runs():
    page = (EXAMPLES.parent.parent / "docs/algorithms-in-python.md").read_text()
    code = "\n".join(
        [*re.findall(r"```python\n(.*?)```", page, re.DOTALL), 'troupe.train("Pendulum-v1", Deep, steps=1)']
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_term_is_added_to_a_built_in_loss_and_resumes_without_its_class(example):
    def size(weight):
        settings = {"algorithm.gentleness": weight}
        return troupe.train("Pendulum-v1", example("gentle_ppo").Gentle, steps=20_000, settings=settings)

    free, gentle = size(0), size(10)
    assert gentle.result["action_size"] < free.result["action_size"] / 10
    resumed = troupe.train(out=gentle.folder, resume=True, steps=40_000, settings={"algorithm.gentleness": 0})
    assert resumed.result["action_size"] > 10 * gentle.metrics[2]["action_size"]
    assert not list(gentle.folder.rglob("*.pickle"))


def test_a_class_that_adds_nothing_makes_its_bases_weights():
    own, built_in = (troupe.train("CartPole-v1", one, **BRIEFLY) for one in (Unchanged, "ppo"))
    assert own.result["weights_hash"] == built_in.result["weights_hash"]


@pytest.mark.parametrize(
    "name", ["A2C", "A3C", "APPO", "ApeX", "DQN", "IMPALA", "PQN", "Rainbow", "SAC", "TD3", "TQC", "XQC"]
)
def test_every_built_in_algorithm_that_samples_takes_a_term(name):
    class More(getattr(troupe.algorithms, name)):
        def loss(self, g):
            super().loss(g)
            g.report("more", self.gamma)

    env = "Pendulum-v1" if name in ("SAC", "TD3", "TQC", "XQC") else "CartPole-v1"
    run = troupe.train(env, More, settings={"stop.updates": 2, "algorithm.gamma": 0.75}, progress=False)
    assert run.result["more"] == pytest.approx(0.75)


def test_one_from_nothing_learns_conforms_and_exports(command):
    assert set(troupe.check_algorithm(Greedy, "CartPole-v1").values()) <= {
        "passed",
        "left out: " + troupe.runtime.command.torch_variables().get("TROUPE_WITHOUT_TORCH", ""),
    }
    run = troupe.train(Quiz, Greedy, steps=3000, settings={"replay.selector": "prioritized"})
    assert run.result["mismatch"] == 0
    command("export", run.folder, "-o", "policy.safetensors")
    for policy in (troupe.load(run.folder), troupe.load("policy.safetensors")):
        assert policy.predict(np.eye(3))[0].tolist() == [0, 1, 2]
        assert policy.predict(np.eye(3)[0], action_masks=[False, False, True])[0] == 2
    assert troupe.load(run.folder).parameters()["block.up.weight"].shape == (32, 16)


def test_the_check_names_what_does_not_hold():
    class Fickle(troupe.algorithms.A2C):
        def loss(self, g):
            super().loss(g)
            g.minimise(np.random.default_rng().uniform(1, 100) * self.state_value(g))

    with pytest.raises(AssertionError, match="does not hold that a run repeats bit for bit"):
        troupe.check_algorithm(Fickle, "CartPole-v1")


def test_awac_conforms_and_learns(example):
    awac = example("awac").AWAC
    assert "failed" not in troupe.check_algorithm(awac, "Pendulum-v1").values()

    def learns(seed):
        run = troupe.train("Pendulum-v1", awac, steps=12_000, settings={"seed": seed})
        return troupe.evaluate(troupe.load(run), gym.make("Pendulum-v1"))["episode_return"] > -300

    # By the median of three seeds.
    first, second = learns(1), learns(2)
    assert first if first == second else learns(3)


def test_a_learnt_multiplier_meets_a_cost_limit_and_repeats(example):
    limit = example("cost_limit")
    first, second, run = (
        troupe.train(limit.Road, limit.CostLimited, steps=steps, settings={"algorithm.gamma": 0.5})
        for steps in (5000, 5000, 100_000)
    )
    assert first.result["weights_hash"] == second.result["weights_hash"]
    assert run.result["cost"] == pytest.approx(0.25, abs=0.025) and run.result["episode_return"] > 8.5


def test_options_are_inputs_of_the_record_unless_python_has_asked():
    run = troupe.train("CartPole-v1", Tuned, out="run", **BRIEFLY)
    assert run.config["algorithm"]["epochs"] == 2 and run.config["model"]["hidden"] == [8]
    assert [run.result[name] for name in ("twice", "ramp", "terms", "plain")] == pytest.approx(
        [1.99, 1, 2, 12]
    )

    assert "two" in run.result

    changes = {"algorithm.weight": 3, "algorithm.gamma": 0.5, "algorithm.ramp": [[0, 7], [10**9, 7]]}
    troupe.train(out="run", resume=True, steps=4000, settings=changes)
    assert [run.result["twice"], run.result["ramp"]] == pytest.approx([6.5, 7])

    for key, value in {"algorithm.weight": 0, "algorithm.terms": 3, "algorithm.kind": "other"}.items():
        with pytest.raises(ValueError, match=f'another value of "{key}", and only its class'):
            troupe.train(out="run", resume=True, steps=6000, settings={key: value})
    with pytest.raises(ValueError, match="from 0 to 10"):
        troupe.train(out="run", resume=True, steps=6000, settings={"algorithm.weight": 11})
    troupe.train(None, Tuned, out="run", resume=True, steps=6000, settings={"algorithm.terms": 3})
    assert run.result["terms"] == 3 and "not_1" in run.result


def test_an_edited_class_may_lose_an_option_and_gain_target_networks(capsys):
    class Edited(troupe.algorithms.PPO):
        weight = troupe.Option(1.0)

    troupe.train("CartPole-v1", Edited, out="run", **BRIEFLY)

    class Edited(troupe.algorithms.PPO):
        def training(self):
            training = super().training()
            training.add_group("slow", ["critic"], target_tau=1e-9)
            return training

        def loss(self, g):
            super().loss(g)
            g.report("earlier", g.network("critic", g.critic_features(g.observation()), tg.At.target))

    run = troupe.train(None, Edited, out="run", resume=True, steps=3000)
    assert run.result["earlier"] > 0.1 and "weight" not in run.config["algorithm"]
    assert "recorded otherwise" in capsys.readouterr().err


def test_a_policy_tells_only_what_was_trained_and_what_it_samples_from():
    class Sharp(troupe.Algorithm):
        def act(self, g, explore):
            logits = g.network("policy", g.features(g.observation()))
            return tg.Categorical(logits + g.constant([0, 3])).sample(g).action

        def loss(self, g):
            g.minimise(self.action_distribution(g).entropy())

    policy = troupe.load(troupe.train("CartPole-v1", Sharp, steps=1))
    assert policy.distribution(np.zeros(4)).probabilities == pytest.approx([0.047, 0.953], abs=0.02)
    with pytest.raises(ValueError, match="no critic"):
        policy.value(np.zeros(4))


def test_a_term_on_dqns_own_q_values():
    class Watching(troupe.algorithms.DQN):
        def loss(self, g):
            super().loss(g)
            g.report("own_q", tg.gather(self.q_values(g), g.action()))

    result = troupe.train("CartPole-v1", Watching, **BRIEFLY).result
    assert result["own_q"] * result["reward_unit"] == pytest.approx(result["q_mean"], rel=1e-3)


@pytest.mark.parametrize("action", [2, -1, 0.5])
def test_a_choice_that_is_none_is_refused(action):
    class Stray(troupe.algorithms.DQN):
        def act(self, g, explore):
            return g.constant(action)

    with pytest.raises(troupe.TrainingError, match="whole numbers from 0 to 1"):
        troupe.train("CartPole-v1", Stray, **BRIEFLY)


def test_each_policy_is_recorded_with_its_own_settings():
    settings = {"env.copies": 2, "policies.a.agents": ["agent_0"], "policies.a.algorithm.terms": 5}
    result = troupe.train("CartPole-v1", Tuned, settings=settings, **BRIEFLY).result
    assert (result["a/terms"], result["agent_1/terms"]) == (5, 2)


def test_a_group_has_its_own_rate():
    class Held(troupe.algorithms.PPO):
        def training(self):
            training = super().training()
            training.add_group("held", ["critic"], learning_rate=0)
            return training

    first, later = (
        troupe.load(troupe.train("CartPole-v1", Held, steps=n).folder).parameters() for n in (1000, 3000)
    )
    assert {name.partition(".")[0] for name in first if not np.array_equal(first[name], later[name])} == {
        "policy"
    }


def same_step():
    return gym.vector.SyncVectorEnv([Quiz] * 4, autoreset_mode="SameStep")


@pytest.mark.parametrize(
    ("env", "base", "settings"),
    [
        (Quiz, "PPO", {}),
        (Quiz, "DQN", {"algorithm.n_step": 1, "env.action_repeat": 2, "env.frame_stack": 2}),
        (same_step, "PPO", {}),
        (lambda: gym.vector.SyncVectorEnv([Quiz] * 4), "PPO", {"env.trial": False}),
    ],
)
def test_a_column_from_info_goes_with_its_own_step(env, base, settings):
    result = troupe.train(
        env, informed(getattr(troupe.algorithms, base)), settings=settings, **BRIEFLY
    ).result
    assert result["gap"] == 0 and result["paid"] > 0.4


@pytest.mark.parametrize(
    ("env", "said"),
    [("gymnasium:CartPole-v1", "info has no 'paid.twice'"), ("CartPole-v1", "only a Python environment")],
)
def test_an_environment_without_that_info_is_refused(env, said):
    with pytest.raises((ValueError, troupe.TrainingError), match=said):
        troupe.train(env, informed(troupe.algorithms.PPO), **BRIEFLY)


kept = []
MISTAKES = {
    "widths 4 and 3 were combined": lambda self, g: g.observation() + g.constant([1, 2, 3]),
    "cannot branch on it": lambda self, g: 1 if g.action() > 0 else 2,
    "no numbers while it is recorded": lambda self, g: np.exp(g.action()),
    'no column "advantge"': lambda self, g: g.column("advantge"),
    'no network "q"': lambda self, g: g.network("q", g.observation()),
    "no setting algorithm.gama": lambda self, g: self.gama,
    "belong in prepare": lambda self, g: tg.next_row(g.action()),
    "can only be scaled": lambda self, g: tg.exp(tg.mean(g.action())),
    "minimise needs a value of the graph, and was given None": lambda self, g: g.minimise(None),
    "means nothing in a later call": lambda self, g: g.minimise(kept[-1]),
    "has no gradient": lambda self, g: g.minimise(g.column("log_prob")),
    "only a loss under replay": lambda self, g: g.next_observation(),
    "no parameter group keeps target": lambda self, g: g.parameter("policy.0.bias", tg.At.target),
    "is Troupe's own": lambda self, g: g.report("updates", 1),
    "did you mean minimise": lambda self, g: g.minimize(g.action()),
    "from 1 to 4194304": lambda self, g: g.normal(10**12),
}


@pytest.mark.parametrize("said", MISTAKES)
def test_a_mistake_is_raised_at_its_own_line(said):
    class Wrong(troupe.algorithms.PPO):
        def prepare(self, g):
            super().prepare(g)
            kept.append(g.action())

        def loss(self, g):
            super().loss(g)
            MISTAKES[said](self, g)

    with pytest.raises((tg.GraphError, TypeError, AttributeError), match=said) as raised:
        troupe.train("CartPole-v1", Wrong, out="run", **BRIEFLY)
    own = [frame for frame in traceback.extract_tb(raised.tb) if frame.filename == __file__]
    assert own[-1].lineno == MISTAKES[said].__code__.co_firstlineno
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("attributes", "said"),
    [
        ({"gamma": 0.9}, "to change its default"),
        ({"clip": troupe.Option(0.1)}, "has the option algorithm.clip already"),
        ({"defaults": {"algorithm.gama": 0.9}}, 'did you mean "algorithm.gamma"'),
        ({"defaults": {"env.factory": "os:getcwd"}}, "cannot have a default for env.factory"),
        ({"loss": lambda self, g: None}, "never calls g.minimise"),
        ({"loss": lambda self, g: g.action()}, "must return nothing"),
        ({"act": lambda self, g, explore: g.observation()}, "action of width 4 for Discrete"),
        ({"state_value": lambda self, g: None}, "would never call"),
    ],
)
def test_a_class_that_would_be_misread_is_refused(attributes, said):
    with pytest.raises((ValueError, TypeError), match=said):
        troupe.train("CartPole-v1", type("Odd", (troupe.algorithms.PPO,), attributes), **BRIEFLY)


def test_a_sweep_records_each_of_its_settings():
    ranking = troupe.sweep("CartPole-v1", Tuned, steps=1000, vary={"algorithm.terms": [1, 4]}, seeds=1)
    assert sorted(troupe.Run(one["runs"][0]).result["terms"] for one in ranking) == [1, 4]


def marked(mark, name="Marked"):
    def loss(self, g):
        troupe.algorithms.PPO.loss(self, g)
        g.report("mark", mark)

    return type(name, (troupe.algorithms.PPO,), {"loss": loss})


def compared(*rivals, **options):
    vary = {"algorithm.name": rivals}
    return troupe.sweep("CartPole-v1", steps=1000, vary=vary, seeds=1, out="sweep", **options)


def test_a_sweep_trains_each_algorithm_as_itself():
    Path("far.py").write_text(
        "import troupe\n"
        "class Far(troupe.algorithms.PPO):\n"
        "    def loss(self, g):\n"
        "        super().loss(g)\n"
        "        g.report('mark', 3)\n"
    )
    one = marked(1, "One")
    ranking = compared("ppo", one, marked(2, "Two"), "far:Far", algorithm=one)
    marks = {
        entry["settings"]["algorithm.name"].split(":")[-1]: troupe.Run(entry["runs"][0]).result.get("mark")
        for entry in ranking
    }
    assert marks == {"ppo": None, "One": 1, "Two": 2, "Far": 3}


def test_a_sweep_goes_on_only_with_the_same_classes():
    assert compared("ppo", marked(1)) == compared("ppo", marked(1))
    with pytest.raises(ValueError, match="Marked was changed"):
        compared("ppo", marked(2))
    with pytest.raises(ValueError, match="two classes are named"):
        compared(marked(1), marked(2))


def test_a_sweep_of_a_class_is_refused_after_an_edit():
    options = {"steps": 1000, "vary": {"algorithm.gamma": [0.9]}, "seeds": 1, "out": "sweep"}
    assert troupe.sweep("CartPole-v1", marked(1), **options) == troupe.sweep(
        "CartPole-v1", marked(1), **options
    )
    with pytest.raises(ValueError, match="Marked was changed"):
        troupe.sweep("CartPole-v1", marked(2), **options)


def test_a_saved_sweep_never_imports_the_class_that_it_names():
    Path("trap.py").write_text("open('sprung', 'w')")
    compared("ppo")
    saved = Path("sweep/sweep.json")
    saved.write_text(saved.read_text().replace('"algorithm.name": "ppo"', '"algorithm.name": "trap:Trap"'))
    with pytest.raises(ValueError, match="holds a sweep with algorithm"):
        compared("ppo")
    assert not Path("sprung").exists()


def test_a_saved_run_never_imports_the_class_that_it_names(command):
    troupe.train("CartPole-v1", Tuned, out="run", **BRIEFLY)
    text = Path("run/config.toml").read_text()
    Path("run/config.toml").write_text(text.partition("[record]")[0].replace("classes:Tuned", "trap:Tuned"))
    for folder in (".", "run"):
        Path(folder, "trap.py").write_text("open('sprung', 'w')")
    assert "has no record" in command("train", "--out", "run", "--resume", status=2).stderr
    assert "has no record" in command("train", "run/config.toml", "--out", "other", status=2).stderr
    assert not Path("sprung").exists()


def test_a_power_may_be_an_option_and_a_list_only_sizes():
    class Cubed(troupe.algorithms.PPO):
        power = troupe.Option(3)

        def loss(self, g):
            super().loss(g)
            g.report("cube", (0 * g.column("advantage") + 2) ** self.power)

    assert troupe.train("CartPole-v1", Cubed, out="run", **BRIEFLY).result["cube"] == 8
    with pytest.raises(TypeError, match="only whole numbers"):
        troupe.Option([0.7, 0.3])
