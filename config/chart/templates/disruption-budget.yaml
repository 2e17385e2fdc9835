{{- if gt (int .Values.replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "flux-sharder.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # An operator that cannot become ready must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "flux-sharder.selector" . | nindent 6 }}
{{- end }}
