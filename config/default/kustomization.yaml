apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The operator runs in Flux's namespace. Change this if yours has another name.
namespace: flux-system
resources:
  - ../rbac
  - ../manager
# No image is published. Build one from the Dockerfile and name it here.
images:
  - name: flux-sharder
    newTag: dev
