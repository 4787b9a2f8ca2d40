# On top of compose.yaml: the learner and the workers' central inference share this machine's first GPU.

x-gpu: &gpu
  build:
    args: {TROUPE_TORCH: cuda}
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  head:
    <<: *gpu
    command: [node, /etc/troupe/cluster.toml, --name=head, --out=/runs/run, --resume, --set=learners.device=cuda]

  worker:
    <<: *gpu
    command: [join, "head:7101", --trust, --set=workers.inference=central, --set=workers.device=cuda]
