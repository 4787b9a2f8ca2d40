"""The bridge's side of `algorithm.name = "module:Class"`."""

import importlib.util
import json
import socket
import sys
from contextlib import suppress
from typing import Any

from .. import algorithms, framing, graph
from ..bridge import explain
from ..errors import Misfit
from ..paths import named
from .algorithm import Algorithm
from .options import Option


def stand_in_for_package() -> None:
    """Where Troupe is not installed, the modules that the program carries serve."""
    if importlib.util.find_spec("troupe"):
        return
    package = sys.modules[__name__.partition(".")[0]]
    vars(package).update(Algorithm=Algorithm, Option=Option)
    sys.modules |= {"troupe": package, "troupe.graph": graph, "troupe.algorithms": algorithms}


def serve_class(connection: socket.socket, name: str) -> None:
    stand_in_for_package()
    try:
        kind: Any = named(name)
        if not isinstance(kind, type) or not hasattr(kind, "_serve"):
            raise Misfit("it is no class that derives from troupe.Algorithm")
    except Exception as error:
        framing.receive(connection)
        reply = json.dumps(["raise", f"cannot use the algorithm {name}: {explain(error)}"])
        return framing.send(connection, framing.OK, reply.encode())
    with suppress(ConnectionError):
        while True:
            kind._serve(connection)
