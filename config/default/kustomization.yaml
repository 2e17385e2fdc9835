apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The operator runs in Flux's namespace. Change this if yours has another name.
namespace: flux-system
resources:
  - ../rbac
  - ../manager
# kustomize does not know that admission policies have no namespace.
transformers:
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata:
      name: cluster-scope
    target:
      group: admissionregistration.k8s.io
    patch: '[{"op": "remove", "path": "/metadata/namespace"}]'
