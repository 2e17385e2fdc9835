# The last release, installed from Git as its walk-through has it.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: flux-sharder
  namespace: flux-system
spec:
  interval: 1h
  chart:
    spec:
      chart: ./config/chart
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: flux-system, namespace: {{ .Namespace }}}
  values:
    shards: 2
    kustomize: {shards: 2}
    image: {repository: "{{ .Image.Repository }}", tag: "{{ .Image.Tag }}"}
