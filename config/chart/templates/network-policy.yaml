{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "flux-sharder.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "flux-sharder.selector" . | nindent 6 }}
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
  namespace: {{ .Release.Namespace }}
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
{{- end }}
