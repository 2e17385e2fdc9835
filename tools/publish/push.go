package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"text/template"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// installation names the chart by its digest, because a tag can be moved.
var installation = template.Must(template.New("").Parse(`apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: flux-sharder
  namespace: flux-system
spec:
  interval: 1h
  url: oci://{{ .Chart.Context }}
  ref:
    digest: {{ .Chart.DigestStr }} # {{ .Version }}
{{- if .PlainHTTP }}
  insecure: true
{{- end }}
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: flux-sharder
  namespace: flux-system
spec:
  interval: 1h
  chartRef:
    kind: OCIRepository
    name: flux-sharder
  values:
    shards: 2
    kustomize:
      shards: 2
`))

// push sends the image before the chart, so that no chart ever names an image that is missing. It writes both
// references to digests.txt for signing, and prints the manifests only when all has succeeded.
func (r release) push(ctx context.Context, out io.Writer) error {
	const advice = "check that REGISTRY allows that repository, log in with docker login, " +
		"and set PLAIN_HTTP=1 if the registry has no TLS"
	if _, err := os.Stat(r.chartFile()); err != nil {
		return fmt.Errorf("version %s has not been packed: %w", r.version, err)
	}
	image, err := r.pushImage(ctx)
	if err != nil {
		return fmt.Errorf("pushing the image to %s: %w\n%s", r.imageRepository(), err, advice)
	}
	chart, err := r.pushChart(ctx)
	if err != nil {
		return fmt.Errorf("pushing the chart to %s: %w\n%s", r.chartRepository(), err, advice)
	}
	if err := os.WriteFile(filepath.Join(r.dir, "digests.txt"), fmt.Appendf(nil, "%s\n%s\n", image, chart), 0o600); err != nil {
		return err
	}
	return installation.Execute(out, struct {
		Chart     name.Digest
		Version   string
		PlainHTTP bool
	}{Chart: chart, Version: r.version, PlainHTTP: r.plainHTTP})
}

func (r release) pushImage(ctx context.Context) (name.Digest, error) {
	index, err := readImage(r.layoutDir())
	if err != nil {
		return name.Digest{}, err
	}
	tag, err := r.tagIn(r.imageRepository())
	if err != nil {
		return name.Digest{}, err
	}
	if err := remote.WriteIndex(tag, index, access(ctx)...); err != nil {
		return name.Digest{}, err
	}
	fmt.Fprintln(os.Stderr, "Pushed:", tag)
	return resolve(ctx, tag)
}

func (r release) pushChart(ctx context.Context) (name.Digest, error) {
	tag, err := r.tagIn(r.chartRepository())
	if err != nil {
		return name.Digest{}, err
	}
	helm := command(ctx, "helm", "push", r.chartFile(), "oci://"+r.charts(), "--plain-http="+strconv.FormatBool(r.plainHTTP))
	if err := helm.Run(); err != nil {
		return name.Digest{}, err
	}
	return resolve(ctx, tag)
}

func (r release) tagIn(repository string) (name.Tag, error) {
	if r.plainHTTP {
		return name.NewTag(repository+":"+r.tag(), name.Insecure)
	}
	return name.NewTag(repository + ":" + r.tag())
}

// resolve asks the registry what a tag stands for.
func resolve(ctx context.Context, tag name.Tag) (name.Digest, error) {
	found, err := remote.Head(tag, access(ctx)...)
	if err != nil {
		return name.Digest{}, err
	}
	return tag.Digest(found.Digest.String()), nil
}

// access takes the credentials that docker login has stored, as helm does.
func access(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
}
