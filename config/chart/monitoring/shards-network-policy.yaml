# Flux's allow-scraping admits port 8080 only, and shards of flux-aio use another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flux-sharder-shards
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
