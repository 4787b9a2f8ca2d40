"""Draws training returns by steps, beside published ones."""

from pathlib import Path
from typing import Any

import numpy as np
from learning_rows import ROWS
from runs import reports_of

EVERY = 50_000
# The mean return of the last 100 training episodes after every so many steps, in the RL Zoo's published runs
# of PPO (Raffin 2020, DLR-RM/rl-trained-agents, MIT licence). They are on each task's previous version.
PUBLISHED = {
    "ppo_halfcheetah": "747 1268 2073 2497 2594 2939 3573 3972 4344 4234 "
    "4101 4551 4960 4999 4826 4868 4947 5006 5081 5241",
    "ppo_hopper": "440 67 205 580 84 513 946 19 22 33 117 148 170 181 216 327 334 490 541 1277",
    "ppo_walker": "266 343 377 528 834 1027 1284 1580 1899 2154 "
    "2191 2078 1934 2349 1805 2104 2502 2449 2710 3044",
    "ppo_lunar": "-133 -80 -42 -24 -9 27 61 95 107 110 115 121 127 131 125 129 138 135 137 150",
}


def returns_at(run: Path, steps: Any) -> Any:
    points = [(one["env_steps"], one["episode_return"]) for one in reports_of(run) if one["episodes"]]
    return np.interp(steps, *np.array(points).T)


def draw(folders: dict[str, Path], image: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((12, 3), layout="constrained")
    for axes, (name, text) in zip(figure.subplots(1, len(PUBLISHED)), PUBLISHED.items(), strict=True):
        theirs, row = list(map(float, text.split())), ROWS[name]
        steps = EVERY * np.arange(1, len(theirs) + 1)
        ours = np.array([returns_at(folders[name] / str(seed + 1), steps) for seed in range(row.seeds)])
        axes.fill_between(steps / 1e6, ours.min(0), ours.max(0), alpha=0.2)
        axes.plot(steps / 1e6, np.median(ours, 0), label=f"Troupe: median and range of {row.seeds} seeds")
        axes.plot(steps / 1e6, theirs, "--", label="Stable-Baselines3: the RL Zoo's published run")
        axes.set(title=row.env.removeprefix("gymnasium:").partition("-")[0], xlabel="Million steps")
        axes.grid(alpha=0.3)
    figure.axes[0].set(ylabel="Last 100 training episodes")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(image, dpi=90)
