{{- range $hook, $wanted := dict "test" .Values.holdTest "pre-delete" .Values.holdUninstall }}
{{- if $wanted }}
---
# Helm waits until this pod has succeeded.
apiVersion: v1
kind: Pod
metadata:
  name: {{ $.Release.Name }}-{{ $hook }}
  labels:
    hook-of: {{ $.Release.Name }}
  annotations:
    helm.sh/hook: {{ $hook }}
spec:
  restartPolicy: Never
  containers:
    - name: hook
      image: never-pulled.invalid/hook
{{- end }}
{{- end }}
