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
