name: tests

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    # A login shell has the programs that micromamba has installed.
    shell: bash -el {0}

jobs:
  lint-and-both-tiers:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # The earlier releases are built from history.
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: tests
          create-args: golangci-lint=2.12 kubernetes-helm=4 kubernetes-client=1.34 kustomize actionlint goreleaser=2.11
      - run: sudo apt-get update # .ci/run downloads promtool.
      - run: actionlint
      - run: goreleaser check
      - run: .ci/run

  real-controllers:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: tests
          create-args: golangci-lint=2.12 kubernetes-helm=4 kubernetes-client=1.34 kustomize
      - run: sudo apt-get update
      - name: Take the controllers out of Flux's images
        run: |
          for image in helm-controller:v1.6.3 kustomize-controller:v1.9.4; do
            docker cp "$(docker create "ghcr.io/fluxcd/$image"):/usr/local/bin/${image%:*}" "$RUNNER_TEMP"
          done
      - run: .ci/run
        env:
          HELM_CONTROLLER: ${{ runner.temp }}/helm-controller
          KUSTOMIZE_CONTROLLER: ${{ runner.temp }}/kustomize-controller

  real-pods:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: tests
          create-args: flux kubernetes-helm=4 kubernetes-client=1.34
      - name: Start kind with Flux
        run: |
          go run sigs.k8s.io/kind@v0.30.0 create cluster --wait=5m
          flux install
      # The runner, the node and the pods all reach the registry at its address on kind's network.
      - name: Start a registry
        run: |
          docker run --detach --name=registry --network=kind registry:3
          registry=$(docker inspect --format='{{.NetworkSettings.Networks.kind.IPAddress}}' registry):5000
          docker exec kind-control-plane mkdir -p "/etc/containerd/certs.d/$registry"
          docker exec -i kind-control-plane tee "/etc/containerd/certs.d/$registry/hosts.toml" <<< "[host.\"http://$registry\"]"
          echo "REGISTRY=$registry" >> "$GITHUB_ENV"
      - name: Build the last release, to upgrade from
        run: |
          git archive 0ea5da535130a00240a4c0d96c12a88aab5ca457 | docker build --tag=flux-sharder:0.2.0 -
          go run sigs.k8s.io/kind@v0.30.0 load docker-image flux-sharder:0.2.0
          echo OLD_IMAGE=flux-sharder:0.2.0 >> "$GITHUB_ENV"
      - run: make test-cluster CONTEXT=kind-kind PLAIN_HTTP=1 ARCHITECTURES=amd64 CHANGE_FLUX=yes UNINSTALL_FLUX=yes

  dockerfile:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: docker build --tag=flux-sharder .
      - run: docker run --rm flux-sharder version

  vulnerabilities:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          check-latest: true
      - run: go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./cmd/...
