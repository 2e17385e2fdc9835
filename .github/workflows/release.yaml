name: release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  tests:
    uses: ./.github/workflows/tests.yaml
    permissions:
      contents: read

  release:
    needs: tests
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write # The release and its files.
      packages: write # The image and the chart.
      id-token: write # Signatures with no key.
    env:
      REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Check that the tag is the chart's version
        run: |
          if ! grep -qxF "version: ${GITHUB_REF_NAME#v}" config/chart/Chart.yaml; then
            echo "::error::$GITHUB_REF_NAME is not the version in config/chart/Chart.yaml. See Releasing in CONTRIBUTING.md."
            exit 1
          fi
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          check-latest: true
          cache: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: release
          create-args: goreleaser=2.11 syft=1.44 cosign=3.0 kubernetes-helm=4 kubernetes-client=1.34
      - name: Name the registry
        run: echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Build everything, and draft the release
        shell: bash -el {0}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: goreleaser release --clean
      # Every source-controller reads a signature that is stored under a tag, and only new ones read a bundle.
      - name: Push and sign the image and the chart
        shell: bash -el {0}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GITHUB_TOKEN"
          go run ./tools/publish -registry="$REGISTRY" -version="$GITHUB_REF_NAME" push
          xargs cosign sign --yes --new-bundle-format=false --use-signing-config=false < bin/release/digests.txt
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release edit "$GITHUB_REF_NAME" --draft=false
