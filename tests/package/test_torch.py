import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
import troupe

HAS_EXTRA = importlib.util.find_spec("torch") is not None


@pytest.mark.skipif(HAS_EXTRA, reason="PyTorch is installed")
def test_without_the_extra_an_encoder_is_refused():
    with pytest.raises(ValueError, match="pip install torch"):
        troupe.train("CartPole-v1", steps=100, settings={"model.torch": lambda space: None}, out="run")
    assert not Path("run").exists()


@pytest.mark.skipif(not HAS_EXTRA, reason="needs the extra `torch`")
def test_the_tutorial_runs_with_its_encoder():
    page = (Path(__file__).parent.parent.parent / "docs/tutorial.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    checks = """
assert troupe.evaluate(policy, Corridor(9))["episode_return"] > 0.9
run.video("own.mp4")
import shutil
assert troupe.load(shutil.copytree(run.folder, "copy")).predict([3.0])[0] == 1
ranking = troupe.sweep(lambda: Corridor(9), steps=5000, settings={"model.torch": Encoder}, seeds=1,
                       vary={"algorithm.gamma": [0.9, 0.99]})
assert troupe.load(ranking[0]["runs"][0]).predict([3.0], deterministic=False)[0] in (0, 1)
"""
    subprocess.run([sys.executable, "-c", "\n".join([blocks[0], blocks[-1], checks])], check=True)
