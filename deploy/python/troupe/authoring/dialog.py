"""One call of a method, as Python sees it. algorithms/recorded/ is the other side.

Troupe prompts with {"run": METHOD, "with": ARGUMENTS}. The method replies with a call, as [OPERATION,
*ARGUMENTS], and is prompted with {"got": RESULT} or {"error": TEXT}, until it replies ["return", RESULT] or
["raise", TEXT]. Within a call, Troupe may run a layer in the same way, by its number. What Troupe makes stays
there: it comes as {KIND: NUMBER}, and is named as {"#": NUMBER}.
"""

import difflib
import json
import math
import numbers
import socket
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from .. import framing

T = TypeVar("T")


class GraphError(ValueError):
    """An algorithm's method has asked for what the graph cannot do."""


class Handle:
    """Something that Troupe holds, for as long as the method that got it runs."""

    kinds: ClassVar[dict[str, type["Handle"]]] = {}
    __slots__ = ("_dialog", "_number")
    _dialog: "Dialog"
    _number: int

    def __init_subclass__(cls) -> None:
        Handle.kinds.setdefault(cls.__name__, cls)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._dialog.method}>"

    def __deepcopy__(self, _: object) -> "Handle":
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            own = [one for one in dir(type(self)) if not one.startswith("_")]
            near = "".join(f"; did you mean {one}?" for one in difflib.get_close_matches(name, own, 1))
            hint = (
                "; operations on a value are functions of troupe.graph"
                if type(self).__name__ == "Value"
                else ""
            )
            raise AttributeError(f"a {type(self).__name__} has no {name!r}{near or hint}")

    def _become(self, made: "Handle") -> None:
        self._dialog, self._number = made._dialog, made._number


class Dialog:
    def __init__(self, connection: socket.socket, method: str) -> None:
        self.connection, self.method = connection, method
        self.layers: list[Callable[..., Any]] = []

    def call(self, operation: str, *arguments: Any) -> Any:
        self.reply(operation, *arguments)
        while "run" in (prompt := json.loads(framing.receive(self.connection))):
            self.reply("return", self.layers[prompt["run"]](*self.decoded(prompt["with"])))
        if "error" in prompt:
            raise GraphError(prompt["error"])
        return self.decoded(prompt["got"])

    def reply(self, word: str, *arguments: Any) -> None:
        text = json.dumps([word, *map(self.encoded, arguments)])
        framing.send(self.connection, framing.OK, text.encode())

    def encoded(self, given: Any) -> Any:
        if isinstance(given, Handle):
            if given._dialog is not self:
                raise GraphError(
                    f"{given!r} means nothing in a later call; pass values on with g.define and g.column"
                )
            return {"#": given._number}
        if isinstance(given, np.ndarray | np.generic):
            return self.encoded(given.tolist())
        if given is None or isinstance(given, bool | str):
            return given
        if isinstance(given, numbers.Integral):
            return int(given)
        if isinstance(given, numbers.Real):
            if math.isnan(given):
                raise GraphError("no number in a graph may be NaN")
            return {"infinity": 1 if float(given) > 0 else -1} if math.isinf(given) else float(given)
        if isinstance(given, list | tuple | range):
            return [self.encoded(item) for item in given]
        raise TypeError(f"the graph takes its own values, numbers and lists, and no {type(given).__name__}")

    def decoded(self, got: Any) -> Any:
        if isinstance(got, list):
            return [self.decoded(item) for item in got]
        if not isinstance(got, dict):
            return got
        ((kind, number),) = got.items()
        if kind == "infinity":
            return number * math.inf
        handle = object.__new__(Handle.kinds[kind])
        handle._dialog, handle._number = self, number
        return handle


running: ContextVar[Dialog | None] = ContextVar("running", default=None)


def current() -> Dialog:
    if (dialog := running.get()) is None:
        raise RuntimeError("the graph can be used only in an algorithm's methods, while Troupe records them")
    return dialog


def call(operation: str, *arguments: Any) -> T:  # type: ignore[type-var]
    """Its result is of whatever type the caller declares."""
    result: T = current().call(operation, *arguments)
    return result


def perform(operation: str, *arguments: Any) -> None:
    current().call(operation, *arguments)
