# Only values that the last release knows.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: flux-sharder
  namespace: flux-system
  annotations: {flux-sharder/one-kind: "true"}
spec:
  interval: 1h
  chart:
    spec:
      chart: ./config/chart
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: flux-system, namespace: {{ .Namespace }}}
  values:
    shards: 2
    image: {repository: "{{ .Image.Repository }}", tag: "{{ .Image.Tag }}"}
