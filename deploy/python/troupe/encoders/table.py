"""What each ATen operation becomes in a record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from .record import Record
from .values import Value, lifted, row_of

Lowering = TypeVar("Lowering", bound=Callable[..., Any])


@dataclass(frozen=True)
class Result:
    """What an operation is to give."""

    record: Record
    described: Any  # A tensor with no numbers, or several.
    operation: Any = None

    @property
    def whole(self) -> Any:
        return self.described[0] if isinstance(self.described, (tuple, list)) else self.described

    @property
    def shape(self) -> tuple[int, ...]:
        return row_of(self.whole.shape)[0]

    def value(self, given: Any) -> Value:
        return lifted(self.record, given)

    def filled(self, given: Any) -> Value:
        """Broadcast to this shape."""
        value = self.value(given)
        shape, batch = row_of(self.whole.shape)
        return value.expanded(shape, value.batch or batch)


# By an operation's name, or by that and its overload. Each takes a `Result`, and then the operation's
# arguments in their order. Its first tensor is a `Value`, and others may be constants. It may raise
# `Lacking`.
LOWERINGS: dict[str, Callable[..., Any]] = {}
# Those that are not to be taken apart first.
WHOLE: set[str] = set()


def lowers(*names: str, whole: bool = False) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        WHOLE.update(names if whole else ())
        return lowering

    return register
