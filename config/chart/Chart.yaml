apiVersion: v2
name: flux-sharder
description: Spreads Flux's HelmReleases and Kustomizations over several controllers
type: application
version: 0.0.0-dev
# The default tag of the image.
appVersion: dev
keywords: [flux, helm-controller, kustomize-controller, sharding]
annotations:
  artifacthub.io/license: Apache-2.0
