"""The `troupe` program that the package carries."""

import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import paths
from .author import Author

PROGRAM = Path(__file__).parent / "bin" / "troupe"
BAD_USAGE, SIGNALLED = 2, 128
LOOK_SECONDS = 0.02


class TrainingError(RuntimeError):
    """The run failed. If its environment raised an exception, the text has that traceback."""


def torch_variables() -> dict[str, str]:
    """The libtorch module is a package of its own, and works only with the PyTorch that it was built for."""
    if "TROUPE_TORCH_MODULE" in os.environ:
        return {}
    backend, torch = importlib.util.find_spec("troupe_torch"), importlib.util.find_spec("torch")
    if not backend or not backend.origin:
        advice = "its backend is a second wheel; install the troupe_rl_torch wheel that came with this one"
        return {"TROUPE_WITHOUT_TORCH": advice}
    needed = importlib.import_module("troupe_torch").TORCH_VERSION
    try:
        found = metadata.version("torch").partition("+")[0]
    except metadata.PackageNotFoundError:
        found = "missing"
    if found != needed or not torch or not torch.origin:
        return {"TROUPE_WITHOUT_TORCH": f"Python's PyTorch is {found}; run: pip install torch=={needed}"}
    return {
        "TROUPE_TORCH_MODULE": str(Path(backend.origin).with_name("libtroupe_torch.so")),
        "TROUPE_LIBTORCH": str(Path(torch.origin).with_name("lib").joinpath("libtorch.so").resolve()),
    }


def program_variables() -> dict[str, str]:
    """conda's libtorch needs the newer C++ library beside it, and a process has only one."""
    variables = torch_variables()
    newer = Path(variables.get("TROUPE_LIBTORCH", "/")).parent / "libstdc++.so.6"
    if newer.exists() and not re.search("[ :]", str(newer)):
        variables["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {newer}".strip()
    return variables


def main() -> None:
    """The command. Environments run in this interpreter, unless TROUPE_PYTHON names another."""
    os.environ.setdefault("TROUPE_PYTHON", sys.executable)
    os.environ.update(program_variables())
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["troupe", *sys.argv[1:]])


class Lines:
    """Those that another process has added to a file."""

    def __init__(self, file: Path) -> None:
        file.touch()
        self.file, self.read_to = file, 0

    def __iter__(self) -> Iterator[bytes]:
        with self.file.open("rb") as lines:
            lines.seek(self.read_to)
            while (line := lines.readline()).endswith(b"\n"):
                self.read_to += len(line)
                yield line[:-1]

    def unfinished(self) -> bytes:
        """What follows the lines that have been read."""
        with self.file.open("rb") as lines:
            lines.seek(self.read_to)
            return lines.read()


class Listener:
    """What follows the program. deploy/cli/events.hpp lists the events."""

    wants_episodes = False
    going = True
    """The program is stopped, as by Ctrl-C, once this is false."""

    def show(self, text: str) -> None:
        """What the program logs, and what environments print."""

    def on_event(self, kind: str, content: Any) -> None:
        """Any but those of the log."""


def call(*words: object, listener: Listener | None = None, author: Author | None = None) -> str | None:
    """Runs the program, and returns what it printed: nothing if the listener stopped it first.

    It is stopped when anything is raised too, and is waited for.
    """
    listener, errors = listener or Listener(), list[str]()

    def catch_up() -> None:
        for line in printed:
            listener.show(line.decode(errors="replace"))
        for line in events:
            ((kind, content),) = json.loads(paths.with_raw_bytes(line.decode())).items()
            if kind == "error":
                errors.append(content)
            elif kind in ("log", "warning"):
                text = f"warning: {content}" if kind == "warning" else content
                listener.show(re.sub(r"[\x00-\x09\x0b-\x1f\x7f\udc80-\udcff]", " ", text))
            else:
                listener.on_event(kind, content)

    variables = {
        **os.environ,
        **program_variables(),
        "TROUPE_PYTHON": sys.executable,
        "TROUPE_AUTHOR": author.address if author else "",
        paths.CALLER: paths.describe_caller(),
    }
    with tempfile.TemporaryDirectory() as scratch:
        result, printed, events = (
            Path(scratch, "result"),
            Lines(Path(scratch, "log")),
            Lines(Path(scratch, "events")),
        )
        command = [str(PROGRAM), *map(str, words), f"--parent={os.getpid()}", f"--events={events.file}"]
        with result.open("wb") as stdout, printed.file.open("ab") as stderr:
            process = subprocess.Popen(
                command + (["--episode-events"] if listener.wants_episodes else []),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=variables,
                start_new_session=True,
            )
        try:
            while process.poll() is None and listener.going:
                catch_up()
                if author:
                    author.answer(LOOK_SECONDS)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(LOOK_SECONDS)
        finally:
            stopped_here = process.poll() is None
            stop(process)
        catch_up()
        if last := printed.unfinished():
            listener.show(last.decode(errors="replace"))
        status = process.returncode
        if status == 0 or (stopped_here and status in (SIGNALLED + signal.SIGTERM, -signal.SIGTERM)):
            return result.read_text() or None
        if status < 0 or status > SIGNALLED:
            name = signal.Signals(abs(status) % SIGNALLED).name
            raise TrainingError(f"troupe was stopped by {name} before it had finished; it can be resumed")
        # What is wrong with the arguments is found before there are events.
        reason = errors[-1] if errors else printed.file.read_text(errors="replace")[-2000:].strip()
    if author:
        author.raise_if_blamed(reason)
    is_bad_usage = status == BAD_USAGE and "Traceback (most recent call last)" not in reason
    raise (ValueError if is_bad_usage else TrainingError)(reason or f"troupe ended with status {status}")


def stop(process: "subprocess.Popen[bytes]") -> None:
    """It saves a checkpoint first, unless Ctrl-C comes again."""
    try:
        process.terminate()
        process.wait()
    finally:
        process.kill()
        process.wait()
