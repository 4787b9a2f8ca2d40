"""The preset `env.atari`."""

import importlib
from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium

from ..errors import Misfit

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class EpisodicLife(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A lost life ends the episode, and the next goes on with the game. A game's last info has its score."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.plays_whole_games = False
        self.paused: tuple[Any, dict[str, Any]] | None = None
        self.lives, self.score = 0, 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        start, self.paused = self.paused, None
        if start is None or seed is not None:
            start, self.score = self.env.reset(seed=seed, options=options), 0.0
        self.lives = start[1]["lives"]
        return start

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.score += float(reward)
        lost, self.lives = 0 < info["lives"] < self.lives, info["lives"]
        if terminated or truncated:
            return observation, reward, terminated, truncated, {**info, "game_return": self.score}
        if lost and not self.plays_whole_games:
            self.paused = observation, info
        return observation, reward, self.paused is not None, False, info


class FireReset(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Presses fire at the start of a game and of each life, since some games wait for that."""

    def __init__(self, env: gymnasium.Env[Any, Any], fire: int) -> None:
        super().__init__(env)
        self.fire, self.lives = fire, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        observation, _, _, _, info = self.env.step(self.fire)
        self.lives = info["lives"]
        return observation, info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if 0 < info["lives"] < self.lives and not terminated and not truncated:
            observation, more, terminated, truncated, info = self.env.step(self.fire)
            reward = float(reward) + float(more)
        self.lives = info["lives"]
        return observation, reward, terminated, truncated, info


def preprocessed(env: Any, preset: bool | Mapping[str, Any]) -> Any:
    options = preset if isinstance(preset, Mapping) else {}
    for name, value in options.items():
        if name not in ("episodic_life", "fire_reset") or not isinstance(value, bool):
            raise Misfit(
                f"env.atari has {name} = {value!r}; it takes episodic_life and fire_reset, true or false"
            )
    importlib.import_module("cv2").setNumThreads(1)
    meanings = env.unwrapped.get_action_meanings()
    env = gymnasium.wrappers.AtariPreprocessing(env)
    if options.get("fire_reset") and "FIRE" in meanings:
        env = FireReset(env, meanings.index("FIRE"))
    return EpisodicLife(env) if options.get("episodic_life") else env
