"""An algorithm from Python, on nodes that have neither its source nor Python."""

import shutil
import sys


def test_other_nodes_take_its_record_from_the_coordinator(troupe, make_cluster, tmp_path):
    roles = {"head": ["coordinator", "learner"], "learner": ["learner"], "sampler": ["worker"]}
    cluster = make_cluster(roles, "gentle_ppo:Gentle", env__id="Pendulum-v1", algorithm__gentleness=2)
    source = shutil.copytree(troupe.root / "examples/python", tmp_path / "only the head's")

    def train(steps, **variables):
        for name in ("sampler", "learner"):
            cluster.start(name, TROUPE_PYTHON="/nowhere")
        cluster.start("head", f"--set=stop.env_steps={steps}", **variables)
        assert [cluster.exit_status(name) for name in roles] == [0, 0, 0]
        result = cluster.result()
        assert result["env_steps"] == steps and result["action_size"] > 0
        return result

    first = train(2048, TROUPE_PYTHON=sys.executable, PYTHONPATH=str(source))
    assert (
        train(4096, TROUPE_PYTHON=sys.executable, PYTHONPATH=str(source))["updates"] == 2 * first["updates"]
    )

    shutil.rmtree(source)
    troupe("cluster", "--out", cluster.run, "--resume", stop__env_steps=6144, callbacks="[]")
    assert cluster.result()["updates"] == 3 * first["updates"]
