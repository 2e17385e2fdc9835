apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Flux's namespace. These objects need the Prometheus Operator's CRDs.
namespace: flux-system
resources:
  - ../chart/monitoring
labels:
  - pairs:
      app.kubernetes.io/name: flux-sharder
