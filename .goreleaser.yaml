# .github/workflows/release.yaml runs this for a tag, and make snapshot runs it without publishing.
# The workflow names the repository, and REGISTRY says where the image and the chart go.
version: 2
project_name: flux-sharder

env:
  - REGISTRY={{ envOrDefault "REGISTRY" "registry.example" }}

# This makes the image, the chart and install.yaml.
before:
  hooks:
    - go run ./tools/publish -registry={{ .Env.REGISTRY }} -version={{ .Version }} pack

builds:
  - main: ./cmd/flux-sharder
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X flux-sharder/internal/version.stamp={{ .Version }}"]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    # kubectl finds a plugin by the name of its file. That is a copy, as krew refuses an archive that has a link.
    hooks:
      post:
        - mkdir -p dist/plugin/{{ .Os }}_{{ .Arch }}
        - cp {{ .Path }} dist/plugin/{{ .Os }}_{{ .Arch }}/kubectl-flux_sharder{{ .Ext }}

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - src: dist/plugin/{{ .Os }}_{{ .Arch }}/*
        strip_parent: true

sboms:
  - artifacts: archive

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: bin/release/install.yaml
    - glob: bin/release/flux-sharder-{{ .Version }}.tgz

signs:
  - cmd: cosign
    artifacts: checksum
    signature: ${artifact}.sigstore.json
    args: [sign-blob, --yes, "--bundle=${signature}", "${artifact}"]

# The manifest is a file of the release. No index of plugins is written to.
krews:
  - short_description: Inspect and operate sharded Flux controllers
    description: Shows which shard runs each HelmRelease and Kustomization, explains what one waits for, and plans, pauses and drains moves.
    homepage: '{{ envOrDefault "REPOSITORY_URL" "" }}'
    skip_upload: true

snapshot:
  version_template: '{{ envOrDefault "VERSION" .Version }}-snapshot'

changelog:
  disable: true

# The workflow pushes and signs the image and the chart, and only then takes the release out of draft.
# A publisher of GoReleaser's would do that once for each of the extra files.
release:
  github:
    owner: '{{ envOrDefault "GITHUB_REPOSITORY" "OWNER/REPOSITORY" | dir }}'
    name: '{{ envOrDefault "GITHUB_REPOSITORY" "OWNER/REPOSITORY" | base }}'
  draft: true
  replace_existing_draft: true
  prerelease: auto
  extra_files:
    - glob: bin/release/install.yaml
    - glob: bin/release/flux-sharder-{{ .Version }}.tgz
    - glob: dist/krew/flux-sharder.yaml
      name_template: flux-sharder.krew.yaml
  header: |
    [The changelog]({{ .Env.REPOSITORY_URL }}/blob/{{ .Tag }}/CHANGELOG.md) says what this version gives, and has the upgrade steps.
    Use this source in step 2 of [the walk-through]({{ .Env.REPOSITORY_URL }}/blob/{{ .Tag }}/docs/install.md#walk-through).
    It verifies the chart, which names the image by its digest.

    ```yaml
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: OCIRepository
    metadata:
      name: flux-sharder
      namespace: flux-system
    spec:
      interval: 1h
      url: oci://{{ .Env.REGISTRY }}/charts/flux-sharder
      ref:
        tag: {{ .Version }}
      layerSelector:
        mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
        operation: copy
      verify:
        provider: cosign
        matchOIDCIdentity:
          - issuer: ^https://token\.actions\.githubusercontent\.com$
            subject: ^{{ replace .Env.REPOSITORY_URL "." "\\." }}/\.github/workflows/release\.yaml@refs/tags/v
    ```
