"""The GPU kit's peer. `plain_torch.py CONFIG DEVICE UPDATES` prints the seconds that one of the config's
updates takes in PyTorch, and `plain_torch.py machine` what PyTorch finds. Both print JSON."""

import copy
import itertools
import json
import math
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

nn = torch.nn


def ppo_updates(config: dict[str, Any], device: str) -> Iterator[float]:
    """Each round's images go up once, as bytes. The workers have recorded its values."""
    given, envs, (units,) = config["algorithm"], config["workers"]["envs"], config["model"]["hidden"]
    steps, actions = given["fragment_steps"], 4
    layers = []
    for shape in [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
        layers += [nn.Conv2d(*shape), nn.ReLU()]
    model = nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(3136, units), nn.ReLU(), nn.Linear(units, actions + 1)
    )
    optimiser = torch.optim.Adam(model.to(device).parameters(), given["learning_rate"], eps=1e-5)
    images = torch.randint(256, (steps * envs, 4, 84, 84), dtype=torch.uint8)
    taken = torch.randint(actions, (steps * envs, 1))
    rewards, values = torch.randn(steps, envs), torch.randn(steps + 1, envs)
    while True:
        advantages = rewards + given["gamma"] * values[1:] - values[:-1]
        for step in reversed(range(steps - 1)):
            advantages[step] += given["gamma"] * given["lambda"] * advantages[step + 1]
        returns = (advantages + values[:-1]).flatten()
        standardised = ((advantages - advantages.mean()) / advantages.std()).flatten()
        old_log_probs = torch.full_like(returns, -math.log(actions))
        batch = [column.to(device) for column in [images, taken, old_log_probs, standardised, returns]]
        for _ in range(given["epochs"]):
            for rows in torch.randperm(steps * envs, device=device).split(given["minibatch_size"]):
                image, action, old_log_prob, advantage, target = (column[rows] for column in batch)
                outputs = model(image / 255)
                log_probs = outputs[:, :actions].log_softmax(1)
                ratio = (log_probs.gather(1, action)[:, 0] - old_log_prob).exp()
                clipped = ratio.clamp(1 - given["clip"], 1 + given["clip"])
                loss = (
                    0.5 * (outputs[:, actions] - target).square()
                    - torch.min(ratio * advantage, clipped * advantage)
                    + given["entropy_weight"] * (log_probs.exp() * log_probs).sum(1)
                ).mean()
                optimiser.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optimiser.step()
                yield loss.item()


def sac_updates(config: dict[str, Any], device: str) -> Iterator[float]:
    """Each minibatch comes from the host. The targets move once a round."""
    given, observed, acted = config["algorithm"], 17, 6

    def mlp(inputs: int, outputs: int) -> Any:
        widths = [inputs, *config["model"]["hidden"]]
        hidden = [layer for pair in itertools.pairwise(widths) for layer in [nn.Linear(*pair), nn.ReLU()]]
        return nn.Sequential(*hidden, nn.Linear(widths[-1], outputs)).to(device)

    def sample(observation: Any) -> tuple[Any, Any]:
        mean, log_std = policy(observation).chunk(2, 1)
        log_std, noise = log_std.clamp(-20, 2), torch.randn_like(mean)
        action = (mean + log_std.exp() * noise).tanh()
        density = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std
        return action, (density - (1 - action.square() + 1e-6).log()).sum(1, keepdim=True)

    def values(networks: Any, observation: Any, action: Any) -> list[Any]:
        both = torch.cat([observation, action], 1)
        return [network(both) for network in networks]

    policy = mlp(observed, 2 * acted)
    critics = nn.ModuleList(mlp(observed + acted, 1) for _ in range(2))
    targets = copy.deepcopy(critics)
    log_temperature = torch.zeros(1, device=device, requires_grad=True)
    acting = [*policy.parameters(), log_temperature]
    optimiser = torch.optim.Adam([*acting, *critics.parameters()], given["learning_rate"])
    widths = [observed, acted, 1, observed]
    batch = torch.randn(given["batch_size"], sum(widths))
    for update in itertools.count(1):
        observation, action, reward, following = batch.to(device).split(widths, 1)
        with torch.no_grad():
            temperature = log_temperature.exp()
            next_action, next_log_prob = sample(following)
            next_value = torch.min(*values(targets, following, next_action)) - temperature * next_log_prob
            target = reward + 0.99 * next_value
        first, second = values(critics, observation, action)
        q_loss = 0.5 * ((first - target).square() + (second - target).square()).mean()
        chosen, log_prob = sample(observation)
        policy_loss = (temperature * log_prob - torch.min(*values(critics, observation, chosen))).mean()
        optimiser.zero_grad()
        q_loss.backward()
        (policy_loss - log_temperature * (log_prob.detach().mean() - acted)).backward(inputs=acting)
        optimiser.step()
        if update % given["fragment_steps"] == 0:
            with torch.no_grad():
                for slow, fast in zip(targets.parameters(), critics.parameters(), strict=True):
                    slow.lerp_(fast, 1 - 0.995 ** given["fragment_steps"])
        yield q_loss.item()


def seconds_per_update(config: dict[str, Any], device: str, count: int) -> float:
    """Under the same switches as Troupe's defaults, and like it with one read of the loss for each update."""
    torch.manual_seed(1)
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    updates = {"ppo": ppo_updates, "sac": sac_updates}[config["algorithm"]["name"]](config, device)
    list(itertools.islice(updates, 16))
    start = time.perf_counter()
    if not math.isfinite(sum(itertools.islice(updates, count))):
        sys.exit("the loss is not finite")
    return (time.perf_counter() - start) / count


def machine() -> dict[str, Any]:
    return {
        "version": torch.__version__,
        "cuda": torch.version.cuda,
        "folder": str(Path(torch.__file__).parent),
        "gpus": [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())],
    }


if __name__ == "__main__":
    if sys.argv[1] == "machine":
        print(json.dumps(machine()))
    else:
        print(seconds_per_update(tomllib.loads(Path(sys.argv[1]).read_text()), sys.argv[2], int(sys.argv[3])))
