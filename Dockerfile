# The binary is static and needs nothing from its base, so scratch works too.
ARG BASE=gcr.io/distroless/static:nonroot

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X flux-sharder/internal/cli.Version=$VERSION" -o /flux-sharder ./cmd/flux-sharder

FROM $BASE
COPY --from=build /flux-sharder /flux-sharder
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/flux-sharder"]
