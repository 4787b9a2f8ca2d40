"""Compares one update's gradient with Stable-Baselines3's, on the same weights, targets, batch and noise."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from runs import PINNED, chosen, parser, print_heading, print_row, verdict
from safetensors.torch import load_file, save_file
from sb3_contrib import TQC
from stable_baselines3 import DDPG, DQN, SAC, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

ROWS, HIDDEN, GAMMA = 100, [48, 32], 0.99
TOLERANCE = 1e-3

Tensors = dict[str, Any]


@dataclass
class Pair:
    theirs: Any
    ours: Mapping[str, object]
    arguments: Mapping[str, object] = field(default_factory=dict)
    env: str = "Pendulum-v1"


PAIRS = {
    "td3": Pair(TD3, {"name": "td3"}, {"policy_delay": 1}),
    "ddpg": Pair(DDPG, {"name": "td3", "critics": 1, "policy_delay": 1, "target_noise": 0}),
    "sac": Pair(SAC, {"name": "sac"}, {"ent_coef": "auto_0.5"}),
    "tqc": Pair(TQC, {"name": "tqc"}, {"ent_coef": "auto_0.5"}),
    "dqn": Pair(
        DQN, {"name": "dqn", "dueling": False, "double_q": False}, {"max_grad_norm": 1e9}, "CartPole-v1"
    ),
}


def layers_of(name: str, network: Any) -> Iterator[tuple[str, list[Any]]]:
    """Our name for each tensor, and the parts of theirs that it is made of."""
    layers = [[layer] for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
    if hasattr(network, "log_std"):
        layers[-2:] = [[network.mu, network.log_std]]
    for index, parts in enumerate(layers):
        for kind in ("weight", "bias"):
            yield f"{name}.{index}.{kind}", [getattr(part, kind) for part in parts]


def tensors_of(model: Any, suffix: str = "") -> dict[str, list[Any]]:
    """The trained networks, or with the suffix `_target` their targets where they have any."""
    if isinstance(model, DQN):
        return dict(layers_of("q", getattr(model, "q_net" + suffix)))
    found = dict(layers_of("policy", getattr(model, "actor" + suffix, model.actor)))
    for index, critic in enumerate(getattr(model, "critic" + suffix).q_networks, 1):
        found.update(layers_of(f"q{index}", critic))
    if hasattr(model, "log_ent_coef"):
        found["log_temperature"] = [model.log_ent_coef]
    return found


def random_batch(model: Any) -> Tensors:
    size = model.observation_space.shape[0]
    return {
        "obs": torch.randn(ROWS, size),
        "next_obs": torch.randn(ROWS, size),
        "action": torch.randint(2, (ROWS, 1)).float()
        if isinstance(model, DQN)
        else 2 * torch.rand(ROWS, 1) - 1,
        "reward": 2 * torch.randn(ROWS),
        "discount": GAMMA * (torch.rand(ROWS) > 0.2),
    }


def our_gradient(programs: Path, pair: Pair, model: Any, batch: Tensors) -> Tensors:
    given = {f"batch/{name}": column for name, column in batch.items()}
    for section, suffix in [("weights", ""), ("targets", "_target")]:
        given |= {f"{section}/{name}": torch.cat(parts) for name, parts in tensors_of(model, suffix).items()}
    settings = {"env.id": pair.env, "model.hidden": HIDDEN, "algorithm.batch_size": ROWS}
    settings |= {f"algorithm.{key}": value for key, value in pair.ours.items()}
    with tempfile.TemporaryDirectory() as scratch:
        config, into, out = (Path(scratch) / name for name in ("run.toml", "in", "out"))
        config.write_text(
            PINNED + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        )
        save_file({name: tensor.detach() for name, tensor in given.items()}, into)
        subprocess.run([programs / "one_gradient", config, into, out], check=True)
        return dict(load_file(out))


def their_gradient(model: Any, batch: Tensors, noise: Any) -> Tensors:
    """Each optimiser's step only takes note of its gradient, so all are at the same weights, as ours are."""
    seen = {}

    def take_note(optimiser: Any) -> None:
        seen.update({p: p.grad.clone() for group in optimiser.param_groups for p in group["params"]})

    ended = (batch["discount"] == 0).float()
    samples = ReplayBufferSamples(
        batch["obs"], batch["action"], batch["next_obs"], ended[:, None], batch["reward"][:, None]
    )
    for_target, for_policy = noise.chunk(2, dim=1)
    with (
        patch.object(model.replay_buffer, "sample", return_value=samples),
        patch("torch.optim.Adam.step", take_note),
        patch("torch.distributions.normal._standard_normal", side_effect=[for_policy, for_target]),
        patch("torch.Tensor.normal_", lambda _, mean, std: mean + std * for_target),
    ):
        model.train(gradient_steps=1, batch_size=ROWS)
    return {name: torch.cat([seen[part] for part in parts]) for name, parts in tensors_of(model).items()}


def difference(programs: Path, pair: Pair) -> float:
    """The largest in any tensor, as a share of that tensor's largest gradient."""
    model = pair.theirs(
        "MlpPolicy",
        pair.env,
        gamma=GAMMA,
        policy_kwargs={"net_arch": HIDDEN},
        seed=1,
        device="cpu",
        **pair.arguments,
    )
    model.set_logger(Logger(None, []))
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    batch = random_batch(model)
    ours = our_gradient(programs, pair, model, batch)
    theirs = their_gradient(model, batch, ours["noise"])
    gaps = [
        (ours[f"gradient/{name}"] - other).abs().max() / other.abs().max() for name, other in theirs.items()
    ]
    return float(torch.stack(gaps).max())


def main() -> int:
    given = parser(__doc__, PAIRS).parse_args()
    print_heading("Method", "Largest difference", "Limit")
    status = 0
    for name in chosen(given.names, PAIRS):
        found = difference(given.bin, PAIRS[name])
        print_row(f"`{name}`", f"{found:.1e}", verdict(f"{TOLERANCE:g}", found < TOLERANCE))
        status |= not found < TOLERANCE
    return status


if __name__ == "__main__":
    sys.exit(main())
