# Größe: every field once.
pools:
  - name: default
    shards: 1
    concurrent: 7
  - name: data
    shards: 2
    namespaceSelector: tier in (data,queue)
    selector: "!legacy"
    groupBy: cluster
    concurrent: 20
    fallbackAfter: 10m
    resources:
      requests: {cpu: 0.5}
      limits: {memory: 4Gi}
    podPatch:
      metadata:
        annotations: {owner: Zoë}
      spec:
        nodeSelector: {disk: fast}
        containers:
          - {name: proxy, image: example.com/proxy, args: [--verbose]}
          - name: manager
            env: [{name: TEAM, value: data}]
  - name: data
    kind: Kustomization
    shards: 1
    namespaceSelector: tier=data
