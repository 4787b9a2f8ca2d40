"""A policy as one C file gives the actions that the inference library does."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-Werror", "-O1"]
PYTHON = {"env__id": "", "env__python": sys.executable}
# Each has an example and changes to it.
CASES = {
    "dueling atoms": ("cartpole_rainbow", {}),
    "squashed": ("pendulum_sac", {"model__activation": "gelu", "model__gru": 8}),
    "batch norm": ("pendulum_xqc", {}),
    "residual": ("pendulum_ppo", {"model__network": "residual", "model__activation": "silu"}),
    "masked": ("tictactoe_league", {}),
    "an image's frames": ("catch_ppo", {"model__layer_norm": "true"}),
    "LSTM": ("stateless_cartpole_ppo", {}),
    "stacked": ("cartpole_ppo", {"env__frame_stack": 3, "model__activation": "elu"}),
    "nested": ("cartpole_ppo", PYTHON | {"env__factory": "odd_envs:Bandit"}),
    "impala": (
        "cartpole_a2c",
        PYTHON | {"env__factory": "odd_envs:Picture", "model__convolutions": "impala"},
    ),
    "mixed": ("cartpole_ppo", PYTHON | {"env__factory": "simulators:Mixed", "env__history": "{cue=2}"}),
    "sets and ids": (
        "cartpole_ppo",
        PYTHON
        | {"env__factory": "groups:Wager", "env__args__extras": "true", "env__max_entities": 3}
        | {"model__policy_inputs": '["things","critic_id","arm"]', "env__history": '{"arm.camera"=2}'},
    ),
}


def export(troupe, tmp_path, case, name="policy.c"):
    example, settings = CASES[case]
    if "env__factory" in settings:
        settings = settings | {"env__python_path": troupe.root / "tests/net/python"}
    troupe.train(example, tmp_path / "run", stop__updates=30, **settings)
    troupe("export", tmp_path / "run", "-o", tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("case", CASES)
def test_its_self_test_passes_under_sanitizers_and_on_arm(troupe, tmp_path, case):
    source = export(troupe, tmp_path, case)
    for compiler, runner in [
        (["cc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"], []),
        (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
    ]:
        subprocess.run(
            [*compiler, *STRICT, "-DPOLICY_MAIN", source, "-lm", "-o", tmp_path / "test"], check=True
        )
        assert (
            subprocess.run(
                [*runner, tmp_path / "test"], env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
            ).returncode
            == 0
        )


def load(source):
    library = source.with_suffix(".so")
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", source, "-lm", "-o", library], check=True)
    return ctypes.CDLL(library), ctypes.create_string_buffer(1 << 20)


def test_masks_are_obeyed_and_bad_input_changes_nothing(troupe, tmp_path):
    library, memory = load(export(troupe, tmp_path, "masked"))
    rng, action = np.random.default_rng(0), np.zeros(1, np.float32)
    boards, masks = np.float32(rng.integers(3, size=(50, 9))), np.uint8(rng.random((50, 9)) < 0.5)
    masks[:, 4] = 1
    requests = [
        {"obs": board.tolist(), "mask": mask.tolist()} for board, mask in zip(boards, masks, strict=True)
    ]
    for board, mask, reply in zip(boards, masks, troupe.act(tmp_path / "run", *requests), strict=True):
        assert library.policy_act(memory, board.ctypes, mask.ctypes, action.ctypes) == 0
        assert action[0] == reply["action"]
    action[0] = -7
    bad = [(boards[0] * np.nan, masks[0]), (boards[0] + 3, masks[0]), (boards[0], 0 * masks[0])]
    assert [library.policy_act(memory, one.ctypes, mask.ctypes, action.ctypes) for one, mask in bad] == [
        1,
        1,
        2,
    ]
    assert action[0] == -7


def test_the_self_test_finds_a_changed_weight_and_the_file_needs_only_mathematics(troupe, tmp_path):
    source = export(troupe, tmp_path, "residual", "2 légs*.c")
    text = source.read_text()
    assert [line for line in text.splitlines() if line.startswith("#include")] == ["#include <math.h>"]
    library, memory = load(source)
    assert library.policy_2_l__gs__self_test(memory) == 0
    (tmp_path / "changed.c").write_text(text.replace("sums[0] + bias[unit]", "1.01f * sums[0] + bias[unit]"))
    assert load(tmp_path / "changed.c")[0].policy_2_l__gs__self_test(memory) == 4
    troupe("export", tmp_path / "run", "-o", tmp_path / "second.c")
    (tmp_path / "both.c").write_text(text + (tmp_path / "second.c").read_text())
    assert load(tmp_path / "both.c")[0].second_self_test(memory) == 0
    assert "is for ONNX" in troupe("export", tmp_path / "run", "--keys", "-o", "other.c", status=2).stderr
