"""Gives each copy of an environment its own state of `random` and of NumPy's global generator.

What it draws then does not depend on which copies share its process. Swapping states takes time, so after a
copy's first steps that is done only for resets, and for the generators that those steps drew from.
"""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .agents import Slot
from .games import Game
from .spaces import Row

WATCHED_STEPS = 512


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
    """One copy's state of one generator."""

    def __init__(self, of: Global) -> None:
        self.of, self.state = of, of.fresh()
        self.after_reset = of.position(self.state)
        self.is_used_in_steps = False

    def note_steps(self) -> None:
        self.is_used_in_steps |= bool(self.of.position(self.state) != self.after_reset)


class Guarded:
    """Stands before a game. `step` becomes the game's own once it needs no guard."""

    def __init__(self, game: Game, generators: Sequence[Global], for_good: bool) -> None:
        self.game = game
        self.all = self.for_steps = [Own(generator) for generator in generators]
        self.steps_watched = -1 if for_good else WATCHED_STEPS
        self.seed = 0
        self.step = self.guarded_step

    def reset(self, seed: int | None, slots: Sequence[Slot]) -> None:
        watched = self.all if self.steps_watched > 0 else []
        for own in watched:
            own.note_steps()
        for own in self.all:
            own.of.enter(own.state)
            if seed is not None:
                own.of.seed(seed)
                self.seed = seed
        self.game.reset(seed, slots)
        for own in self.all:
            own.state = own.of.leave(own.state)
        for own in watched:
            own.after_reset = own.of.position(own.state)

    def guarded_step(self, actions: Sequence[Row], slots: Sequence[Slot]) -> bool:
        for own in self.for_steps:
            own.of.enter(own.state)
        is_over = self.game.step(actions, slots)
        for own in self.for_steps:
            own.state = own.of.leave(own.state)
        self.steps_watched -= 1
        if self.steps_watched == 0:
            self.relax()
        return is_over

    def relax(self) -> None:
        for own in self.all:
            own.note_steps()
            if not own.is_used_in_steps:
                own.of.open_up(self.seed + 1)
        self.for_steps = [own for own in self.all if own.is_used_in_steps]
        if not self.for_steps:
            self.step = self.game.step
