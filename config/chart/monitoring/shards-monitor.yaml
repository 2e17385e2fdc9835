apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: flux-sharder-shards
spec:
  selector:
    matchLabels:
      sharding.fluxcd.io/role: shard
      app.kubernetes.io/managed-by: flux-sharder
  podMetricsEndpoints:
    - port: http-prom
      relabelings:
        # The label that the operator's own metrics have.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
          regex: (?:helm|kustomize)-controller-(.+)
          targetLabel: shard
