"""The tasks of `./run learning`, with how each is scored and what it must reach."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from runs import EVALUATION_SEED, ROOT, evaluate, train

EPISODES = 50
DEMONSTRATIONS = "demonstrations.safetensors"


@dataclass
class Target:
    text: str
    met: Callable[[Sequence[float]], bool]


def in_the_median(least: float) -> Target:
    return Target(f"{least:,g}", lambda scores: median(scores) >= least)


def on_most(least: float, runs: int, lowest: float | None = None) -> Target:
    return Target(
        f"{least:g} on {runs}" + ("" if lowest is None else f", none below {lowest:g}"),
        lambda scores: (
            sum(score >= least for score in scores) >= runs and (lowest is None or min(scores) >= lowest)
        ),
    )


@dataclass
class Comparison:
    """With another row, by their medians."""

    row: str
    text: str
    met: Callable[[float, float], bool]


Scores = dict[str, float]
"""The first is the row's own. Any others are shown beside it."""


def mean_return(programs: Path, run: Path) -> Scores:
    return {"episode_return": evaluate(programs, run, EPISODES)["episode_return"]}


def success_rate(programs: Path, run: Path) -> Scores:
    return {"success_rate": evaluate(programs, run, 4 * EPISODES)["success_rate"]}


def in_any_order(programs: Path, run: Path) -> Scores:
    """Forage's return, and then those with its things in other orders."""
    return {
        order: evaluate(programs, run, 4 * EPISODES, settings=[f"env.args.order={order}"])["episode_return"]
        for order in ("kept", "shuffled", "nearest", "farthest")
    }


def steps_taken(_: Path, run: Path) -> Scores:
    return {"env_steps": json.loads((run / "result.json").read_text())["env_steps"]}


def wins_in_matches(programs: Path, run: Path) -> Scores:
    """Its share of wins against random play, and its lowest score against an earlier checkpoint."""

    def play(other: object, actions: str) -> Any:
        options = ["--episodes=1000", f"--actions={actions}", f"--seed={EVALUATION_SEED}"]
        return json.loads(subprocess.check_output([programs / "troupe", "match", run, str(other), *options]))[
            "pairs"
        ][0]

    pairs = [play(earlier, "explore") for earlier in sorted(run.glob("checkpoints/*"))[:3]]
    return {
        "wins": play("random", "greedy")["wins"] / 1000,
        "lowest": min(pair["wins"] + pair["draws"] / 2 for pair in pairs) / 1000,
    }


@dataclass
class Row:
    algorithm: str
    env: str
    steps: int
    target: Target | None
    published: str = ""
    seeds: int = 3
    settings: Mapping[str, object] = field(default_factory=dict)
    """What makes the task the standard one, and turns on the method."""
    example: str | None = None
    """A tuned config, in place of the defaults."""

    score: Callable[[Path, Path], Scores] = mean_return
    others_above: float = 0
    """What any further scores must pass, on every seed."""
    comparison: Comparison | None = None
    demonstrations: int = 0
    """Episodes that are recorded from another seed's run, which has 40,000 steps and none of the settings."""

    on_demand: bool = False
    """It runs only if it is named."""
    xqc_score: float = 0
    """That method's published one, for the rows that are judged together."""

    def record_demonstrations(self, programs: Path, folder: Path) -> None:
        if not self.demonstrations or (folder / DEMONSTRATIONS).exists():
            return
        with tempfile.TemporaryDirectory() as scratch:
            config = Row(self.algorithm, self.env, 40_000, None).config(Path(scratch))
            train(programs, config, ["seed=100"], out=Path(scratch) / "run")
            options = [
                f"--episodes={self.demonstrations}",
                "--actions=explore",
                f"--out={folder / DEMONSTRATIONS}",
            ]
            subprocess.check_output([programs / "troupe", "record", f"{scratch}/run", *options])

    def config(self, folder: Path) -> Path:
        if self.example:
            return ROOT / f"examples/{self.example}.toml"
        is_id = ":" not in self.env or self.env.startswith("gymnasium:")
        settings = {
            "env.id" if is_id else "env.factory": self.env,
            "algorithm.name": self.algorithm,
            "stop.env_steps": self.steps,
        }
        if self.env.startswith("tasks:"):
            settings["env.python_path"] = str(Path(__file__).parent.resolve())
        if self.demonstrations:
            settings["offline.path"] = DEMONSTRATIONS
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in {**settings, **self.settings}.items()]
        file = folder / "short.toml"
        file.write_text("".join(lines))
        return file


ATARI = {
    "env.atari.episodic_life": True,
    "env.atari.fire_reset": True,
    "env.frame_stack": 4,
    "env.clip_rewards": 1,
}
MINATAR, NOT_STICKY = "gymnasium:MinAtar/Breakout-v1", {"env.args.sticky_action_prob": 0}
K, M = 1000, 1_000_000
SOLVED_CARTPOLE, SOLVED_PENDULUM = in_the_median(475), in_the_median(-200)

MEMORY = {"env.args.hide_velocities": True, "model.lstm": 32}
MANY_ENVS = {"workers.envs": 256}
HINDSIGHT = {"replay.hindsight": 0.8}
ROBOTICS = {"env.python": os.environ.get("TROUPE_ROBOTICS_PYTHON", "python3")}
CORRIDOR, NO_MISSION = "gymnasium:minigrid:MiniGrid-KeyCorridorS3R2-v0", {"env.drop": ["mission"]}
ROOMS, CURIOUS = "gymnasium:minigrid:MiniGrid-MultiRoom-N4-S5-v0", {"algorithm.curiosity": "rnd"}
AS_WITH_CURIOSITY = {"model.layer_norm": True, "algorithm.entropy_weight": 0.01}
CENTRAL = {"model.central_critic": True}
SPREAD, SHARED = "mpe2.simple_spread_v4:parallel_env", {"policies.team.agents": "*"}
CAR, UNTIL_SOLVED = "MountainCarContinuous-v0", {"stop.episode_return": 90, "stop.window": 10}
AS_WITH_DEMONSTRATIONS = {"algorithm.n_step": 3, "algorithm.warmup_steps": 100, "model.layer_norm": True}
UNSOLVED = Target("below 0.5", lambda scores: median(scores) < 0.5)
NO_SPIN = {"env.args.hide_velocities": True}
FORAGE, BREAKOUT = "tasks:Forage", "gymnasium:BreakoutNoFrameskip-v4"
FEW_STEPS_SHARE = 0.8
"""The least mean of our scores over XQC's."""
ROWS = {
    **{
        f"{name}_{cell}": Row(
            name, "Pendulum-v1", 30 * K, in_the_median(-250), settings=NO_SPIN | {f"model.{cell}": 32}
        )
        for name, cell in [("sac", "gru"), ("sac", "lstm"), ("td3", "gru"), ("tqc", "gru"), ("xqc", "gru")]
    },
    "ppo_repeat_previous": Row(
        "ppo",
        "gymnasium:popgym:popgym-RepeatPreviousEasy-v0",
        400 * K,
        in_the_median(0.9),
        settings={"model.gru": 64},
    ),
    "sets": Row(
        "ppo",
        FORAGE,
        200 * K,
        None,
        settings={"env.max_entities": 16},
        score=in_any_order,
        comparison=Comparison("sets_padded", "twice", lambda own, other: own >= 2 * other),
    ),
    "sets_padded": Row("ppo", FORAGE, 200 * K, None, settings={"env.args.padded": True}, score=in_any_order),
    "dqn_lstm": Row("dqn", "CartPole-v1", 300 * K, in_the_median(350), settings=MEMORY),
    "apex_lstm": Row("apex", "CartPole-v1", 500 * K, in_the_median(350), settings=MEMORY),
    "hindsight_bits": Row(
        "dqn", "BitFlip-v0", 100 * K, in_the_median(0.95), settings=HINDSIGHT, score=success_rate
    ),
    "hindsight_bits_without": Row("dqn", "BitFlip-v0", 100 * K, UNSOLVED, score=success_rate),
    "hindsight_fetch": Row(
        "sac",
        "gymnasium:gymnasium_robotics:FetchReach-v4",
        20 * K,
        in_the_median(0.95),
        settings=HINDSIGHT | ROBOTICS,
        score=success_rate,
    ),
    "rnd_corridor": Row("ppo", CORRIDOR, M, in_the_median(0.8), settings=NO_MISSION | CURIOUS),
    "rnd_rooms": Row("ppo", ROOMS, M, in_the_median(0.65), settings=NO_MISSION | CURIOUS),
    "rnd_rooms_without": Row("ppo", ROOMS, M, UNSOLVED, settings=NO_MISSION | AS_WITH_CURIOSITY),
    "mappo_couriers": Row(
        "ppo",
        "Couriers-v0",
        300 * K,
        None,
        settings=CENTRAL,
        comparison=Comparison("mappo_couriers_without", "10 above", lambda own, other: own >= other + 10),
    ),
    "mappo_couriers_without": Row("ppo", "Couriers-v0", 300 * K, None),
    "mappo_spread": Row(
        "ppo",
        SPREAD,
        M,
        None,
        seeds=1,
        settings=CENTRAL | SHARED,
        comparison=Comparison(
            "mappo_spread_without", "at most 10% below", lambda own, other: own >= other - abs(other) / 10
        ),
    ),
    "mappo_spread_without": Row("ppo", SPREAD, M, None, seeds=1, settings=SHARED),
    "league_connect_four": Row(
        "ppo",
        "connect_four_v3",
        M,
        in_the_median(0.95),
        example="connect_four_league",
        score=wins_in_matches,
        others_above=0.5,
    ),
    "demonstrations": Row(
        "sac",
        CAR,
        100 * K,
        None,
        settings=UNTIL_SOLVED,
        score=steps_taken,
        demonstrations=20,
        comparison=Comparison("demonstrations_without", "half", lambda own, other: own <= other / 2),
    ),
    "demonstrations_without": Row("sac", CAR, 100 * K, None, settings=UNTIL_SOLVED, score=steps_taken),
    "demonstrations_settings_only": Row(
        "sac", CAR, 100 * K, None, settings=UNTIL_SOLVED | AS_WITH_DEMONSTRATIONS, score=steps_taken
    ),
    "ppo_halfcheetah": Row("ppo", "gymnasium:HalfCheetah-v4", M, in_the_median(2000), "5,819"),
    "ppo_halfcheetah_tuned": Row(
        "ppo", "gymnasium:HalfCheetah-v4", M, in_the_median(5000), "5,819", example="halfcheetah_ppo"
    ),
    "ppo_hopper": Row("ppo", "gymnasium:Hopper-v4", M, in_the_median(2400), "2,410"),
    "ppo_walker": Row("ppo", "gymnasium:Walker2d-v4", M, in_the_median(3000), "3,479"),
    "ppo_lunar": Row("ppo", "gymnasium:LunarLander-v3", M, in_the_median(240), "242"),
    "ppo_mountain_car": Row("ppo", "MountainCar-v0", M, in_the_median(-120), "-110"),
    **{
        f"{name}_cartpole": Row(name, "CartPole-v1", 5 * M, on_most(475, 19, 300), "500", seeds=20)
        for name in ("impala", "appo", "a2c", "a3c")
    },
    "dqn_cartpole": Row("dqn", "CartPole-v1", 200 * K, on_most(475, 9), "500", seeds=10),
    "apex_cartpole": Row("apex", "CartPole-v1", 500 * K, on_most(475, 9), "500", seeds=10),
    "dqn_mountain_car": Row("dqn", "MountainCar-v0", 300 * K, in_the_median(-120), "-101"),
    "dqn_lunar": Row("dqn", "gymnasium:LunarLander-v3", 500 * K, in_the_median(200)),
    "sac_mountain_car": Row("sac", "MountainCarContinuous-v0", 100 * K, in_the_median(90)),
    "td3_pendulum": Row("td3", "Pendulum-v1", 30 * K, SOLVED_PENDULUM),
    "tqc_pendulum": Row("tqc", "Pendulum-v1", 20 * K, SOLVED_PENDULUM),
    **{
        f"{name}_{task}": Row(name, env, steps, target)
        for name, steps in [("sac", 200 * K), ("rainbow", 200 * K), ("pqn", M)]
        for task, env, target in [
            ("cartpole", "CartPole-v1", SOLVED_CARTPOLE),
            ("acrobot", "Acrobot-v1", in_the_median(-90)),
        ]
    },
    "rainbow_lunar": Row("rainbow", "gymnasium:LunarLander-v3", 300 * K, in_the_median(200)),
    **{
        f"ppo_{count}_workers": Row(
            "ppo", "Pendulum-v1", 400 * K, SOLVED_PENDULUM, settings={"workers.count": count}
        )
        for count in (16, 64)
    },
    "sac_256_envs": Row("sac", "Pendulum-v1", 20 * K, SOLVED_PENDULUM, settings=MANY_ENVS),
    "td3_256_envs": Row("td3", "Pendulum-v1", 30 * K, SOLVED_PENDULUM, settings=MANY_ENVS),
    "dqn_256_envs": Row("dqn", "CartPole-v1", 200 * K, SOLVED_CARTPOLE, settings=MANY_ENVS),
    # Ten times the steps that solving takes. The rows above do that for the other algorithms.
    "ppo_long": Row("ppo", "CartPole-v1", 2 * M, SOLVED_CARTPOLE),
    "dqn_long": Row("dqn", "CartPole-v1", M, SOLVED_CARTPOLE),
    "apex_long": Row("apex", "CartPole-v1", 2 * M, SOLVED_CARTPOLE),
    "sac_long": Row("sac", "Pendulum-v1", 100 * K, SOLVED_PENDULUM),
    "td3_long": Row("td3", "Pendulum-v1", 100 * K, SOLVED_PENDULUM),
    "tqc_long": Row("tqc", "Pendulum-v1", 100 * K, SOLVED_PENDULUM),
    "rainbow_long": Row("rainbow", "CartPole-v1", 500 * K, SOLVED_CARTPOLE),
    "pqn_long": Row("pqn", "CartPole-v1", 5 * M, SOLVED_CARTPOLE),
    "td3_halfcheetah": Row("td3", "gymnasium:HalfCheetah-v4", 200 * K, in_the_median(5000), seeds=1),
    "tqc_halfcheetah": Row("tqc", "gymnasium:HalfCheetah-v4", 150 * K, in_the_median(6000), seeds=1),
    "sac_halfcheetah": Row("sac", "gymnasium:HalfCheetah-v4", 150 * K, in_the_median(6000), "9,635 at 1M", 1),
    "ppo_minatar": Row("ppo", MINATAR, 10 * M, in_the_median(28), "28", 1, NOT_STICKY),
    "pqn_minatar": Row("pqn", MINATAR, 10 * M, in_the_median(28), "", 1, NOT_STICKY),
    "ppo_breakout": Row("ppo", BREAKOUT, M, in_the_median(15), "", 1, ATARI),
    "ppo_breakout_impala": Row(
        "ppo",
        BREAKOUT,
        M,
        None,
        seeds=1,
        settings=ATARI | {"model.convolutions": "impala"},
        comparison=Comparison("ppo_breakout", "no lower", lambda own, other: own >= other),
        on_demand=True,
    ),
    **{
        f"few_steps_{name}": Row(
            "auto", env, steps, None, f"{score:,}", 2, settings, on_demand=True, xqc_score=score
        )
        for name, env, steps, settings, score in [
            *(
                (task.lower(), f"gymnasium:{task}-v4", 100 * K, {}, score)
                for task, score in [
                    ("HalfCheetah", 8600),
                    ("Hopper", 2800),
                    ("Walker2d", 3600),
                    ("Ant", 3000),
                    ("Humanoid", 3300),
                ]
            ),
            *(
                (
                    task.split("-")[0],
                    f"gymnasium:shimmy:dm_control/{task}-v0",
                    50 * K,
                    {"env.action_repeat": 2},
                    score,
                )
                for task, score in [("cheetah-run", 722), ("finger-turn_hard", 326), ("dog-stand", 611)]
            ),
        ]
    },
    "xqc_published": Row(
        "xqc", "gymnasium:Hopper-v4", 50 * K, None, "2,700", 1, example="hopper_xqc", on_demand=True
    ),
    # Where `auto` turns from replay to PPO.
    **{
        f"turn_{task}_{steps // K}k_{name}": Row(name, env, steps, None, on_demand=True)
        for task, env, names, budgets in [
            ("cartpole", "CartPole-v1", ("dqn", "ppo"), (10, 30, 100)),
            ("acrobot", "Acrobot-v1", ("dqn", "ppo"), (10, 30, 100)),
            ("lunar", "gymnasium:LunarLander-v3", ("dqn", "ppo"), (30, 100, 300)),
            ("taxi", "gymnasium:Taxi-v4", ("dqn", "ppo"), (30, 100, 300)),
            ("pendulum", "Pendulum-v1", ("sac", "ppo"), (10, 30, 100)),
            ("pendulum", "Pendulum-v1", ("ppo",), (300, 500)),
            ("pendulum", "Pendulum-v1", ("xqc",), (10,)),
            ("hopper", "gymnasium:Hopper-v4", ("ppo",), (100, 500)),
            ("walker", "gymnasium:Walker2d-v4", ("ppo",), (100, 500)),
        ]
        for steps in (K * budget for budget in budgets)
        for name in names
    },
}
