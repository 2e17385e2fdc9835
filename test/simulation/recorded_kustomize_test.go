package simulation

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/google/go-cmp/cmp"

	"flux-sharder/test/recorded"
)

func TestKustomizeModelWritesWhatRealControllersWrote(t *testing.T) {
	t.Parallel()
	first, kept, next := &manifest{ID: "team_first"}, &manifest{ID: "team_kept"}, &manifest{ID: "team_next"}
	type act func(*world, *item)
	edit := func(w *world, _ *item) { w.update(0, func(r *document) { r.Metadata.Generation++ }) }
	mend := func(w *world, o *item) { o.fails, o.lacks.until, o.unfetchable = false, w.now, w.now; w.wake(0) }
	push := func(w *world, o *item) { mend(w, o); w.push(0, kept, next) }
	for name, c := range map[string]struct {
		applied bool
		acts    []act
	}{
		"create":  {false, []act{mend}},
		"commit":  {true, []act{push}},
		"edit":    {true, []act{edit}},
		"healthy": {true, []act{func(w *world, o *item) { o.waits = true; edit(w, o) }, push}},
		"unhealthy": {false, []act{func(_ *world, o *item) {
			o.waits, o.fails, o.manifests = true, true, []*manifest{first, {ID: "team_unbound"}}
		}, push}},
		"failed-build": {true, []act{func(w *world, o *item) { push(w, o); o.fails = true }, func(w *world, _ *item) { w.wake(0) }, push}},
		"dependency": {true, []act{func(w *world, o *item) {
			o.lacks.reason, o.lacks.until = meta.DependencyNotReadyReason, never
			edit(w, o)
		}, mend}},
		"source":   {false, []act{func(_ *world, o *item) { o.lacks.until, o.manifests = never, []*manifest{kept, next} }, mend}},
		"download": {true, []act{func(w *world, o *item) { push(w, o); o.unfetchable = never }, mend}},
		"deletion": {true, []act{func(w *world, o *item) { w.delete(0); o.uninstallTakes = round }}},
	} {
		w := newWorld(kustomizeController{}, 1, nil)
		w.operatorDown = never
		o, from := w.objects[w.create()], 0
		if o.waits, o.manifests = false, []*manifest{first, kept}; c.applied {
			w.run(time.Minute, func() {})
			from = len(w.events) - 1
		}
		for _, act := range c.acts {
			act(w, o)
			w.run(retryInterval, func() {})
		}
		// The last status write may be slow.
		for w.main.process().job(0) != nil {
			w.step()
		}
		for _, version := range recorded.KustomizeVersions {
			if diff := cmp.Diff(modelled(recorded.KustomizeSequence(recorded.Load(version, name))), modelled(w.sequence(from))); diff != "" {
				t.Errorf("%s on %s (-real +model):\n%s", name, version, diff)
			}
		}
	}
}

// unmodelled are the timeout, which differs between the scenarios, and requests to reconcile.
var unmodelled = regexp.MustCompile(` with a timeout of \w+| requested`)

func modelled(lines []string) []string {
	return slices.Compact(strings.Split(unmodelled.ReplaceAllString(strings.Join(lines, "\n"), ""), "\n"))
}
