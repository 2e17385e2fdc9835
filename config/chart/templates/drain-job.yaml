# If this fails, the uninstall stops and the operator keeps running.
# Give it no hook-output-log-policy: helm-controller panics on a hook that has one.
apiVersion: batch/v1
kind: Job
metadata:
  name: flux-sharder-drain
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: flux-sharder
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # The drain retries by itself, and a pin or a pause needs a person.
  backoffLimit: 0
  # A pod that cannot start must not drain later, after helm has given up.
  activeDeadlineSeconds: {{ add .Values.uninstall.drainTimeoutSeconds 45 }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- toYaml (merge (dict "app.kubernetes.io/name" "flux-sharder" "app.kubernetes.io/component" "drain") .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "flux-sharder.pod" . | nindent 6 }}
      containers:
        - name: drain
          args:
            - drain
            - --all
            - --uninstall
            - --flux-namespace={{ .Release.Namespace }}
            - --timeout={{ int .Values.uninstall.drainTimeoutSeconds }}s
            {{- if not (include "flux-sharder.kinds" . | fromJson).HelmRelease }}
            # If no operator ever stored its settings, a drain would look for HelmReleases, which this account may not.
            - --kustomize-shards=0
            {{- end }}
          {{- include "flux-sharder.container" . | nindent 10 }}
