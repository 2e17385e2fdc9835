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
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/model"
)

// The HelmCharts that a release's chartRef can name. They differ only in their names, so changing
// from one to another uninstalls the release first. The download of StuckChart never ends.
const (
	ChartNamespace = "charts"
	Chart          = "app"
	OtherChart     = "other"
	StuckChart     = "stuck"

	chartVersion = model.ChartVersion
)

//go:embed chart
var chartFiles embed.FS

func chartPath(name string) string {
	return fmt.Sprintf("/helmchart/%s/%s/%s-%s.tgz", ChartNamespace, name, name, chartVersion)
}

// packChart returns the test chart under the given name. The bytes are the same on every call.
func packChart(name string) ([]byte, error) {
	files := map[string]string{"chart/Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, chartVersion)}
	err := fs.WalkDir(chartFiles, "chart", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := chartFiles.ReadFile(path)
		files[path] = string(data)
		return err
	})
	if err != nil {
		return nil, err
	}
	return pack(files)
}

// pack returns an artifact that holds files, by their paths.
func pack(files map[string]string) ([]byte, error) {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(zipped)
	var errs []error
	for _, path := range slices.Sorted(maps.Keys(files)) {
		headerErr := archive.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(files[path]))})
		_, err := archive.Write([]byte(files[path]))
		errs = append(errs, headerErr, err)
	}
	err := errors.Join(append(errs, archive.Close(), zipped.Close())...)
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
	mux.HandleFunc(commitsPath, c.serveCommit)
	return mux
}

// publishCharts creates the HelmCharts as source-controller would leave them. Each process replaces
// the host in their URL with its own server's.
func (k *Kubelet) publishCharts(ctx context.Context) error {
	api := k.api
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
	source := sourceObject("HelmChart", ChartNamespace+"/"+name, chartPath(chart), downloads.query(), chartVersion, data)
	source.Object["spec"] = map[string]any{"chart": chart, "interval": "1h"}
	return client.IgnoreAlreadyExists(api.Create(ctx, source))
}

// sourceObject returns a source as source-controller would leave it, with an artifact at a path.
func sourceObject(kind, name, path, query, revision string, artifact []byte) *unstructured.Unstructured {
	type object = map[string]any
	now := time.Now().UTC().Format(time.RFC3339)
	namespace, name, _ := strings.Cut(name, "/")
	return &unstructured.Unstructured{Object: object{
		"apiVersion": "source.toolkit.fluxcd.io/v1",
		"kind":       kind,
		"metadata":   object{"namespace": namespace, "name": name},
		"status": object{
			"observedGeneration": int64(1),
			"conditions":         []any{object{"type": "Ready", "status": "True", "reason": "Succeeded", "lastTransitionTime": now}},
			"artifact": object{
				"url": "http://source-controller.invalid" + path + query, "path": path,
				"revision": revision, "digest": fmt.Sprintf("sha256:%x", sha256.Sum256(artifact)), "lastUpdateTime": now,
			},
		},
	}}
}
