apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operator-monitor.yaml
  - shards-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: flux-sharder-dashboard
    files:
      - flux-sharder.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
