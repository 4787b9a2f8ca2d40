# The manifests of ../kubernetes with a GPU for each pod. Without the last patch, the workers use none.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes/config.yaml, ../kubernetes/head.yaml, ../kubernetes/workers.yaml]
images:
  - {name: troupe, newTag: 0.3.0-cuda}
patches:
  - target: {kind: Job, name: troupe-head}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --set=learners.device=cuda}
      - {op: add, path: /spec/template/spec/containers/0/resources/limits, value: {memory: 8Gi, nvidia.com/gpu: 1}}
  - target: {kind: Job, name: troupe-workers}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --set=workers.inference=central}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --set=workers.device=cuda}
      - {op: add, path: /spec/template/spec/containers/0/resources/limits, value: {memory: 6Gi, nvidia.com/gpu: 1}}
