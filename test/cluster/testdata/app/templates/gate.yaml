{{- if .Values.held }}
# The upgrade runs until a test lets this Job have a pod. A suspended Job would count as done.
apiVersion: batch/v1
kind: Job
metadata:
  name: gate-{{ .Values.version }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  completions: 1
  parallelism: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gate
          image: {{ .Values.image }}
          command: [/bin/busybox, "true"]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- end }}
