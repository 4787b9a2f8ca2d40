"""DeepMind's `dm_env` interface, as a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..errors import Misfit


def space_of(spec: Any) -> spaces.Space[Any]:
    if isinstance(spec, Mapping):
        return spaces.Dict([(key, space_of(part)) for key, part in spec.items()])
    if isinstance(spec, list | tuple):
        return spaces.Tuple([space_of(part) for part in spec])
    if hasattr(spec, "num_values"):
        return spaces.Discrete(int(spec.num_values))
    if spec.dtype.kind not in "biuf":
        return spaces.Text(1)  # For `env.drop` to leave out.
    if spec.dtype == np.uint8 and not hasattr(spec, "minimum"):
        return spaces.Box(0, 255, spec.shape, np.uint8)
    dtype = spec.dtype if hasattr(spec, "minimum") or spec.dtype.kind == "f" else np.float64
    low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
    return spaces.Box(np.broadcast_to(low, spec.shape), np.broadcast_to(high, spec.shape), spec.shape, dtype)


class DmEnv(gymnasium.Env[Any, Any]):
    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space, self.action_space = (
            space_of(env.observation_spec()),
            space_of(env.action_spec()),
        )
        if callable(period := getattr(env, "control_timestep", None)):
            self.metadata = {"render_fps": 1 / period()}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        # The interface has no seeds. dm_control's suite and its composer keep their generators here.
        task = getattr(self.env, "task", None)
        for generator in getattr(task, "random", None), getattr(self.env, "random_state", None):
            if seed is not None and isinstance(generator, np.random.RandomState):
                generator.seed(seed)
        first = self.env.reset()
        if np.ndim(first.step_type) > 0:
            raise Misfit(
                'it is a batch behind the dm_env interface; for EnvPool, write env.id = "envpool:ID"'
            )
        return first.observation, {}

    def step(self, action: Any) -> Any:
        now = self.env.step(action)
        terminated = bool(now.last() and now.discount == 0)
        return (
            now.observation,
            0.0 if now.reward is None else now.reward,
            terminated,
            now.last() and not terminated,
            {},
        )

    def render(self) -> Any:
        physics = getattr(self.env, "physics", None)
        return physics.render(camera_id=0 if physics.model.ncam else -1) if physics else None

    def close(self) -> None:
        self.env.close()


def from_dm(env: Any) -> Any:
    """Anything of another interface stays as it is."""
    is_dm = hasattr(env, "observation_spec") and hasattr(env, "action_spec")
    return DmEnv(env) if is_dm and not hasattr(env, "observation_space") else env
