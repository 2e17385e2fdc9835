# The values down to logEncoding are the flags of `flux-sharder run` with the same names; null leaves one at its default.
# Give shards, kustomize.shards or both. A kind without a count is neither watched nor touched, and is not in the RBAC.

# How many shards of helm-controller, or auto. 0 hands every release back to the main controller.
shards: null
# The Deployment to clone. Default: the one that runs helm-controller and is no shard.
sourceDeployment: null
# Workers and resources of each shard. Default: the main controller's. Memory needs its unit, as in 512Mi.
shardConcurrent: null
shardCpuRequest: null
shardCpuLimit: null
shardMemoryRequest: null
shardMemoryLimit: null
# What stays on one shard: namespace (the default), release, cluster, label:<key> or cozystack.
# cozystack also lets the operator set one label on namespaces.
groupBy: null
# Label selectors for what is sharded, such as "tier in (web,db)".
namespaceSelector: null
releaseSelector: null
# Placeholder values of sharding.fluxcd.io/key that mean "place me", such as [tenants].
adoptKeys: []
# Groups or namespaces to keep on one shard, such as {team-a: shard2}. Each becomes a --pin.
pins: {}
# With shards: auto.
minShards: null
maxShards: null
releasesPerShard: null

# The same for kustomize-controller and Kustomizations. Nothing here is inherited from above.
kustomize:
  shards: null
  sourceDeployment: null
  shardConcurrent: null
  shardCpuRequest: null
  shardCpuLimit: null
  shardMemoryRequest: null
  shardMemoryLimit: null
  # namespace (the default), kustomization, cluster or label:<key>.
  groupBy: null
  namespaceSelector: null
  selector: null
  adoptKeys: []
  pins: {}
  minShards: null
  maxShards: null
  kustomizationsPerShard: null

# Shards with settings of their own, and the objects that they take, as "Pools" in docs/operations.md describes.
# The operator reads them from a mounted file, and is restarted when they change.
# Quote a selector that starts with !, because YAML drops a ! that a space follows before the chart can see it.
#   - name: data
#     shards: 2
#     namespaceSelector: tier in (data,queue)
#     resources:
#       limits: {memory: 4Gi}
pools: []

# These hold for both kinds.

# Take over shard Deployments that another tool or a person made.
adoptShards: false
rebalanceThreshold: null
idleWait: null
# A duration, or never.
fallbackAfter: null
# With a count of auto.
shrinkAfter: null
logLevel: null
logEncoding: null
# More arguments. They come last, so they win.
extraArgs: []

# A chart from a registry names the image that was pushed with it, and runs that by its digest.
# With the chart of a checkout, name your own build here.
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
# Default: system-cluster-critical, as Flux and so the shards have, which could preempt a pod of a lower class.
# A system class comes with a ResourceQuota that admits it. null gives no class.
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
  # The operator may change nothing on a HelmRelease or a Kustomization but its key.
  confineOperator: true
  # Tenants may not choose an object's key.
  protectKey: false
  # Nobody, and so no commit to Git, may give an object a key of a pool that does not take its namespace.
  # The policy is installed if there is a named pool. With false, any tenant can enter any pool, and status warns of that.
  protectPools: true

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  alerts: false
  # Whether to scrape the shards too. Default: as podMonitor, unless a PodMonitor such as flux-operator's already does.
  shardMonitor: null
  # Where you keep docs/troubleshooting.md. Each alert then has a runbook_url that leads to its entry.
  runbookURL: ""
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For the objects above, so that your Prometheus selects them.
  labels: {}
