"""Runs a class's methods as Troupe asks for them."""

import json
import socket
import traceback
from typing import TYPE_CHECKING

from .. import framing
from ..bridge import is_ours
from .dialog import Dialog, running

if TYPE_CHECKING:
    from .algorithm import Algorithm


def at_users_line(error: BaseException) -> str:
    """Its traceback, without this package's frames."""
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if not is_ours(frame)]
    lines = [*traceback.StackSummary.extract(frames).format(), *traceback.format_exception_only(error)]
    return "Traceback (most recent call last):\n" + "".join(lines).rstrip()[-8000:]


def serve_method(connection: socket.socket, kind: "type[Algorithm]") -> BaseException | None:
    """Returns what the method raised, which Troupe has been told."""
    prompt = json.loads(framing.receive(connection))
    dialog = Dialog(connection, prompt["run"])
    token = running.set(dialog)
    try:
        # A new object for each, so that no method can depend on another's having run.
        method = kind._declaration if dialog.method == "declare" else getattr(kind(), dialog.method)
        dialog.reply("return", method(*dialog.decoded(prompt["with"])))
    except ConnectionError:
        raise
    except Exception as error:
        dialog.reply("raise", f"in {dialog.method} of {kind.__qualname__}:\n{at_users_line(error)}")
        return error
    finally:
        running.reset(token)
    return None
