{{- if .Values.hold }}
# Helm waits until this claim is bound.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-{{ .Values.revision }}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Mi
{{- end }}
