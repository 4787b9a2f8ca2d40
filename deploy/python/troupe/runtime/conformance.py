"""What must hold of any algorithm, tried on one of the user's."""

import io
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np

from ..authoring.algorithm import Algorithm
from .command import call, torch_variables
from .policy import Policy, load
from .training import Environment, Run, train

UPDATES = 4
ROWS = 32
ASYNCHRONOUS = ("a3c", "apex", "appo", "impala")
# Adam's first steps turn rounding into whole steps wherever a gradient is all but 0.
TOLERANCE = 0.05


class Trial:
    def __init__(
        self, algorithm: Any, env: Environment | None, settings: Mapping[str, Any], folder: Path
    ) -> None:
        self.algorithm, self.env, self.folder, self.count = algorithm, env, folder, 0
        self.settings = {"stop.updates": UPDATES, "learners.threads": 1, **settings}
        self.first = self.train()
        self.saved = self.first.config
        # Those of several policies are before their metrics' names.
        found = {name.partition("/")[0] for name in self.first.result if name.endswith("/episode_return")}
        self.names = sorted(found - {"evaluation", "log"}) or [""]

    def new_folder(self) -> Path:
        self.count += 1
        return self.folder / str(self.count)

    def train(self, **more: Any) -> Run:
        settings = self.settings | more
        return train(self.env, self.algorithm, settings=settings, out=self.new_folder(), progress=False)

    def resumed(self, algorithm: Any) -> Run:
        folder = shutil.copytree(self.first.folder, self.new_folder())
        longer = {"stop.updates": 2 * int(self.first.result["updates"])}
        return train(None, algorithm, settings=longer, out=folder, resume=True, progress=False, trust=True)

    def policies(self, run: Run) -> list[Policy]:
        return [load(run, name) for name in self.names]

    def weights_of(self, run: Run) -> Any:
        return np.concatenate(
            [one.ravel() for own in self.policies(run) for one in own.parameters().values()]
        )

    def has_batch_norm(self) -> bool:
        return any(
            name.endswith("running_var") for one in self.policies(self.first) for name in one.parameters()
        )

    def is_near_first(self, **more: Any) -> bool:
        """Beside how far the weights move in as many updates again."""
        first = self.weights_of(self.first)
        step = np.linalg.norm(self.weights_of(self.resumed(None)) - first)
        return bool(np.linalg.norm(self.weights_of(self.train(**more)) - first) <= TOLERANCE * step)


def same_bits(one: Run, other: Run) -> bool:
    return bool(one.result["weights_hash"] == other.result["weights_hash"])


def export_acts_alike(trial: Trial) -> bool:
    name = trial.names[0]
    file = trial.folder / "policy.safetensors"
    call("export", trial.first.folder, "-o", file, *([f"--policy={name}"] if name else []))
    own, exported = load(trial.first.folder, name), load(file)
    own._has_told_of_wrappers = exported._has_told_of_wrappers = True
    space = own.observation_space
    space.seed(1)
    for observation in (space.sample() for _ in range(ROWS)):
        first, second = (
            one.predict(observation, None, True, action_masks="all")[0] for one in (own, exported)
        )
        if not np.allclose(own._action_rows(first, 1), own._action_rows(second, 1), atol=1e-4):
            return False
    return True


def check_algorithm(
    algorithm: type[Algorithm], env: Environment | None = None, *, settings: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """Trains it for a few updates in several ways, which must agree. `env` and `settings` are as for `train`.

    Returns each check with "passed" or why it was left out. Raises AssertionError, naming those that fail.
    """
    # The runs' logs would only repeat themselves.
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        trial = Trial(algorithm, env, settings or {}, Path(folder))
        is_async = trial.saved.get("workers", {}).get("sample_async") or algorithm._built_in in ASYNCHRONOUS
        unsteady = "it samples asynchronously" if is_async else ""
        without_torch = torch_variables().get("TROUPE_WITHOUT_TORCH", "")
        checks: dict[str, tuple[str, Callable[[], bool]]] = {
            "a run repeats bit for bit, on any number of threads": (
                unsteady,
                lambda: same_bits(trial.first, trial.train(**{"learners.threads": 3})),
            ),
            "its record resumes as its class does": (
                unsteady,
                lambda: same_bits(trial.resumed(None), trial.resumed(algorithm)),
            ),
            "three learners make one learner's updates": (
                unsteady or ("batch norm takes one learner" if trial.has_batch_norm() else ""),
                lambda: trial.is_near_first(**{"learners.count": 3}),
            ),
            "libtorch's autograd makes the same updates": (
                unsteady or without_torch,
                lambda: trial.is_near_first(**{"model.backend": "torch"}),
            ),
            "its export acts as its policy does": ("", lambda: export_acts_alike(trial)),
        }
        outcomes = {name: outcome_of(*check) for name, check in checks.items()}
    if failed := [name for name, outcome in outcomes.items() if outcome == "failed"]:
        raise AssertionError(f"of {algorithm.__name__} it does not hold that {'; nor that '.join(failed)}")
    return outcomes


def outcome_of(obstacle: str, holds: Callable[[], bool]) -> str:
    return f"left out: {obstacle}" if obstacle else "passed" if holds() else "failed"
