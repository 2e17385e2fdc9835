# Generated from config/chart by `go test ./test/install -run Generated -update`. DO NOT EDIT.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flux-sharder
  namespace: flux-system
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  maxUnavailable: 1
  # An operator that cannot become ready must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: flux-sharder
      app.kubernetes.io/component: operator
