import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("TROUPE_PYTHON", raising=False)


@pytest.fixture
def command():
    def run(*words, status=0, **options):
        entry = [sys.executable, "-c", "from troupe.runtime.command import main; main()"]
        done = subprocess.run(
            [*entry, *map(str, words)], capture_output=True, text=True, timeout=300, **options
        )
        assert done.returncode == status, done.stderr
        return done

    return run
