import contextlib
import json
import os
import pty
import shlex
import subprocess
import tomllib

import numpy as np
import pytest
from safetensors.numpy import load_file


def weights_of(run):
    return load_file(max((run / "checkpoints").iterdir()) / "weights.safetensors")


def forward(weights, name, x, activation):
    for layer in range(3):
        x = weights[f"agent/model/{name}.{layer}.weight"] @ x + weights[f"agent/model/{name}.{layer}.bias"]
        x = activation(x) if layer < 2 else x
    return x


def test_act_applies_the_saved_filter_network_and_scaling(troupe, trained):
    run = trained("pendulum_ppo")
    weights = weights_of(run)
    observations = np.random.default_rng(1).normal(size=(20, 3)) * [1, 1, 3]
    deviation = np.sqrt(weights["agent/filter/squares"] / weights["agent/filter/count"])
    for observation, reply in zip(
        observations, troupe.act(run, *({"obs": o.tolist()} for o in observations)), strict=True
    ):
        x = (observation - weights["agent/filter/mean"]) / deviation
        assert reply["action"] == pytest.approx(
            2 * np.clip(forward(weights, "policy", x, np.tanh), -1, 1), abs=1e-4
        )
        scaled = reply["value"] / weights["agent/reward_unit"].item()
        assert scaled == pytest.approx(forward(weights, "critic", x, np.tanh)[0], abs=1e-4)


def test_act_gives_q_and_obeys_a_mask(troupe, trained):
    obs = [0, 0, 0.1, 0.5]
    free, forced = troupe.act(trained("cartpole_dqn"), {"obs": obs}, {"obs": obs, "mask": [True, False]})
    assert free["action"] == np.argmax(free["q"]) == 1
    assert forced == {"action": 0, "q": free["q"]}


def test_act_carries_recurrent_state(troupe, tmp_path):
    troupe.train("stateless_cartpole_ppo", tmp_path, stop__updates=1, model__normalize_observations="false")
    weights = {name.removeprefix("agent/model/"): value for name, value in weights_of(tmp_path).items()}
    obs, state = np.array([0.3, -0.1]), np.random.default_rng(1).normal(size=64)
    x = np.tanh(weights["body.0.weight"] @ obs + weights["body.0.bias"])
    gates = weights["lstm.input"] @ x + weights["lstm.recurrent"] @ state[:32] + weights["lstm.bias"]
    let_in, keep, _, let_out = np.split(1 / (1 + np.exp(-gates)), 4)
    cell = keep * state[32:] + let_in * np.tanh(gates[64:96])
    hidden = let_out * np.tanh(cell)
    reply, fresh, zeros = troupe.act(
        tmp_path, *({"obs": obs.tolist(), "state": s} for s in [state.tolist(), None, [0] * 64])
    )
    assert reply["state"] == pytest.approx([*hidden, *cell], abs=1e-5)
    assert reply["value"] / weights["agent/reward_unit"].item() == pytest.approx(
        (weights["critic.0.weight"] @ hidden + weights["critic.0.bias"])[0], abs=1e-5
    )
    assert fresh == zeros != reply


def test_act_takes_a_policy_nested_lists_and_pixels(troupe, trained, tmp_path):
    board = {"obs": [[1, 1, 0], [2, 0, 0], [2, 0, 0]], "mask": [0, 0, 1, 0, 1, 1, 0, 1, 1]}
    named, unnamed = troupe.act(trained("tictactoe_ppo"), {**board, "policy": "learner"}, board, status=2)
    assert board["mask"][named["action"]] == 1
    assert 'one of "learner", "opponent"' in unnamed["error"]

    troupe.train("catch_ppo", tmp_path, stop__updates=1)
    frames = np.random.default_rng(1).integers(256, size=(2, 11, 11))
    nested, flat, bad = troupe.act(
        tmp_path, *({"obs": o.tolist()} for o in [frames, frames.ravel(), frames / 255]), status=2
    )
    assert nested == flat and "pixels are whole numbers" in bad["error"]


def test_act_answers_a_bad_line_and_goes_on(troupe, trained):
    lines = {
        "nonsense": "not JSON",
        '{"obs": [1, 2]}': "has 2 numbers, and the policy needs 4",
        '{"obs": [0, 0, 0, 1e39]}': "finite numbers",
        '{"obs": [0, 0, 0, "1"]}': "finite numbers",
        '{"obs": [0, 0, 0, 0], "mask": [0, 0]}': "allows no action",
        '{"obs": [0, 0, 0, 0], "policy": "other"}': 'one of "agent"',
        '{"obs": [0, 0, 0, 0], "masks": [1, 0]}': 'unknown field "masks"',
        '{"obs": ' + "[" * 100_000: "nests deeper",
        # A parser that looks back over a list after each object would never finish this.
        '{"obs": [' + "{}," * 1_000_000 + "0]}": "finite numbers",
        " " * 16_000_001 + "1": "longer than the limit",
    }
    good = '{"obs": [0, 0, 0.1, 0.5]}'
    done = troupe(
        "act", trained("cartpole_ppo"), input="\ufeff" + "\r\n".join([good, *lines, "", good]), status=2
    )
    first, *errors, last = map(json.loads, done.stdout.splitlines())
    assert first == last and first["action"] == 1
    for number, (reply, expected) in enumerate(zip(errors, lines.values(), strict=True), 2):
        assert reply["error"].startswith(f"line {number}: ") and expected in reply["error"]


def test_eval_plays_exactly_the_episodes_asked_for(troupe, trained):
    run = trained("pendulum_ppo")
    result = json.loads(troupe("eval", run, "--episodes", 37).stdout)
    assert result["episodes"] == len(set(result["returns"])) == 37
    assert result["episode_return"] == pytest.approx(np.mean(result["returns"]))
    checkpoint = max((run / "checkpoints").iterdir())
    assert json.loads(troupe("eval", checkpoint, "--episodes", 5).stdout)["returns"] == result["returns"][:5]
    assert (
        json.loads(troupe("eval", run, "--episodes", 5, "--seed", 9).stdout)["returns"]
        != result["returns"][:5]
    )


def test_eval_gives_each_policys_return(troupe, trained):
    result = json.loads(troupe("eval", trained("tictactoe_ppo")).stdout)
    assert result["episode_return"] == 0
    assert result["policy_returns"]["learner"] == -result["policy_returns"]["opponent"] != 0


def test_the_instruction_set_can_be_chosen(troupe, monkeypatch):
    monkeypatch.setenv("TROUPE_INSTRUCTIONS", "MMX")
    refusal = troupe("check", troupe.example("cartpole_ppo"), status=2).stderr
    assert 'TROUPE_INSTRUCTIONS is "MMX", and this processor has ' in refusal
    plainest = refusal.split()[-1]
    monkeypatch.setenv("TROUPE_INSTRUCTIONS", plainest)
    assert f"fused, on {plainest}" in troupe("check", troupe.example("cartpole_ppo")).stdout


def test_check_prints_a_config_that_checks_as_itself(troupe, tmp_path):
    printed = troupe("check", troupe.example("cartpole_dqn"), replay__capacity="1e6").stdout
    assert tomllib.loads(printed)["replay"]["capacity"] == 1_000_000
    assert "q: 4 -> 64 layer norm relu -> 64 layer norm relu -> 2" in printed and "replay 35.0 MB" in printed
    (tmp_path / "again.toml").write_text(printed)
    assert troupe("check", tmp_path / "again.toml").stdout == printed


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["trian"], 'did you mean "train"?'),
        (["train"], "give a CONFIG"),
        (["train", "missing.toml"], "cannot read missing.toml: No such file"),
        (["train", "."], "Is a directory"),
        (["train", "bad.toml"], 'bad.toml:5: unknown key "algorithm.gama"; did you mean "gamma"?'),
        (["train", "bad.toml", "--set", "env.id=\x1b[2J\n"], "\\u001b"),
        (["eval", "nowhere"], "nowhere does not exist"),
        (["eval", "."], "holds no whole checkpoint"),
        (["eval", ".", "--episodes", "0"], "--episodes"),
        (["list", "pp0"], 'did you mean "ppo"?'),
    ],
)
def test_bad_usage_exits_2_with_one_line_before_anything_starts(troupe, tmp_path, args, expected):
    (tmp_path / "bad.toml").write_text('[env]\nid = "CartPole-v1"\n[algorithm]\nname = "ppo"\ngama = 0.9\n')
    done = troupe(*args, status=2, cwd=tmp_path)
    assert expected in done.stderr and done.stderr.count("\n") == 1 and "\x1b" not in done.stderr
    assert done.stdout == ""
    assert os.listdir(tmp_path) == ["bad.toml"]


@pytest.mark.parametrize("command", ["train", "eval", "act", "record", "check", "list"])
def test_help_has_an_example(troupe, command):
    assert command in troupe("--help").stdout
    assert "Example:" in troupe(command, "--help").stdout


def test_the_reference_page_is_what_list_prints(troupe):
    assert (troupe.root / "docs/options.md").read_text() == troupe("list", "--markdown").stdout
    assert "algorithm.n_step = 5; 3 with grids" in troupe("list", "dqn").stdout


def test_progress_is_live_on_a_terminal_and_plain_elsewhere(troupe, tmp_path):
    plain = troupe("train", troupe.example("cartpole_ppo"), "--out", tmp_path / "plain").stderr
    assert "\r" not in plain and "\x1b" not in plain and "steps/s" in plain

    reader, terminal = pty.openpty()
    # No report falls due, and the line must move all the same.
    quiet = {
        "report__every_env_steps": "1e12",
        "stop__episode_return": 501,
        "stop__env_steps": "1e9",
        "stop__seconds": 2,
    }
    command = troupe.command("train", troupe.example("cartpole_ppo"), "--out", tmp_path / "live", **quiet)
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    live = [line for line in shown.decode().split("\r\x1b[K") if line.endswith(" left")]
    assert len(set(live)) > 1 and "return" in live[0] and "steps/s" in live[0]


def test_a_terminal_gets_a_summary_in_place_of_json(troupe, tmp_path):
    reader, terminal = pty.openpty()
    command = troupe.command("train", troupe.example("catch_ppo"), "--out", "Ann's run", stop__env_steps=2000)
    log = subprocess.run(
        command, stdout=terminal, stderr=subprocess.PIPE, cwd=tmp_path, text=True, check=True
    ).stderr
    os.close(terminal)
    shown = os.read(reader, 4096).decode()
    os.close(reader)
    small = format(json.loads((tmp_path / "Ann's run/result.json").read_text())["episode_return"], ".3g")
    assert "{" not in shown and f"Training return    {small}" in shown and f"return {small} |" in log
    assert shlex.split(next(line for line in shown.splitlines() if "report" in line)) == [
        "troupe",
        "report",
        "Ann's run",
    ]
