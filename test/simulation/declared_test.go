package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
	"flux-sharder/test/inmemory"
)

// This file is the keys that manifests in Git declare.

// giveKey is anybody's write of the key but the operator's. If it is an apply, its manager comes to own the label.
func (w *world) giveKey(index int, key string, applied bool) {
	o := w.objects[index]
	w.logf("someone gives %s the key %q (applied: %t)", o.current.ID, key, applied)
	o.keyWritten = 0
	o.left = o.current.Key
	o.departed = w.now
	w.update(index, func(r *document) {
		r.Metadata.Labels = inmemory.Merged(r.Metadata.Labels, map[string]string{object.KeyLabel: key})
		r.Metadata.ManagedFields = nil
		if applied && key != "" {
			entry := fmt.Sprintf(`[{"manager": "kustomize-controller", "operation": "Apply", "fieldsV1": {"f:metadata": {"f:labels": {"f:%s": {}}}}}]`, object.KeyLabel)
			_ = json.Unmarshal([]byte(entry), &r.Metadata.ManagedFields)
		}
	})
}

// sync is a reconcile of whatever applies the manifests. Like kustomize-controller it applies only what differs, so a
// manifest with the key that its object has anyway does not show. An action that it doubled would be its own doing, so it waits for rest.
func (w *world) sync() {
	for index, o := range w.objects {
		r := o.current
		if r == nil || w.during(w.outage) || !w.untouched(index) {
			continue
		}
		if o.declared != "" && r.label() != o.declared || o.declared == "" && r.DeclaredBy != "" {
			w.giveKey(index, o.declared, true)
		}
	}
}

// withdraw takes every key out of Git, and waits until that has been applied.
func (w *world) withdraw() {
	for _, o := range w.objects {
		o.declared = ""
	}
	pinned := func(o *item) bool { return o.current != nil && o.current.DeclaredBy != "" }
	for end := w.now.Add(patience); slices.ContainsFunc(w.objects, pinned) && w.broken == ""; w.step() {
		if !w.during(end) {
			w.failf("an object is never at rest")
		}
		w.sync()
	}
}

// export commits an object as it is, with its key.
func (w *world) export(o *item) {
	o.declared = o.current.Key
	w.logf("user commits %s with its key %s", o.current.ID, o.declared)
}

// checkServed fails unless an object has a controller that runs an image, and that can download.
func (w *world) checkServed(o *item, image string) {
	switch s := w.slot(o.current.Key); {
	case !s.process().inCharge():
		w.failf("%s has no controller on %s", o.current.ID, s.key)
	case s.key != "" && s.pod.image != image:
		w.failf("%s has lost the settings of its pool", s.key)
	case !s.pod.reachesArtifacts():
		w.failf("%s has lost its Service", s.key)
	}
}

// patchedPool settles a pool whose shards have an image of their own. It has the first object.
func (w *world) patchedPool() pool {
	w.noDeletions = true
	w.populate(1)
	data := w.divide()
	data.image = goodImage + "-patched"
	w.setPools(data)
	w.settle(1)
	return data
}

func TestDrainNeverLeavesADeclaredKeyWithoutItsShard(t *testing.T) {
	simulate(t, 12, func(w *world) {
		data := w.patchedPool()
		o, first := w.objects[0], w.operator.last
		w.export(o)
		// The drain takes a while, as another object is in an action.
		w.edit(len(w.objects) - 1)
		w.objects[len(w.objects)-1].takes = w.upTo(time.Minute)
		if w.oneIn(2) {
			w.operator = nil
			w.operatorDown = never
			w.run(timing.KeyWrite, func() {})
		}
		goal := w.startDrain(first, "")
		noise := w.sometimes(12, w.slowAPI, w.flakyAPI)
		lateWrite := false
		for end := w.now.Add(patience); w.drain != nil && w.during(end) && w.broken == ""; w.step() {
			noise()
			w.sometimes(4, w.sync)()
			// A write can also land in the very round in which the drain ends.
			lateWrite = w.hasAbandonedWrite()
		}
		if o.current.Key != "" && len(goal.Remains(goal.Last).Fixed) == 0 {
			w.failf("the drain succeeds although %s has the key %s", o.current.ID, o.current.Key)
		}
		lateWrite = lateWrite || w.hasAbandonedWrite()
		w.run(time.Minute, func() {})
		if !lateWrite {
			w.checkServed(o, data.image)
		}

		w.withdraw()
		w.markDrain("", "")
		w.operatorDown = w.now
		w.settle(1)
	})
}

func TestDeclaredKeyKeepsItsShardAsItIsThroughAShrinkOrTheEndOfItsPool(t *testing.T) {
	simulate(t, 6, func(w *world) {
		data := w.patchedPool()
		o := w.objects[0]
		w.export(o)
		if w.oneIn(2) {
			data.shards = 0
			w.setPools(data)
		} else {
			// Nothing says what the shard of a pool that is gone looked like, so here the pin shows beforehand.
			w.giveKey(0, o.declared, true)
			w.setPools()
		}
		w.run(w.operatorDown.Sub(w.now)+2*time.Minute, w.sometimes(8, w.sync))
		w.run(time.Minute, w.sync)
		w.checkServed(o, data.image)
		w.withdraw()
		w.settle(1)
	})
}
