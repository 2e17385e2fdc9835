# Required: how many shards, or auto. 0 hands every release back to the main controller.
shards: null

# Each of these is the flag of `flux-sharder run` with the same name; null leaves it at its default.

# The Deployment to clone. Default: the one that runs helm-controller and is no shard.
sourceDeployment: null
# Workers and resources of each shard. Default: the main controller's. Memory needs its unit, as in 512Mi.
shardConcurrent: null
shardCpuRequest: null
shardCpuLimit: null
shardMemoryRequest: null
shardMemoryLimit: null
# What stays on one shard: namespace (the default), release, label:<key> or cozystack.
# cozystack also lets the operator set one label on namespaces.
groupBy: null
# Label selectors for what is sharded, such as "tier in (web,db)".
namespaceSelector: null
releaseSelector: null
# Placeholder values of sharding.fluxcd.io/key that mean "place me", such as [tenants].
adoptKeys: []
# Take over shard Deployments that another tool or a person made.
adoptShards: false
# Groups or namespaces to keep on one shard, such as {team-a: shard2}. Each becomes a --pin.
pins: {}
rebalanceThreshold: null
idleWait: null
# A duration, or never.
fallbackAfter: null
# With shards: auto.
minShards: null
maxShards: null
releasesPerShard: null
shrinkAfter: null
logLevel: null
logEncoding: null
# More arguments. They come last, so they win.
extraArgs: []

# No image is published. Build one from the Dockerfile, push it and name it here.
image:
  repository: flux-sharder
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. With more than one there is a PodDisruptionBudget.
replicas: 2

# These apply to the operator and to the uninstall hook.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 256Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Default: the operator's replicas prefer different nodes.
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}

uninstall:
  # How long the drain may take. Keep it a minute below helm's --timeout, which is 5m by default.
  drainTimeoutSeconds: 240

networkPolicy:
  # Admit reading their metrics, and nothing else, to the operator and to the shards.
  enabled: true

# ValidatingAdmissionPolicies, which need Kubernetes 1.30.
admission:
  # The operator may change nothing on a HelmRelease but its key.
  confineOperator: true
  # Tenants may not choose a release's key.
  protectKey: false

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For the objects above, so that your Prometheus selects them.
  labels: {}
