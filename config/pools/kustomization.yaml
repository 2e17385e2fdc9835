# Gives the operator the file pools.yaml of the ConfigMap flux-sharder-pools. Make that with a configMapGenerator:
# the operator reads the file once, and the hash in the generated name restarts it after a change.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --pools=/etc/flux-sharder/pools.yaml
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: flux-sharder
      spec:
        template:
          spec:
            containers:
              - name: flux-sharder
                volumeMounts:
                  - name: pools
                    mountPath: /etc/flux-sharder
                    readOnly: true
            volumes:
              - name: pools
                configMap:
                  name: flux-sharder-pools
    target: {kind: Deployment, name: flux-sharder}
