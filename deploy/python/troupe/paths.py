"""Where the bridge imports from. It imports only the standard library."""

import functools
import importlib
import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from .errors import Misfit

# `troupe.train` and its kin say in this where their own process imports from.
CALLER = "TROUPE_CALLER"
# As `with_escaped_bytes` in core/support/text.hpp writes a byte, and as Python does in a file's name.
ESCAPES = {0x10FF00 + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}


def with_raw_bytes(text: str) -> str:
    return text.translate(ESCAPES)


def as_json(value: Any, indent: int | None = None) -> str:
    """With such bytes escaped again."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return text.translate({raw: escaped for escaped, raw in ESCAPES.items()})


def describe_caller() -> str:
    return json.dumps(
        {"prefix": sys.prefix, "base": sys.base_prefix, "path": list(map(os.path.abspath, sys.path))}
    )


def callers_folders() -> list[str]:
    """Another interpreter has packages of its own, and gets only the folders of the user's modules."""
    caller = json.loads(os.environ.get(CALLER) or '{"prefix": "", "path": []}')
    if caller["prefix"] == sys.prefix:
        return list(caller["path"])
    return [
        folder
        for folder in caller["path"]
        if not {"site-packages", "dist-packages"} & set(folder.split(os.sep))
        and not folder.startswith(os.path.join(caller["base"], sys.platlibdir, "python"))
    ]


def named(name: str) -> Any:
    module, _, attributes = name.partition(":")
    loaded = importlib.import_module(module)
    try:
        return functools.reduce(getattr, attributes.split("."), loaded)
    except AttributeError:
        raise Misfit(f"the module {module} has no {attributes!r}") from None


def set_up(task: Mapping[str, Any]) -> None:
    """The current folder counts only where a module is named, since it may be somebody else's run."""
    names_module = any(task.get(key) for key in ("factory", "wrappers", "callable")) or ":" in task.get(
        "id", ""
    )
    sys.path[:0] = [*task.get("python_path", []), *([""] if names_module else []), *callers_folders()]
