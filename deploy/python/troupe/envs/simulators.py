"""Batched simulators of other interfaces, as Gymnasium's vector environments of NumPy's arrays.

Each is known by its methods, so none of their packages is imported.
"""

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Env, spaces, vector
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from ..errors import Misfit
from .autoreset import FINAL_KEYS, declared_mode, final_key
from .batches import array_of, is_by_copy, is_tensor, leaves_in, map_leaves, on_host
from .games import layers, method_of, unpacked
from .spaces import MASK, Row

# In `info`: which copies' observations after `reset` are not an episode's first, and which copies' last
# observations are lost.
UNDER_WAY, LOST = "under_way", "lost_observation"


def attribute_of(env: Any, name: str) -> Any:
    """That of the outermost layer that has it, or None."""
    return next((getattr(layer, name) for layer in layers(env) if hasattr(layer, name)), None)


def space_like(batch: Any) -> spaces.Space[Any]:
    if isinstance(batch, Mapping):
        return spaces.Dict([(key, space_like(part)) for key, part in batch.items()])
    shape = np.shape(batch)[1:]
    return spaces.Box(0, 255, shape, np.uint8) if batch.dtype == np.uint8 else unbounded(shape)


def unbounded(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def flags(values: Any) -> Row:
    return np.asarray(array_of(values), bool).reshape(-1)


class Simulator(VectorEnv[Any, Any, Any]):
    def __init__(self, env: Any, observations: Any, actions: Any, mode: str) -> None:
        self.env, self.num_envs = env, int(attribute_of(env, "num_envs"))
        self.single_observation_space, self.single_action_space = observations, actions
        self.action_space = batch_space(actions, self.num_envs)
        self.observation_space = batch_space(observations, self.num_envs)
        self.metadata = {"render_fps": (attribute_of(env, "metadata") or {}).get("render_fps")}
        if mode:
            # Gymnasium 1.0 has no such enumeration.
            self.metadata["autoreset_mode"] = getattr(vector, "AutoresetMode", str)(mode)

    def render(self) -> Any:
        draw = method_of(self.env, "get_images") or getattr([*layers(self.env)][-1], "render", None)
        try:
            inspect.signature(draw).bind()  # type: ignore[arg-type]
        except TypeError:
            raise Misfit("it has no render() that draws its present state, so it cannot be filmed") from None
        return on_host(draw()) if draw else None

    def close_extras(self, **_: Any) -> None:
        if close := method_of(self.env, "close"):
            close()

    def __del__(self) -> None:
        """That of an older Gymnasium closes it, though the simulator may be the caller's."""


class TensorSimulator(Simulator):
    """It takes its actions as tensors on the device that its observations come from."""

    def __init__(self, env: Any, first: Any, observations: Any, actions: Any, mode: str) -> None:
        super().__init__(env, observations, actions, mode)
        tensor = next(filter(is_tensor, leaves_in(first)), None)
        self.device = None if tensor is None else tensor.device

    def seed(self, seed: int | None) -> None:
        if seed is not None and self.device is not None:
            sys.modules["torch"].manual_seed(seed)

    def call_step(self, actions: Any) -> Any:
        if self.device is None:
            return self.env.step(actions)
        torch = sys.modules["torch"]
        with torch.no_grad():
            return self.env.step(map_leaves(lambda part: torch.tensor(part, device=self.device), actions))


def groups_of(observations: Any, others: Any) -> Any:
    """Before its version 3, rsl_rl had the policy's tensor alone, and other groups beside that."""
    if isinstance(observations, Mapping):
        return observations
    groups = {key: value for key, value in (others or {}).items() if value is not None}
    return {"policy": observations, **groups} if groups.keys() - {"policy"} else observations


class RslRl(TensorSimulator):
    """rsl_rl's `VecEnv`, which Isaac Lab, mjlab, MuJoCo Playground and Genesis offer."""

    def __init__(self, env: Any) -> None:
        self.env, self.has_stepped = env, False
        first = self.observations()
        super().__init__(
            env, first, space_like(on_host(first)), unbounded((int(env.num_actions),)), "SameStep"
        )

    def observations(self) -> Any:
        given = self.env.get_observations()
        if isinstance(given, tuple):
            return groups_of(given[0], given[1].get("observations"))
        privileged = getattr(self.env, "get_privileged_observations", None)
        return groups_of(given, privileged and {"critic": privileged()})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.seed(seed)
        if seed is not None and callable(getattr(self.env, "seed", None)):
            self.env.seed(seed)
        if callable(getattr(self.env, "reset", None)):
            self.env.reset()
        elif self.has_stepped:
            # The interface has no reset, and so every episode is made to time out.
            self.env.episode_length_buf[:] = self.env.max_episode_length
            observations, _, terminated, truncated, _ = self.step(
                np.zeros(self.action_space.shape or (), np.float32)
            )
            return observations, {UNDER_WAY: ~(terminated | truncated)}
        return on_host(self.observations()), {}

    def step(self, actions: Any) -> Any:
        self.has_stepped = True
        given, *privileged, rewards, dones, extras = self.call_step(actions)
        observations = groups_of(
            given, {"critic": privileged[0]} if privileged else extras.get("observations")
        )
        done = flags(dones)
        timed_out = done & flags(extras.get("time_outs", False))
        infos = {key: value for key, value in extras.items() if key != "episode"}
        infos["log"] = extras.get("episode") or extras.get("log") or {}
        if "final_obs" in infos:
            infos["final_obs"] = on_host(infos["final_obs"]) if done.any() else None
        return on_host(observations), np.ravel(array_of(rewards)), done & ~timed_out, timed_out, infos


class TensorVector(TensorSimulator):
    """Gymnasium's interface with tensors: ManiSkill's, and Isaac Lab's and mjlab's own."""

    def __init__(self, env: Any, first: Any) -> None:
        observations, actions = (
            attribute_of(env, f"single_{kind}_space") for kind in ("observation", "action")
        )
        if not isinstance(observations, spaces.Space):
            observations, actions = space_like(on_host(first)), unbounded(tuple(actions.shape))
        settings = attribute_of(env, "cfg")
        self.is_finite = bool(getattr(settings, "is_finite_horizon", False))
        # ManiSkill's own environments leave resetting to their caller, as mjlab's can.
        self.resets_by = ""
        if not getattr(settings, "auto_reset", True):
            self.resets_by = "env_ids"
        elif hasattr(env, "unwrapped") and hasattr(env.unwrapped, "reconfiguration_freq"):
            self.resets_by = "" if attribute_of(env, "auto_reset") else "env_idx"
        resets_at_once = attribute_of(env, "episode_length_buf") is not None
        mode = "Disabled" if self.resets_by else "SameStep" if resets_at_once else declared_mode(env)
        super().__init__(env, first, observations, actions, mode)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.seed(seed)
        given: dict[str, Any] = {"options": options} if options else {}
        if options and self.resets_by:
            which = sys.modules["torch"].tensor(np.flatnonzero(options["reset_mask"]), device=self.device)
            given = {"env_ids": which} if self.resets_by == "env_ids" else {"options": {"env_idx": which}}
        observations, infos = unpacked(self.env.reset(seed=seed, **given), 2, "reset")
        return on_host(observations), infos

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, infos = unpacked(self.call_step(actions), 5, "step")
        terminated, truncated = (
            np.broadcast_to(flags(one), self.num_envs) for one in (terminated, truncated)
        )
        infos = {key: on_host(value) if key in FINAL_KEYS else value for key, value in infos.items()}
        if self.is_finite:
            terminated, truncated = terminated | truncated, np.zeros_like(truncated)
        return on_host(observations), np.ravel(array_of(rewards)), terminated, truncated, infos


def objects(values: Sequence[Any]) -> Row:
    return np.fromiter(values, object, len(values))


class StableBaselines(Simulator):
    """Stable-Baselines3's `VecEnv`. Its `infos` are a list, of which only those that matter are read."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.observation_space, env.action_space, "SameStep")
        self.has_method = bool(getattr(env, "has_attr", lambda _: False)("action_masks"))
        self.keys: list[str] = []
        # Its wrappers have lists of their own, which stay empty.
        self.innermost = next((one for one in [*layers(env)][::-1] if hasattr(one, "reset_infos")), None)

    def joined(self, infos: Sequence[Any]) -> dict[str, Any]:
        keys = [*self.keys, MASK] if infos and MASK in infos[0] else self.keys
        columns = {key: objects([info.get(key) for info in infos]) for key in keys}
        joined = {key: own for key, own in columns.items() if any(value is not None for value in own)}
        return joined | {MASK: objects(self.env.env_method("action_masks"))} if self.has_method else joined

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.env.seed(seed)
        return self.env.reset(), self.joined(getattr(self.innermost, "reset_infos", []))

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, given = self.env.step(actions)
        done, truncated, infos = flags(dones), np.zeros(self.num_envs, bool), list(given)
        finals, last_infos = (np.full(self.num_envs, None, object) for _ in range(2))
        for index in np.flatnonzero(done).tolist():
            last_infos[index], finals[index] = infos[index], infos[index].get("terminal_observation")
            truncated[index] = infos[index].get("TimeLimit.truncated", False)
            infos[index] = {} if self.innermost is None else self.innermost.reset_infos[index]
        joined = self.joined(infos) | {"final_info": last_infos}
        if done.any() and finals[done][0] is not None:
            joined["final_obs"] = finals
        return observations, rewards, done & ~truncated, truncated, joined


class Deferred(Simulator):
    """A simulator that resets within its step, as one that waits to be told. Gymnasium's wrappers of
    observations take no other kind, and so see last and first observations alike."""

    def __init__(self, env: Simulator) -> None:
        super().__init__(env, env.single_observation_space, env.single_action_space, "Disabled")
        self.firsts: tuple[Any, Any] = None, {}

    def render(self) -> Any:
        return self.env.render()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.firsts if options else self.env.reset(seed=seed)

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, given = self.env.step(actions)
        done, key = terminated | truncated, final_key(given)
        infos = {name: value for name, value in given.items() if name not in FINAL_KEYS}
        self.firsts = observations, infos | {"log": {}}
        if key and done.any():
            observations = map_leaves(np.array, observations)
            by_copy = is_by_copy(given[key])
            for rows in np.flatnonzero(done).tolist() if by_copy else [done]:
                last = given[key][rows] if by_copy else map_leaves(lambda part: part[done], given[key])
                put_rows(observations, rows, last)
        return observations, rewards, terminated, truncated, infos | {LOST: done & (key is None)}


def put_rows(batch: Any, rows: Any, values: Any) -> None:
    if not isinstance(batch, dict | tuple):
        batch[rows] = values
        return
    for key in batch if isinstance(batch, dict) else range(len(batch)):
        # The groups that only some other network needs may be left out.
        if isinstance(batch, tuple) or key in values:
            put_rows(batch[key], rows, values[key])


def is_vector(env: Any) -> bool:
    return hasattr(env, "num_envs") and hasattr(env, "single_action_space")


def as_vector(env: Any) -> Any:
    """A batched simulator of any interface as one of NumPy's arrays, and anything else as it is."""
    if any(isinstance(layer, Simulator) for layer in layers(env)):
        return env
    if hasattr(env, "step_wait") and hasattr(env, "env_method"):
        return StableBaselines(env)
    is_another = isinstance(env, Env | VectorEnv) or hasattr(env, "possible_agents")
    if all(hasattr(env, name) for name in ("get_observations", "num_actions", "num_envs")) and not is_another:
        return RslRl(env)
    if not any(map(is_vector, layers(env))):
        return env
    first = unpacked(env.reset(), 2, "reset")[0]
    return TensorVector(env, first) if any(map(is_tensor, leaves_in(first))) else env


def ready_for(wrapper: Any, env: Any) -> Any:
    """The environment as one of Gymnasium's vector wrappers needs it, if this is one."""
    if not (isinstance(wrapper, type) and issubclass(wrapper, VectorWrapper)):
        return env
    env = as_vector(env)
    return Deferred(env) if isinstance(env, Simulator) and declared_mode(env) == "SameStep" else env
