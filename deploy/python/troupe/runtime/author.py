"""Lets the program call an algorithm's methods in this process, where the user can debug them."""

import select
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .. import framing
from ..authoring.algorithm import Algorithm
from ..authoring.serving import at_users_line

LONGEST_ADDRESS = 100


class Author:
    """net/python/asio_python_author.cpp connects for each method, and first asks for a class by its name."""

    def __init__(self, classes: Mapping[str, type[Algorithm]], listening: socket.socket) -> None:
        self.classes, self.listening, self.address = classes, listening, listening.getsockname()
        self.raised: list[BaseException] = []

    def answer(self, seconds: float) -> None:
        """If it is called within that time."""
        if select.select([self.listening], [], [], seconds)[0]:
            with self.listening.accept()[0] as connection, suppress(ConnectionError):
                kind = self.classes.get(framing.receive(connection).decode())
                framing.send(connection, framing.OK, b"here" if kind else b"")
                if kind and (error := kind._serve(connection)):
                    self.raised.append(error)

    def raise_if_blamed(self, reason: str) -> None:
        for error in reversed(self.raised):
            if at_users_line(error) in reason:
                raise error


def name_of(algorithm: object) -> str:
    if isinstance(algorithm, Algorithm):
        raise TypeError(f"give the class {type(algorithm).__name__} itself, and its options in settings")
    if not isinstance(algorithm, type) or not issubclass(algorithm, Algorithm):
        raise TypeError(
            f"an algorithm is a name, or a class that derives from troupe.Algorithm, not {algorithm!r}"
        )
    return vars(algorithm).get("_built_in") or f"{algorithm.__module__}:{algorithm.__qualname__}"


@contextmanager
def author_of(*algorithms: "str | type[Algorithm] | None") -> Iterator[Author | None]:
    classes: dict[str, type[Algorithm]] = {}
    for kind in algorithms:
        if isinstance(kind, type) and classes.setdefault(name_of(kind), kind) is not kind:
            raise ValueError(f"two classes are named {name_of(kind)}; give each its own __qualname__")
    if not classes:
        yield None
        return
    parent = tempfile.gettempdir()
    # Only this user can enter the folder.
    with (
        tempfile.TemporaryDirectory(
            dir=parent if len(parent.encode()) < LONGEST_ADDRESS - 20 else "/tmp"
        ) as folder,
        socket.socket(socket.AF_UNIX) as listening,
    ):
        listening.bind(str(Path(folder, "class")))
        listening.listen()
        yield Author(classes, listening)
