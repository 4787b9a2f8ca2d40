from contextlib import ExitStack

import pytest
from clusters import Cluster

TWO_NODES = {"head": ["coordinator", "learner"], "sampler": ["worker"]}


@pytest.fixture
def make_cluster(troupe, tmp_path):
    """Settings are given as stop__env_steps=100. A slow cluster takes 500 steps a second for each worker."""
    with ExitStack() as stack:

        def make(roles=TWO_NODES, algorithm="impala", slow=False, folder="", **given):
            settings = {"env.id": "CartPole-v1", "algorithm.name": algorithm, "callbacks": ["test:faults"]}
            settings |= {key.replace("__", "."): value for key, value in given.items()}
            cluster = stack.enter_context(
                Cluster(troupe.bin / "faulty_troupe", tmp_path / folder, roles, settings)
            )
            if slow:
                (cluster.folder / "brake").touch()
            return cluster

        yield make
