"""Fixtures for the tests that use the built programs as a user would."""

import fcntl
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from scenarios import SCENARIOS, attempt

ROOT = Path(__file__).parent.parent
BIN = Path(os.environ.get("TROUPE_BIN", ROOT / "build" / "bin"))


class Troupe:
    root = ROOT
    bin = BIN
    sanitized = "ASAN_OPTIONS" in os.environ  # Freed memory is then held back, so growth means nothing.

    def command(self, *args, **settings):
        """Settings are given as stop__env_steps=100."""
        overrides = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
        return [str(BIN / "troupe"), *map(str, args), *overrides]

    def __call__(self, *args, status=0, input=None, cwd=None, **settings):
        done = subprocess.run(
            self.command(*args, **settings),
            input=input,
            cwd=cwd,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=900,
        )
        assert status in (None, done.returncode), done.stderr
        return done

    def example(self, name):
        return ROOT / "examples" / f"{name}.toml"

    def train(self, name, out, *args, **settings):
        return json.loads(self("train", self.example(name), "--out", out, *args, **settings).stdout)

    def learns(self, name, *settings, config=lambda: None):
        """By the median of seeds 1 to 3. The third is needed only if the others disagree."""

        def on(seed):
            return attempt(BIN, name, [*settings, f"seed={seed}"], SCENARIOS[name].brief, config())

        with ThreadPoolExecutor(2) as pool:
            attempts = list(pool.map(on, [1, 2]))
        if attempts[0].met != attempts[1].met:
            attempts.append(on(3))
        assert attempts[-1].met, [one.score for one in attempts]

    def act(self, run, *requests, **options):
        done = self("act", run, input="".join(json.dumps(request) + "\n" for request in requests), **options)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def metrics(self, run):
        return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture(scope="session", autouse=True)
def own_state(tmp_path_factory):
    """Which runs are trusted is kept apart from the user's own record."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def one_core(monkeypatch):
    """For tests of learning, whose results the cores do not change. Tests run side by side, so a second
    thread or process would only cost time."""
    monkeypatch.setenv("TROUPE_CORES", "1")


@pytest.fixture(scope="session")
def troupe():
    return Troupe()


@pytest.fixture(scope="session")
def trained(troupe, tmp_path_factory):
    """The run folder of an example, which is trained when it is first asked for."""
    folder = tmp_path_factory.mktemp("runs with spaces é")

    def run_of(name):
        if not (folder / name).exists():
            troupe.train(name, folder / name)
        return folder / name

    return run_of


@pytest.fixture
def library(tmp_path):
    """A shared library of some lines of C."""

    def build(name, source):
        file = tmp_path / f"lib{name}.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", file], input=source, text=True, check=True
        )
        return file

    return build


@pytest.fixture
def disk(library, tmp_path):
    """With these `variables`, a program's disk is full while the file `full` exists. A first write still goes
    in part, as on a real one."""
    full = tmp_path / "disk is full"
    source = f"""
        #include <errno.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        ssize_t write(int file, const void* bytes, size_t count) {{
          static int is_spent;
          struct stat status;
          int is_regular = file > 2 && fstat(file, &status) == 0 && S_ISREG(status.st_mode);
          if (is_regular && access("{full}", F_OK) == 0) {{
            if (is_spent) return errno = ENOSPC, -1;
            is_spent = 1, count = (count + 1) / 2;
          }}
          return syscall(SYS_write, file, bytes, count);
        }}"""
    return SimpleNamespace(full=full, variables={"LD_PRELOAD": str(library("disk", source))})


@pytest.fixture
def example_ports(troupe):
    """The examples' clusters listen on fixed ports, so the tests that start one take turns."""
    with troupe.example("cluster_impala").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
