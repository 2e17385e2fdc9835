package fakeflux

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The HelmCharts that a release's chartRef can name. They differ only in their names, so changing
// from one to another uninstalls the release first. The download of StuckChart never ends.
const (
	ChartNamespace = "charts"
	Chart          = "app"
	OtherChart     = "other"
	StuckChart     = "stuck"

	chartVersion = "1.0.0"
)

//go:embed chart
var chartFiles embed.FS

func chartPath(name string) string {
	return fmt.Sprintf("/helmchart/%s/%s/%s-%s.tgz", ChartNamespace, name, name, chartVersion)
}

// packChart returns the test chart under the given name. The bytes are the same on every call.
func packChart(name string) ([]byte, error) {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(zipped)
	add := func(path string, data []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return err
		}
		_, err := archive.Write(data)
		return err
	}
	metadataErr := add("chart/Chart.yaml", fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %s\n", name, chartVersion))
	filesErr := fs.WalkDir(chartFiles, "chart", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := chartFiles.ReadFile(path)
		if err != nil {
			return err
		}
		return add(path, data)
	})
	err := errors.Join(metadataErr, filesErr, archive.Close(), zipped.Close())
	return buffer.Bytes(), err
}

func (c *container) chartHandler() http.Handler {
	mux, dice := http.NewServeMux(), &downloadDice{process: c.deployment}
	for _, name := range []string{Chart, OtherChart} {
		data, err := packChart(name)
		mux.HandleFunc(chartPath(name), func(w http.ResponseWriter, request *http.Request) {
			if err != nil || c.noCharts.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			if !dice.survives(request) {
				w.WriteHeader(http.StatusNotFound)
				return
			}
			_, _ = w.Write(data)
		})
	}
	mux.HandleFunc(chartPath(StuckChart), func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	return mux
}

// publishCharts creates the HelmCharts as source-controller would leave them. Each process replaces
// the host in their URL with its own server's.
func (k *Kubelet) publishCharts(ctx context.Context) error {
	api, err := client.New(k.options.Config, client.Options{})
	if err != nil {
		return err
	}
	if err := api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ChartNamespace}}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	for _, name := range []string{Chart, OtherChart, StuckChart} {
		if err := PublishChart(ctx, api, name, name, Downloads{}); err != nil {
			return err
		}
	}
	return nil
}

// PublishChart creates a HelmChart in ChartNamespace, under any name, for one of the test charts.
func PublishChart(ctx context.Context, api client.Client, name, chart string, downloads Downloads) error {
	data, err := packChart(chart)
	if err != nil {
		return err
	}
	type object = map[string]any
	now := time.Now().UTC().Format(time.RFC3339)
	return client.IgnoreAlreadyExists(api.Create(ctx, &unstructured.Unstructured{Object: object{
		"apiVersion": "source.toolkit.fluxcd.io/v1",
		"kind":       "HelmChart",
		"metadata":   object{"namespace": ChartNamespace, "name": name},
		"spec":       object{"chart": chart, "interval": "1h"},
		"status": object{
			"observedGeneration": int64(1),
			"conditions":         []any{object{"type": ready, "status": "True", "reason": "Succeeded", "lastTransitionTime": now}},
			"artifact": object{
				"url": "http://source-controller.invalid" + chartPath(chart) + downloads.query(), "path": chartPath(chart),
				"revision": chartVersion, "digest": fmt.Sprintf("sha256:%x", sha256.Sum256(data)), "lastUpdateTime": now,
			},
		},
	}}))
}
