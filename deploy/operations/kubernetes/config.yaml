apiVersion: v1
kind: ConfigMap
metadata:
  name: troupe
data:
  cluster.toml: |
    [env]
    id = "CartPole-v1"

    [algorithm]
    name = "impala"
    batch_steps = 2048  # 64 for each worker that you expect.

    [workers]
    count = 2  # In each worker pod, so keep it in step with their CPU request.

    [stop]
    episode_return = 450
    env_steps = 5_000_000

    [cluster]
    http = "0.0.0.0:7100"
    patience_seconds = 3600  # A pod may have to wait for a machine.

    [[nodes]]
    name = "head"
    address = "troupe-head:7101"
    bind = "0.0.0.0:7101"
    roles = ["coordinator", "learner", "replay"]
