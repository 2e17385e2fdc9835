shards: 2
namespaceSelector: flux-sharder/test
kustomize:
  shards: 2
  namespaceSelector: flux-sharder/test
pools:
  - name: data
    shards: 1
    namespaceSelector: flux-sharder/test=data
    concurrent: 7
