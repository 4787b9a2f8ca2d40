name: troupe

x-node: &node
  build:
    context: ../../..
    dockerfile: deploy/operations/container/Dockerfile
    args:
      TROUPE_PIP_PACKAGES: ${TROUPE_PIP_PACKAGES:-}
  environment:
    TROUPE_SECRET: ${TROUPE_SECRET:?make one with openssl rand -hex 32}
  init: true
  cap_drop: [ALL]
  # Every node exits with 0 when the run is over, and must then stay down.
  # Docker never resets the count, so it has to last for the whole run.
  restart: on-failure:100
  # Docker's default keeps every line for ever.
  logging:
    driver: local

services:
  head:
    <<: *node
    command: [node, /etc/troupe/cluster.toml, --name=head, --out=/runs/run, --resume]
    configs:
      - source: cluster
        target: /etc/troupe/cluster.toml
    volumes:
      - runs:/runs
    ports:
      - 127.0.0.1:7100:7100
    # It saves a checkpoint first.
    stop_grace_period: 10m

  worker:
    <<: *node
    # The code that the head's config names is in the same image.
    command: [join, "head:7101", --trust]
    deploy:
      replicas: 2

configs:
  cluster:
    file: cluster.toml

volumes:
  runs:
