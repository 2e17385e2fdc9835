apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: flux-sharder
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: flux-sharder
      app.kubernetes.io/component: operator
  podMetricsEndpoints:
    - port: http-prom
