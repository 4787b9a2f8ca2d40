"""Lays the package out as its wheel does, and runs its tests. `./run wheel` runs them on a real one."""

import os
import shutil
import subprocess
import sys

import pytest


@pytest.mark.unsanitized
def test_the_python_package(troupe, tmp_path):
    shutil.copytree(troupe.root / "deploy/python/troupe", tmp_path / "troupe")
    subprocess.run(
        ["cmake", "--install", troupe.bin.parent, "--component", "python", "--prefix", tmp_path], check=True
    )
    tests = troupe.root / "tests/package"
    words = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", os.devnull, f"--confcutdir={tests}", tests]
    subprocess.run(
        [sys.executable, *words], env={**os.environ, "PYTHONPATH": str(tmp_path)}, cwd=tmp_path, check=True
    )
