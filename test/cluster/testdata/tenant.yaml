apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Name }}
  labels:
    flux-sharder/test: {{ .Pool }}
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: app, namespace: {{ .Name }}}
spec:
  interval: 5s
  url: {{ .URL }}
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: {{ .Name }}}
spec:
  interval: 1h
  timeout: 10m
  uninstall: {disableWait: true}
  chart:
    spec:
      chart: ./chart
      sourceRef: {kind: GitRepository, name: app}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app, namespace: {{ .Name }}}
spec:
  interval: 1h
  retryInterval: 10s
  path: ./plain
  prune: true
  targetNamespace: {{ .Name }}
  sourceRef: {kind: GitRepository, name: app}
