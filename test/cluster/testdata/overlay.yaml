resources: [{{ .Resource }}]
images: [{name: flux-sharder, newName: "{{ .Image.Repository }}", newTag: "{{ .Image.Tag }}"}]
patches:
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: flux-sharder}
      spec: {template: {spec: {containers: [{name: flux-sharder, env: [{name: SHARDS, value: "2"}]}]}}}
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace-selector=flux-sharder/test}
