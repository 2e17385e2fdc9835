# Shards kustomize-controller too. List it under components, beside config/default under resources.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - confine-operator.yaml
patches:
  - target: {kind: ClusterRole, name: flux-sharder}
    patch: |
      - op: add
        path: /rules/1
        value:
          apiGroups: [kustomize.toolkit.fluxcd.io]
          resources: [kustomizations]
          verbs: [list, watch, patch]
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/2
        value: --kustomize-shards=2
