# The binary is static and needs nothing from its base, so scratch works too.
ARG BASE=gcr.io/distroless/static:nonroot
ARG GO=docker.io/library/golang:1.26

FROM --platform=$BUILDPLATFORM $GO AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH
# Without it, the binary has the version that is newest in CHANGELOG.md.
ARG VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X flux-sharder/internal/version.stamp=$VERSION" -o /flux-sharder ./cmd/flux-sharder

FROM $BASE
COPY --from=build /flux-sharder /flux-sharder
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/flux-sharder"]
