"""The `troupe` program that the package carries."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from .. import paths

PROGRAM = Path(__file__).parent / "bin" / "troupe"
BAD_USAGE, SIGNALLED = 2, 128


class TrainingError(RuntimeError):
    """The run failed. If its environment raised an exception, the text has that traceback."""


def torch_variables() -> dict[str, str]:
    """The libtorch module works only with the version of PyTorch that it was built for."""
    built_for = PROGRAM.parents[1] / "lib" / "torch-version.txt"
    if "TROUPE_TORCH_MODULE" in os.environ:
        return {}
    if not built_for.exists():
        return {"TROUPE_WITHOUT_TORCH": "this package was built without it"}
    try:
        found = metadata.version("torch").partition("+")[0]
    except metadata.PackageNotFoundError:
        found = "missing"
    if found == (needed := built_for.read_text()):
        return {}
    advice = f"Python's PyTorch is {found}; install the extra `torch`, or: pip install torch=={needed}"
    return {"TROUPE_WITHOUT_TORCH": advice}


def main() -> None:
    """The command. Environments run in this interpreter, unless TROUPE_PYTHON names another."""
    os.environ.setdefault("TROUPE_PYTHON", sys.executable)
    os.environ.update(torch_variables())
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["troupe", *sys.argv[1:]])


def call(
    *words: object,
    watch: Callable[[], bool] = lambda: True,
    shown: Callable[[str], object] = lambda line: None,
) -> str | None:
    """Runs the program, and returns what it printed: nothing if `watch` stopped it first.

    It is stopped as by Ctrl-C when `watch` returns False or anything is raised, and is waited for. `shown`
    gets each line of its log.
    """
    variables = {
        **os.environ,
        **torch_variables(),
        "TROUPE_PYTHON": sys.executable,
        paths.CALLER: paths.describe_caller(),
    }
    command = [str(PROGRAM), *map(str, words), f"--parent={os.getpid()}"]
    with tempfile.TemporaryDirectory() as scratch:
        result, log = Path(scratch, "result"), Path(scratch, "log")
        with result.open("wb") as stdout, log.open("wb") as stderr:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=variables,
                start_new_session=True,
            )
        with log.open("rb") as written:
            unfinished = b""
            try:
                while process.poll() is None and watch():
                    *lines, unfinished = (unfinished + written.read()).split(b"\n")
                    for line in lines:
                        shown(line.decode(errors="replace"))
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.02)
            finally:
                stopped_here = process.poll() is None
                stop(process)
            for line in (unfinished + written.read()).splitlines():
                shown(line.decode(errors="replace"))
        status = process.returncode
        if status == 0 or (stopped_here and status in (SIGNALLED + signal.SIGTERM, -signal.SIGTERM)):
            return result.read_text() or None
        if status < 0 or status > SIGNALLED:
            name = signal.Signals(abs(status) % SIGNALLED).name
            raise TrainingError(f"troupe was stopped by {name} before it had finished; it can be resumed")
        reason = (
            ("\n" + log.read_text(errors="replace"))
            .rpartition("\ntroupe: ")[2]
            .strip()
            .replace("\n    ", "\n")
        )
    is_bad_usage = process.returncode == BAD_USAGE and "Traceback (most recent call last)" not in reason
    raise (ValueError if is_bad_usage else TrainingError)(
        reason or f"troupe ended with status {process.returncode}"
    )


def stop(process: "subprocess.Popen[bytes]") -> None:
    """It saves a checkpoint first, unless Ctrl-C comes again."""
    try:
        process.terminate()
        process.wait()
    finally:
        process.kill()
        process.wait()
