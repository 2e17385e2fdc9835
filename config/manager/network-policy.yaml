# Generated from config/chart by `go test ./test/install -run Generated -update`. DO NOT EDIT.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flux-sharder
  namespace: flux-system
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: flux-sharder
      app.kubernetes.io/component: operator
  # Egress is left alone: no portable rule names the API server.
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
      ports:
        - port: 8080
          protocol: TCP
---
# The operator, a drain and Prometheus read the shards' metrics, which in flux-aio are on another port than 8080.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flux-sharder-shards
  namespace: flux-system
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  podSelector:
    matchLabels:
      sharding.fluxcd.io/role: shard
      app.kubernetes.io/managed-by: flux-sharder
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
      ports:
        - port: http-prom
          protocol: TCP
