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
{{- end }}
