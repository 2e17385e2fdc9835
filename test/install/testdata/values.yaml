# Every value of the chart, away from its default.
shards: auto
sourceDeployment: flux
shardConcurrent: 8
shardCpuRequest: 0.5
shardCpuLimit: 2
shardMemoryRequest: 256Mi
shardMemoryLimit: 1073741824
groupBy: cozystack
namespaceSelector: tier in (web,db)
releaseSelector: "!legacy"
adoptKeys: [tenants, other]
adoptShards: true
pins: {team-a: shard2, team=b: shard0}
rebalanceThreshold: 0
idleWait: 1h30m
fallbackAfter: never
minShards: 2
maxShards: 6
releasesPerShard: 1000000
kustomize:
  shards: auto
  sourceDeployment: flux
  shardConcurrent: 3
  shardCpuRequest: 100m
  shardCpuLimit: 1
  shardMemoryRequest: 128Mi
  shardMemoryLimit: 2Gi
  groupBy: cluster
  namespaceSelector: tier
  selector: app!=legacy
  adoptKeys: [mine]
  pins: {team-b: data-shard0}
  minShards: 3
  maxShards: 5
  kustomizationsPerShard: 50
pools:
  - {name: data, kind: Kustomization, shards: 1, namespaceSelector: tier=data}
shrinkAfter: 0s
logLevel: debug
logEncoding: console
image:
  repository: registry.example/flux-sharder
  tag: v1.2.3
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullPolicy: Always
imagePullSecrets: [{name: pull}]
replicas: 3
resources: {limits: {memory: 1Gi}}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
priorityClassName: system-cluster-critical
podLabels: {team: platform, app.kubernetes.io/component: operator}
podAnnotations: {prometheus.io/scrape: "false"}
uninstall: {drainTimeoutSeconds: 1800}
admission: {protectKey: true, protectPools: true}
monitoring: {podMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}
