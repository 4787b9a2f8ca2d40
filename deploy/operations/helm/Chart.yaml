apiVersion: v2
name: troupe
description: One training run, with a head and any number of worker nodes
version: 0.3.0
appVersion: 0.3.0
# For the Jobs' podFailurePolicy, backoffLimitPerIndex and successPolicy.
kubeVersion: ">=1.31.0-0"
