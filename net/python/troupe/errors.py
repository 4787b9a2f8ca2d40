"""What the bridge reports without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class Misfit(ValueError):
    """A value does not suit its space, or a space or a file does not suit Troupe."""


@contextmanager
def refusing(refusal: str) -> Iterator[None]:
    """A library raises errors of any type for a damaged file, and seldom says which file or column."""
    try:
        yield
    except (Misfit, ImportError):
        raise
    except Exception as error:
        raise Misfit(f"{refusal}: {error}") from None
