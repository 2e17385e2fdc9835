# What flux bootstrap writes, in a namespace of the tests.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: {{ .Namespace }}}
spec:
  interval: 1h
  url: {{ .URL }}
  ref: {branch: main}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: {{ .Namespace }}}
spec:
  interval: 1h
  retryInterval: 10s
  path: ./clusters/prod
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
  # The operator must leave alone whatever else the cluster runs.
  patches:
    - target: {kind: HelmRelease, name: flux-sharder}
      patch: '[{"op": "add", "path": "/spec/values/namespaceSelector", "value": "flux-sharder/test"}]'
    - target: {kind: HelmRelease, name: flux-sharder}
      patch: '[{"op": "add", "path": "/spec/values/kustomize/namespaceSelector", "value": "flux-sharder/test"}]'
