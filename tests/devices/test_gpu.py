"""Learning on real GPUs. `./run test-gpu` runs these; without GPUs they are skipped."""

import json

import pytest

SCENARIOS = ["cartpole_dqn", "multi_cartpole_dqn", "pendulum_sac", "multi_pendulum_sac"]


def need_gpus(troupe, count):
    done = troupe(
        "check", troupe.example("cartpole_ppo"), learners__device="cuda", learners__count=count, status=None
    )
    if done.returncode == 2 and "cannot use" in done.stderr:
        pytest.skip(done.stderr.split(": ", 2)[-1].strip())
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("gpus", [1, 2])
@pytest.mark.parametrize("name", [*SCENARIOS, "cartpole_ppo", "stateless_cartpole_ppo", "catch_ppo"])
def test_learns_on_gpus(troupe, name, gpus):
    need_gpus(troupe, gpus)
    troupe.learns(name, "learners.device=cuda", f"learners.count={gpus}")


def test_a_checkpoint_moves_between_a_gpu_and_the_cpu(troupe, tmp_path):
    need_gpus(troupe, 1)
    for updates, device in [(10, "cuda"), (20, "cpu"), (30, "cuda")]:
        result = troupe.train(
            "pendulum_sac", tmp_path, "--resume", learners__device=device, stop__updates=updates
        )
        assert result["updates"] == updates
    assert json.loads(troupe("eval", tmp_path, "--episodes", 2).stdout)["episodes"] == 2
