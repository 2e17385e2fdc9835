apiVersion: v1
kind: ConfigMap
metadata:
  name: from-helm
data:
  version: "{{ .Values.version }}"
