"""Gives each copy of an environment its own state of `random` and of NumPy's global generator.

What it draws then does not depend on which copies share its process. Swapping states takes time, so a copy is
watched at first, and afterwards has them swapped only where it has drawn.
"""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .agents import Slot
from .games import Game
from .spaces import Row

WATCHED_STEPS = 512
WATCHED_RESETS = 16


class Global:
    """One of the process's generators. Between guarded calls it has a state that is nobody's own."""

    def __init__(self) -> None:
        self.is_guarded_everywhere = True
        self.shared = self.fresh()
        self.as_left: Any = None

    def fresh(self) -> Any:
        raise NotImplementedError

    def seed(self, seed: int) -> None:
        """Whichever state it has now."""
        raise NotImplementedError

    def enter(self, own: Any) -> None:
        raise NotImplementedError

    def leave(self, own: Any) -> Any:
        """Returns what `own` has become."""
        raise NotImplementedError

    def position(self, state: Any) -> Any:
        """It changes with every draw."""
        raise NotImplementedError

    def shared_position(self) -> Any:
        raise NotImplementedError

    def open_up(self, seed: int) -> None:
        """Before the first call that is not guarded."""
        if self.is_guarded_everywhere:
            self.is_guarded_everywhere = False
            self.seed(seed)
            self.as_left = self.shared_position()

    def was_shared(self) -> bool:
        return not self.is_guarded_everywhere and bool(self.shared_position() != self.as_left)


class PythonGlobal(Global):
    def fresh(self) -> Any:
        return random.getstate()

    def seed(self, seed: int) -> None:
        random.seed(seed)

    def enter(self, own: Any) -> None:
        if not self.is_guarded_everywhere:
            self.shared = random.getstate()
        random.setstate(own)

    def leave(self, own: Any) -> Any:
        reached = random.getstate()
        if not self.is_guarded_everywhere:
            random.setstate(self.shared)
        return reached

    def position(self, state: Any) -> Any:
        return state

    def shared_position(self) -> Any:
        return random.getstate()


class NumpyGlobal(Global):
    def __init__(self) -> None:
        super().__init__()
        # What `np.random.set_bit_generator` does, which came only with NumPy 1.24.
        state: Any = np.random.rand.__self__  # type: ignore[attr-defined]
        self.install = state.__init__

    def fresh(self) -> Any:
        return np.random.MT19937(0)

    def seed(self, seed: int) -> None:
        np.random.seed(seed)

    def enter(self, own: Any) -> None:
        self.install(own)

    def leave(self, own: Any) -> Any:
        self.install(self.shared)
        return own

    def position(self, state: Any) -> Any:
        inner = state.state["state"]
        return inner["pos"], inner["key"].tobytes()

    def shared_position(self) -> Any:
        return self.position(self.shared)


class Own:
    """One copy's state of one generator, and where it has drawn from that."""

    def __init__(self, of: Global) -> None:
        self.of, self.state = of, of.fresh()
        self.seen_at = of.position(self.state)
        self.in_steps = self.in_resets = False

    def has_moved(self) -> bool:
        before, self.seen_at = self.seen_at, self.of.position(self.state)
        return bool(before != self.seen_at)


class Guarded:
    """Stands before a game. `step` and `reset` become the game's own once they need no guard."""

    def __init__(self, game: Game, generators: Sequence[Global], for_good: bool) -> None:
        self.game = game
        self.all = self.for_steps = self.for_resets = [Own(generator) for generator in generators]
        self.steps_left, self.resets_left = (-1, -1) if for_good else (WATCHED_STEPS, WATCHED_RESETS)
        self.seed = 0
        self.step = self.guarded_step

    def guarded_step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        for own in self.for_steps:
            own.of.enter(own.state)
        is_over = self.game.step(actions, slots)
        for own in self.for_steps:
            own.state = own.of.leave(own.state)
        self.steps_left -= 1
        if self.steps_left == 0:
            self.note_steps()
            self.for_steps = self.still_guarded([own for own in self.all if own.in_steps])
            self.step = self.guarded_step if self.for_steps else self.game.step
        return is_over

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        guarded = self.for_resets if seed is None else self.all
        is_watched = self.steps_left > 0 or self.resets_left > 0
        if is_watched:
            self.note_steps()
        for own in guarded:
            own.of.enter(own.state)
            if seed is not None:
                own.of.seed(seed)
                own.state = own.of.leave(own.state)
                own.has_moved()
                own.of.enter(own.state)
        self.seed = self.seed if seed is None else seed
        self.game.reset(seed, slots)
        for own in guarded:
            own.state = own.of.leave(own.state)
        if not is_watched:
            return
        for own in guarded:
            own.in_resets |= own.has_moved()
        self.resets_left -= 1
        if self.resets_left <= 0 and self.steps_left <= 0:
            self.for_resets = self.still_guarded([own for own in self.all if own.in_resets or own.in_steps])

    def note_steps(self) -> None:
        for own in self.for_steps:
            own.in_steps |= own.has_moved()

    def still_guarded(self, kept: list[Own]) -> list[Own]:
        for own in self.all:
            if own not in kept:
                own.of.open_up(self.seed + 1)
        return kept
