apiVersion: v1
kind: ServiceAccount
metadata:
  name: flux-sharder
  namespace: flux-system
