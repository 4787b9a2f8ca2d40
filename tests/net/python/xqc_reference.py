"""One update of XQC in PyTorch, from the paper's description: python xqc_reference.py IN.npz OUT.npz.

The three losses are taken at the same weights, and the temperature is tuned by its log, as in Troupe.
"""

import sys

import numpy as np
import torch
from torch.nn import functional

RATE, LARGEST_RETURN = 0.01, 5


def network(tensors, name, x, training, statistics=None):
    """Batch norm, and then linear layers without a bias, each followed by batch norm and ReLU."""

    def norm(place, x):
        stem = f"{name}.norm.{place}."
        running = [tensors[stem + kind].detach().clone() for kind in ("running_mean", "running_var")]
        x = functional.batch_norm(
            x, *running, tensors[stem + "weight"], tensors[stem + "bias"], training, 0.01, 1e-3
        )
        if statistics is not None:
            statistics.update({stem + "running_mean": running[0], stem + "running_var": running[1]})
        return x

    x, layer = norm("in", x), 0
    while f"{name}.{layer}.bias" not in tensors:
        x, layer = norm(layer, x @ tensors[f"{name}.{layer}.weight"].T).relu(), layer + 1
    return functional.linear(x, tensors[f"{name}.{layer}.weight"], tensors[f"{name}.{layer}.bias"])


def sample(outputs, noise):
    mean, log_std = outputs.chunk(2, dim=1)
    normal = torch.distributions.Normal(mean, log_std.clamp(-10, 2).exp())
    raw = mean + normal.scale * noise
    squash = torch.distributions.TanhTransform()
    return raw.tanh(), (normal.log_prob(raw) - squash.log_abs_det_jacobian(raw, raw.tanh())).sum(
        1, keepdim=True
    )


def losses(weights, targets, batch, noise, statistics):
    frozen = {name: tensor.detach() for name, tensor in weights.items()}
    atoms = torch.linspace(-LARGEST_RETURN, LARGEST_RETURN, len(weights["q1.2.bias"]), dtype=torch.double)
    temperature, rows = frozen["log_temperature"].exp(), len(noise)
    for_target, for_policy = noise.chunk(2, dim=1)

    next_action, next_log_prob = sample(network(frozen, "policy", batch["next_obs"], False), for_target)
    joint = torch.cat(
        [torch.cat([batch["obs"], batch["action"]], 1), torch.cat([batch["next_obs"], next_action], 1)]
    )
    first, second = (network(targets, name, joint, True)[rows:].softmax(1) for name in ("q1", "q2"))
    lower = torch.where((first @ atoms <= second @ atoms)[:, None], first, second)
    moved = batch["reward"][:, None] + batch["discount"][:, None] * (atoms - temperature * next_log_prob)
    distances = (moved.clamp(atoms[0], atoms[-1])[:, :, None] - atoms).abs() / (atoms[1] - atoms[0])
    target = (lower[:, :, None] * (1 - distances).relu()).sum(1)
    for name in ("q1", "q2"):
        yield functional.cross_entropy(network(weights, name, joint, True, statistics)[:rows], target)

    action, log_prob = sample(network(weights, "policy", batch["obs"], True, statistics), for_policy)
    chosen = torch.cat([batch["obs"], action], 1)
    value = torch.minimum(*(network(frozen, name, chosen, False).softmax(1) @ atoms for name in ("q1", "q2")))
    yield (temperature * log_prob[:, 0] - value).mean()
    yield (weights["log_temperature"] * (-log_prob.detach().mean() + action.shape[1] / 2)).sum()


def main():
    given = {name: torch.tensor(array).double() for name, array in np.load(sys.argv[1]).items()}
    weights, targets, batch = (
        {name.partition("/")[2]: tensor for name, tensor in given.items() if name.startswith(section)}
        for section in ("weights/", "targets/", "batch/")
    )
    trained = {name: tensor.requires_grad_() for name, tensor in weights.items() if "running" not in name}
    statistics = {}
    sum(losses(weights, targets, batch, given["noise"], statistics)).backward()
    torch.optim.Adam(trained.values(), RATE, eps=1e-4).step()
    stepped = {name: functional.normalize(x, dim=1) if x.ndim == 2 else x for name, x in trained.items()}
    found = {f"gradient/{name}": tensor.grad for name, tensor in trained.items()}
    found |= {f"stepped/{name}": tensor.detach() for name, tensor in (stepped | statistics).items()}
    np.savez(sys.argv[2], **{name: tensor.numpy() for name, tensor in found.items()})


if __name__ == "__main__":
    main()
