"""The Python package, as pip installs it."""

import shutil
import subprocess
import sys

import pytest


def pip(*words):
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "-q",
            *map(str, words),
            "--no-deps",
            "--no-index",
            "--no-build-isolation",
        ],
        check=True,
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_is_typed(troupe, tmp_path, source):
    package = shutil.copytree(troupe.root / "deploy/python", tmp_path / "checkout/deploy/python")
    if source == "wheel":
        pip("wheel", package, "-w", tmp_path)
        (origin,) = tmp_path.glob("*.whl")
    else:
        git = [
            "git",
            "-C",
            tmp_path / "checkout",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
        ]
        for words in [["init", "-q"], ["add", "."], ["commit", "-qm", "All"]]:
            subprocess.run([*git, *words], check=True)
        origin = f"git+file://{tmp_path}/checkout#subdirectory=deploy/python"
    pip("install", origin, "--target", tmp_path / "site")

    def python(*words):
        return subprocess.run(
            [sys.executable, *words],
            env={"PYTHONPATH": str(tmp_path / "site")},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        ).stdout

    code = "import importlib.metadata as m, troupe.bridge; print('troupe', m.version('troupe-client'))"
    assert python("-c", code) == troupe("--version").stdout
    assert 'expected "int"' in python("-m", "mypy", "-c", "import troupe; troupe.Start('one', [0])")
