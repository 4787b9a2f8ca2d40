"""What the bridge reports without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class Misfit(ValueError):
    """A value does not suit its space, or a space or a file does not suit Troupe."""


class NoSteps(Misfit):
    """A file is no data set at all, as settings and notes in a folder of data are not."""


@contextmanager
def plainly() -> Iterator[None]:
    """Whatever reading a data set raises is the file's fault, so it gets no traceback."""
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        raise Misfit(str(error) or type(error).__name__) from error


@contextmanager
def refusing(refusal: str) -> Iterator[None]:
    """A library raises errors of any type for a damaged file, and seldom says which file or column."""
    try:
        yield
    except (Misfit, ImportError):
        raise
    except Exception as error:
        raise Misfit(f"{refusal}: {error}") from None
