package simulation

import (
	"slices"

	"flux-sharder/internal/object"
)

// The checks in this file hold for Kustomizations in every history.

// checkNoFalseFailure is called before each locked write of a reconcile that already shows.
func (w *world) checkNoFalseFailure(j *job) {
	if r := w.objects[j.index].current; j.overtaken() || r != nil && r.label() != j.key {
		w.failf("%s gets a false failure from %s, which it has left", j.object.GetName(), object.Where(j.key))
	}
}

// checkNotOutdated is called before an apply changes the cluster.
func (w *world) checkNotOutdated(p *pass) {
	if p.commit < p.o.liveAt {
		w.failf("%s writes commit %d of %s over commit %d", object.Where(p.key), p.commit, p.k.Name, p.o.liveAt)
	}
}

// checkPruned is called after it.
func (w *world) checkPruned(p *pass) {
	for _, live := range p.o.live {
		if !slices.ContainsFunc(p.manifests, func(m *manifest) bool { return m.ID == live.ID }) {
			w.failf("commit %d of %s leaves %s unpruned", p.commit, p.k.Name, live.ID)
		}
	}
}
