resources: [{{ .Resource }}]
images: [{name: flux-sharder, newName: "{{ .Image.Repository }}", newTag: "{{ .Image.Tag }}"}]
patches:
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: --shards=2}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace-selector=flux-sharder/test}
