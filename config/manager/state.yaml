# Generated from config/chart by `go test ./test/install -run Generated -update`. DO NOT EDIT.
# The operator fills these two. They are here so that uninstalling removes them,
# and declare no content so that an upgrade leaves the operator's alone.
apiVersion: v1
kind: ConfigMap
metadata:
  name: flux-sharder
  namespace: flux-system
  labels:
    app.kubernetes.io/name: flux-sharder
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: flux-sharder-leader-election
  namespace: flux-system
  labels:
    app.kubernetes.io/name: flux-sharder
