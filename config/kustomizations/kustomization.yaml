# Shards kustomize-controller too. List it under components, beside config/default under resources.
# To change the count, patch the variable KUSTOMIZE_SHARDS of the container flux-sharder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - confine-operator.yaml
patches:
  - target: {kind: ClusterRole, name: flux-sharder}
    patch: |
      - op: add
        path: /rules/-
        value:
          apiGroups: [kustomize.toolkit.fluxcd.io]
          resources: [kustomizations]
          verbs: [list, watch, patch]
  # The flag is not appended, since an overlay that replaces it by its place would then overwrite another.
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/2
        value: --kustomize-shards=$(KUSTOMIZE_SHARDS)
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: flux-sharder
      spec:
        template:
          spec:
            containers:
              - name: flux-sharder
                env:
                  - name: KUSTOMIZE_SHARDS
                    value: "2"
