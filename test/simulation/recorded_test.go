package simulation

import (
	"slices"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/google/go-cmp/cmp"

	"flux-sharder/test/recorded"
)

func TestModelWritesWhatRealControllersWrote(t *testing.T) {
	t.Parallel()
	wait := func(w *world) { w.run(2*time.Minute, func() {}) }
	soon := func(w *world) time.Time { return w.now.Add(time.Minute) }
	nothing := func(*world, *item) {}
	edit := func(w *world, o *item, fails bool) {
		w.edit(0)
		o.fails = fails
		o.failsOnce = false
		o.rollsBack = false
	}
	upgrade := func(w *world, o *item) { edit(w, o, false) }
	touch := func(w *world, _ *item) { w.update(0, func(r *document) { r.Metadata.Generation++ }) }
	dependency := func(w *world, o *item) { o.lacks.reason, o.lacks.until = helmv2.DependencyNotReadyReason, soon(w) }
	download := func(w *world, o *item) { o.unfetchable = soon(w) }
	rename := func(w *world, o *item) { o.referred = "other"; upgrade(w, o) }
	for name, c := range map[string]struct {
		installed   bool
		first, then func(*world, *item)
	}{
		"install":               {false, nothing, nothing},
		"upgrade":               {true, upgrade, nothing},
		"dependency-new":        {false, dependency, nothing},
		"dependency-installed":  {true, dependency, upgrade},
		"download-new":          {false, download, nothing},
		"download-installed":    {true, download, upgrade},
		"rename-chart":          {true, rename, nothing},
		"rename-after-download": {true, download, rename},
		"deletion":              {true, func(w *world, o *item) { w.delete(0); o.uninstallTakes = round }, nothing},
		"chart-installed": {true, func(w *world, o *item) {
			o.lacks.reason, o.lacks.until = helmv2.ArtifactFailedReason, never
			touch(w, o)
			wait(w)
			// The correction brings back the chart that is installed.
			o.lacks.until = w.now
		}, touch},
		"failed-render": {true, func(w *world, o *item) {
			edit(w, o, true)
			for w.tally.actions < 3 {
				w.step()
			}
		}, upgrade},
	} {
		w := newWorld(helmController{}, 1, nil)
		w.operatorDown = never
		w.create()
		o, from := w.objects[0], 0
		if o.referred = "app"; c.installed {
			wait(w)
			from = len(w.events) - 1
		}
		c.first(w, o)
		c.then(w, o)
		wait(w)
		w.close()
		for _, version := range recorded.Versions {
			if diff := cmp.Diff(recorded.Sequence(recorded.Load(version, name)), w.sequence(from)); diff != "" {
				t.Errorf("%s on %s (-real +model):\n%s", name, version, diff)
			}
		}
	}
}

// sequence has a line for each version of the first object, from an index of the events on.
func (w *world) sequence(from int) []string {
	var lines []string
	for _, e := range w.events[from:] {
		if e.version == nil {
			continue
		}
		switch o := w.model.expand(w.objects[0], e.version).(type) {
		case *helmv2.HelmRelease:
			lines = append(lines, recorded.Short(o))
		case *kustomizev1.Kustomization:
			lines = append(lines, recorded.KustomizeShort(o))
		}
	}
	return slices.Compact(lines)
}
