# Built from ../container/Dockerfile. With GPUs, it needs the build argument TROUPE_TORCH=cuda.
image: troupe:0.3.0

# The run's config, without [[nodes]]: --set-file config=run.toml
config: |
  [env]
  id = "CartPole-v1"

  [algorithm]
  name = "impala"
  batch_steps = 512  # 64 for each worker that you expect.

  [workers]
  count = 2  # In each worker pod, so keep it in step with their CPU request.

  [stop]
  episode_return = 450
  env_steps = 5_000_000

# Text files beside the config in every pod, such as an environment's module: --set-file 'files.maze\.py=maze.py'
files: {}

# Takes the place of cluster.patience_seconds. A pod may have to wait for a machine, and Kubernetes waits for
# up to ten minutes before a retry. The head has this long to start, too.
patienceSeconds: 3600

head:
  gpus: 0  # With any, learners.device is "cuda".
  retries: 100  # Over the whole run. Evictions do not count.
  set: []  # Further settings, as KEY=VALUE. They win over the chart's.
  env: []  # As in a container.
  resources:  # A replay table of a million Atari frames needs a request of 8Gi.
    requests: {cpu: 2, memory: 2Gi}
    limits: {memory: 10Gi}
  pod: {}  # Fields of the pod's spec, such as nodeSelector, tolerations, imagePullSecrets or serviceAccountName.

workers:
  replicas: 4
  gpus: 0  # With any, each pod has central inference on "cuda".
  retries: 100  # For each replica.
  set: []
  env: []
  resources:
    requests: {cpu: 2, memory: 1Gi}
    limits: {memory: 6Gi}
  pod: {}

# The library path of pods with GPUs. GKE mounts its driver here, and leaves the path to the pod.
driverPath: /usr/local/nvidia/lib64

volume:
  # For checkpoint.keep + 1 checkpoints, and one more with a mirror. One with a million Atari frames has 7.1 GB.
  size: 40Gi
  storageClass: ""  # The cluster's default.
  persistent: true  # Otherwise it is an emptyDir, which needs a mirror.

mirror:
  path: ""  # checkpoint.mirror, such as store:bucket/run.
  secret: ""  # A Secret of the head's variables for rclone, such as RCLONE_CONFIG_STORE_TYPE.

# A Secret whose key `secret` the nodes share. Without one, the chart makes it and keeps it over upgrades.
# Give one where the chart is only rendered, as by `helm template`: each rendering would make another.
secret: ""

tls:
  secret: ""  # A Secret with ca.crt, tls.crt and tls.key. The certificate must name the host RELEASE-head.

networkPolicy:
  enabled: true  # Only the release's pods may reach the head, and nothing may reach the workers.
  metricsFrom:  # Who may read /metrics, which asks for no secret.
    - namespaceSelector: {}
      podSelector:
        matchLabels: {app.kubernetes.io/name: prometheus}

monitoring:
  enabled: false  # A PodMonitor, and alerts.yaml as a PrometheusRule. They need the Prometheus Operator.
  labels: {}  # Those by which your Prometheus selects them.
