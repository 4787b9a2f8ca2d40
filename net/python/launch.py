"""The program that Troupe gives to `python -c`. It is sent the package's modules, and runs the bridge."""

import gc
import importlib
import importlib.machinery
import json
import os
import signal
import socket
import sys
import time
import types
from typing import Any

# Not the name that pip installs, so that the user's own version of the package stays apart.
PACKAGE = "_troupe"


class Carried:
    """A finder and a loader."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = {f"{PACKAGE}.{name}": text for name, text in sources.items()}
        self.packages = {name.rpartition(".")[0] for name in self.sources} - {""}
        self.sources |= dict.fromkeys(self.packages, "")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        known = name in self.sources
        return importlib.machinery.ModuleSpec(name, self, is_package=name in self.packages) if known else None

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), module.__dict__)


def start_sweeper() -> None:
    """If Troupe is killed, the kernel kills this process, but not those that its environments started."""
    parent = os.getpid()
    if os.fork() == 0:
        os.closerange(0, 5)
        while os.getppid() == parent:
            time.sleep(0.5)
        os.killpg(parent, signal.SIGKILL)
        os._exit(0)


if __name__ == "__main__":
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        sys.exit("Troupe needs Python 3.10 or later, and this is " + sys.version.split()[0])
    # A scheduler may warn every process of a job. Troupe ends this one once it has saved.
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU):
        signal.signal(number, lambda *_: None)
    # Imports leave little garbage, and looking for it takes a quarter of their time.
    gc.set_threshold(200_000)
    start_sweeper()
    connection = socket.socket(fileno=3)
    connection.set_inheritable(False)
    size = int.from_bytes(connection.recv(4, socket.MSG_WAITALL), "little")
    sys.meta_path.append(Carried(json.loads(connection.recv(size, socket.MSG_WAITALL))))
    importlib.import_module(PACKAGE + ".bridge").main(connection)
