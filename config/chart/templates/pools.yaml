{{- if .Values.pools -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: flux-sharder-pools
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: flux-sharder
data:
  pools.yaml: |
    {{- include "flux-sharder.poolsFile" . | trim | nindent 4 }}
{{- end }}
