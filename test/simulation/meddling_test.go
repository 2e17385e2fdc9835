package simulation

import (
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// This file is the faults that others cause by what they write, refuse or fail to serve.

// spoilLease deletes or clears a controller's Lease. It spares a fence, which is of no use once it is gone,
// and a Lease for which a second process waits, as that would lead beside the first.
func (w *world) spoilLease() {
	s := w.anyShard()
	if w.oneIn(5) {
		s = w.main
	}
	switch {
	case s.lease().version == "" || s.lease().holder == snapshot.FenceHolder || w.during(w.outage) || len(s.pods) > 1:
	case w.oneIn(2):
		w.logf("fault: the Lease of %s is deleted", object.Where(s.key))
		s.server.Leases.Delete(s.leaseName)
	default:
		w.logf("fault: the Lease of %s is cleared", object.Where(s.key))
		cleared := s.server.Leases.Get(s.leaseName).DeepCopy()
		cleared.Spec.HolderIdentity = new("")
		s.server.Leases.Store(cleared)
	}
}

// refuseDeployments lets a policy refuse the writes to one shard's Deployment, or to all.
func (w *world) refuseDeployments() {
	refused := w.shards
	if w.oneIn(2) {
		refused = []*slot{w.anyShard()}
	}
	for _, s := range refused {
		w.refused[s.name] = w.until(2*time.Minute, "writes to "+s.name+" are refused")
	}
}

func (w *world) loseCharts() { w.chartOutage = w.until(2*time.Minute, "no chart can be downloaded") }

// writer keeps giving one release a key, and takes that off when its time is up.
type writer struct {
	index int
	key   string
	until time.Time
	// wrote counts its writes.
	wrote int
}

func (w *world) startWriter() {
	if index := w.anyObject(); index >= 0 && w.writer == nil {
		key := w.anyShard().key
		w.writer = &writer{index: index, key: key, until: w.until(3*time.Minute, "someone keeps giving "+w.objects[index].current.String()+" the key "+key)}
	}
}

// writeBack is the writer's turn. It waits until the release is at rest, as an action that it doubled would be its own doing.
func (w *world) writeBack() {
	if w.writer == nil || w.during(w.outage) {
		return
	}
	o, key, over := w.objects[w.writer.index], w.writer.key, !w.during(w.writer.until)
	if over {
		key = ""
	}
	if o.current == nil || over && (o.keyWritten != 0 || o.current.Key == "") {
		w.writer = nil
	} else if o.current.label() != key && w.atRest(w.writer.index) {
		w.giveKey(w.writer.index, key, false)
		w.writer.wrote++
	}
}

func (w *world) atRest(index int) bool {
	o := w.objects[index]
	return w.untouched(index) && (w.model.done(o) || !w.slot(o.current.Key).listed())
}

// untouched reports whether no controller is reconciling an object, or has yet to hear of a change to it.
func (w *world) untouched(index int) bool {
	for _, s := range w.slots {
		for p := range s.processes {
			if p.job(index) != nil || p.leading && slices.ContainsFunc(p.events[p.position:], func(e event) bool { return e.index == index }) {
				return false
			}
		}
	}
	return true
}

func TestRollWaitsForActionsWhateverBecomesOfTheLeases(t *testing.T) {
	simulate(t, 10, func(w *world) {
		w.populate(1 + w.rng.IntN(3))
		w.run(w.upTo(30*time.Second), w.work)
		w.upgradeFlux()
		often, seldom := w.sometimes(2, w.spoilLease), w.sometimes(15, w.slowAPI, w.restartOperator, w.refuseDeployments)
		w.run(90*time.Second, func() { w.work(); often(); seldom() })
		w.settle(1)
	})
}

func TestShardsTakeWorkWhileTheirRollIsRefused(t *testing.T) {
	simulate(t, 5, func(w *world) {
		w.populate(1 + w.rng.IntN(3))
		for _, s := range w.shards {
			w.refused[s.name] = never
		}
		w.upgradeFlux()
		w.run(w.upTo(time.Minute), w.work)
		o := w.objects[w.create()]
		for end := w.now.Add(5 * time.Minute); (o.current.Key == "" || !w.model.done(o)) && w.broken == ""; w.step() {
			if !w.during(end) {
				w.failf("%s is not installed by a shard", o.current.ID)
			}
		}
		for _, s := range w.shards {
			w.refused[s.name] = w.now
		}
		w.settle(1)
	})
}

func TestChartOutageForAllIsBlamedOnNoShard(t *testing.T) {
	simulate(t, 7, func(w *world) {
		w.populate(1 + w.rng.IntN(3))
		if w.oneIn(2) {
			w.upgradeFlux()
		}
		w.run(w.upTo(time.Minute), w.work)
		w.loseCharts()
		w.run(w.chartOutage.Sub(w.now), w.work)
		if w.settle(1); w.blamed != "" {
			w.failf("%s was found unable to download", w.blamed)
		}
	})
}

func TestKeyThatKeepsComingBackIsYieldedToAndReported(t *testing.T) {
	simulate(t, 5, func(w *world) {
		w.populate(2)
		// Its group stays where it is, so that the operator wants it back.
		index := slices.IndexFunc(w.objects, func(o *item) bool {
			group := w.settings.Policy.GroupBy.Group
			return len(slices.DeleteFunc(slices.Clone(w.objects), func(other *item) bool { return group(&other.current.Object) != group(&o.current.Object) })) > 2
		})
		w.writer = &writer{index: max(index, 0), until: never}
		r := w.objects[w.writer.index].current
		if index >= 0 {
			w.writer.key = map[string]string{"shard0": "shard1", "shard1": "shard0"}[r.Key]
		}
		w.run(time.Minute, w.sometimes(15, w.slowAPI, w.flakyAPI, w.stallOperatorCache))
		w.run(3*time.Minute, func() {})
		w.restartOperator()
		w.run(w.operatorDown.Sub(w.now)+30*time.Second, func() {})
		// The first write of a shard's key undoes none of ours.
		if w.writer.wrote > 4 {
			w.failf("%s got its key back %d times", r.ID, w.writer.wrote)
		}
		if !slices.ContainsFunc(w.operator.last.Events, func(e events.Event) bool { return e.Reason == "KeyContested" && e.Object.ID == r.ID }) {
			w.failf("%s is not named", r.ID)
		}
	})
}
