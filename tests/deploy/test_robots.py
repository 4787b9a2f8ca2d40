"""docs/robots.md, command by command and at full length."""

import json
import re
import shlex
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.usefixtures("one_core")

# It reads the sensors' numbers, and writes the motors'.
MAIN = """
#include <stdio.h>
int main(void) {
  float sensors[2], motors[2];
  start_episode();
  while (scanf("%f %f", sensors, sensors + 1) == 2 && control(sensors, motors) == ROVER_OK)
    printf("%.9g %.9g\\n", motors[0], motors[1]);
}
"""


@pytest.mark.unsanitized
def test_the_way_from_a_simulator_to_a_robot(troupe, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPE_PYTHON", sys.executable)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(troupe.root / "examples")
    page = (troupe.root / "docs/robots.md").read_text().partition("## Results")[0]
    for block in re.findall(r"```sh\n(.*?)```", page, flags=re.DOTALL):
        script = block.replace("./run ", shlex.quote(str(troupe.bin / "troupe")) + " ")
        subprocess.run(["sh", "-ec", script], check=True, timeout=900)

    def score(run):
        return json.loads(troupe("eval", run, "--episodes", 256, evaluation__env="").stdout)["episode_return"]

    teacher, student, tuned = map(score, ["runs/teacher", "runs/student", "runs/tuned"])
    assert teacher > 85
    assert min(student, tuned) > 0.9 * teacher

    (tmp_path / "robot.c").write_text(re.search(r"```c\n(.*?)```", page, flags=re.DOTALL)[1] + MAIN)
    subprocess.run("aarch64-linux-gnu-gcc -O2 -static robot.c rover.c -lm -o robot", shell=True, check=True)
    readings = np.float32(0.5 + 0.01 * np.random.default_rng(0).normal(size=(30, 2)).cumsum(0))
    given = "\n".join(f"{x} {y}" for x, y in readings)
    motors = subprocess.check_output(["qemu-aarch64", "robot"], input=given, text=True)
    histories = readings[np.maximum(np.arange(30)[:, None] + np.arange(-3, 1), 0)]
    replies = troupe.act("runs/tuned", *({"obs": {"policy": own.tolist()}} for own in histories))
    expected = np.array([reply["action"] for reply in replies])
    assert np.loadtxt(motors.splitlines()) == pytest.approx(expected, abs=1e-4)
    (actions,) = onnxruntime.InferenceSession("rover.onnx").run(None, {"obs.policy": histories})
    assert actions == pytest.approx(expected, abs=1e-4)
