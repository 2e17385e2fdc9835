# The operator fills these two. They are here so that uninstalling removes them,
# and declare no content so that an upgrade leaves the operator's alone.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "flux-sharder.metadata" . | nindent 2 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: flux-sharder-leader-election
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: flux-sharder
