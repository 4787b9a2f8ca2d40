"""The callables that `troupe.train` was given. Troupe names a file only from a folder that is trusted."""

import pickle
import re
from functools import cache
from pathlib import Path
from typing import Any

from .errors import Misfit

FACTORY, ENCODER = "troupe.pickled:environment", "troupe.pickled:encoder"
KEYS = {"environment": "env.factory", "encoder": "model.torch"}


def spare_file_in(folder: Path, name: str) -> Path:
    """For a folder where the usual name is taken by a file of the user's."""
    return folder / f"{name}.troupe.pickle"


def file_in(folder: Path, name: str) -> Path:
    """As in core/config/pickles.cpp."""
    spare = spare_file_in(folder, name)
    return spare if spare.exists() else folder / f"{name}.pickle"


def essence(code: bytes) -> bytes:
    """Without the ids that cloudpickle gives classes anew in each process."""
    return re.sub(rb"\x8c [0-9a-f]{32}", b"", code)


@cache
def load(name: str, file: str) -> Any:
    if not file:
        raise Misfit(
            f"the {name} is a callable that was given to troupe.train, and no trusted folder has its "
            f"{name}.pickle; add --trust, or give another with --set {KEYS[name]}=module:name"
        )
    return pickle.loads(Path(file).read_bytes())
