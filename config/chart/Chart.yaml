apiVersion: v2
name: flux-sharder
description: Spreads Flux's HelmReleases and Kustomizations over several controllers
type: application
version: 0.3.0
# The default tag of the image.
appVersion: 0.3.0
keywords: [flux, helm-controller, kustomize-controller, sharding]
annotations:
  artifacthub.io/license: Apache-2.0
  # In a chart that was pushed, this is the image that was built with it, as repository:tag@digest.
  flux-sharder/image: ""
