package fakeflux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/model"
)

// missingChart names a HelmChart that does not exist.
const missingChart = "missing"

var errRender = errors.New("execution error at (templates/broken.yaml): broken on purpose")

// helmHost is the model.HelmHost whose actions behave as a release's Values say.
type helmHost struct {
	*host
	values Values
	// chart is the name of the release's source, which is taken for that of its chart.
	chart string
}

func reconcileRelease(ctx context.Context, c *controller, object model.Object) (time.Duration, error) {
	release := object.(*helmv2.HelmRelease)
	name := nameOf(release)
	h := &helmHost{host: &host{controller: c, ctx: ctx, name: name, subject: name}, values: ValuesOf(release)}
	if release.Spec.ChartRef != nil {
		h.chart = release.Spec.ChartRef.Name
	} else {
		h.chart = release.Spec.Chart.Spec.Chart
	}
	return model.ReconcileRelease(h, release)
}

func (h *helmHost) Chart() (string, error) {
	if h.chart == missingChart {
		message := fmt.Sprintf("could not get Source object: HelmChart.source.toolkit.fluxcd.io %q not found", missingChart)
		return "", &model.Failure{Reason: helmv2.ArtifactFailedReason, Message: message}
	}
	return h.chart, nil
}

// Download takes as long as the faults say.
func (h *helmHost) Download() error {
	if h.chart == StuckChart {
		<-h.ctx.Done()
	}
	h.kubelet.downloading.Store(h.name, true)
	defer h.kubelet.downloading.Delete(h.name)
	if err := cmp.Or(h.downloads.pass(h.ctx), h.gate.pass(h.ctx)); err != nil {
		return err
	}
	if h.noCharts.Load() {
		message := "Could not load chart: " + h.refusedDownload(chartPath(h.chart))
		return &model.Failure{Reason: helmv2.ArtifactFailedReason, Message: message}
	}
	return nil
}

func (h *helmHost) Render(action model.Action) error {
	if !h.values.Broken {
		return nil
	}
	h.storage.end(h.storage.begin(h.container, h.subject, action.Name, false), true)
	return errRender
}

func (h *helmHost) Run(action model.Action) error {
	c := conduct{limit: action.Timeout}
	switch action.Name {
	case model.Install, model.Upgrade:
		c.takes = h.values.Duration
		c.held = h.values.Hold
		c.kills = h.values.Kill
	case model.Test:
		c.held = h.values.HoldTest
	case model.Uninstall:
		c.held = h.storage.latest(action.Key).values.HoldUninstall
	}
	return h.run(action.Name, c)
}

func (h *helmHost) Stored(key string) *helmv2.Snapshot { return h.storage.latest(key).snapshot }

func (h *helmHost) Store(key string, snapshot *helmv2.Snapshot) {
	if snapshot == nil {
		h.storage.remove(key)
		return
	}
	h.storage.put(key, revision{snapshot: snapshot, values: h.values})
}
