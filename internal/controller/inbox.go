package controller

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// inbox holds what the watches and the tasks have found, until the next snapshot takes it.
// Its lock is never held for long, so that a new object does not wait for a plan.
type inbox struct {
	mu sync.Mutex
	// found has the parts of a snapshot that are not read from Flux's namespace. Its Namespaces are nil
	// after a change, and otherwise a copy of those in since, which is never changed again.
	found snapshot.Snapshot
	since placement.SincePlan
	// scraping holds the keys whose metrics are being read.
	scraping map[string]bool
}

func newInbox() inbox {
	return inbox{
		found: snapshot.Snapshot{Readings: map[string]snapshot.Reading{}},
		since: placement.SincePlan{
			Namespaces: map[string]snapshot.Namespace{},
			Homes:      map[string]string{},
			Objects:    map[string]int{},
		},
		scraping: map[string]bool{},
	}
}

func (in *inbox) update(change func(*snapshot.Snapshot)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change(&in.found)
}

// addTo completes a snapshot.
func (in *inbox) addTo(snap *snapshot.Snapshot) {
	in.mu.Lock()
	defer in.mu.Unlock()
	found := &in.found
	if found.Namespaces == nil {
		found.Namespaces = maps.Clone(in.since.Namespaces)
	}
	snap.Namespaces = found.Namespaces
	snap.NamespacesVersion = found.NamespacesVersion
	snap.APIServerIP = found.APIServerIP
	snap.Webhooks = found.Webhooks
	snap.PoolPolicy = found.PoolPolicy
	snap.Readings = maps.Clone(found.Readings)
	snap.Admitted = maps.Clone(in.since.Homes)

	// Each of these is told once.
	snap.Fetches = found.Fetches
	snap.Probed = found.Probed
	snap.LeaseRefused = found.LeaseRefused
	found.Fetches = nil
	found.Probed = time.Time{}
	found.LeaseRefused = false
}

// namespaceChanged is given nil for one that is gone.
func (in *inbox) namespaceChanged(name string, facts *snapshot.Namespace) {
	in.mu.Lock()
	defer in.mu.Unlock()
	old, known := in.since.Namespaces[name]
	switch {
	case facts == nil:
		delete(in.since.Namespaces, name)
	case !known || old.Pin != facts.Pin || !slices.Equal(old.Labels, facts.Labels):
		in.since.Namespaces[name] = *facts
		in.found.NamespacesVersion++
	default:
		return
	}
	in.found.Namespaces = nil
}

// publish makes a decision the latest, and forgets the new objects that its plan has taken into account.
func (in *inbox) publish(latest *atomic.Pointer[fleet.Decision], d *fleet.Decision) {
	in.mu.Lock()
	defer in.mu.Unlock()
	latest.Store(d)
	if !d.Replanned {
		return
	}
	clear(in.since.Objects)
	for group := range d.Snapshot.Admitted {
		delete(in.since.Homes, group)
	}
}

// admit places a new object by the latest decision, and remembers where its group went.
func (in *inbox) admit(latest *atomic.Pointer[fleet.Decision], o *object.Object) (handover.Move, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	d := latest.Load()
	move, admitted := d.Admit(o, in.since)
	if !admitted {
		return move, false
	}
	in.since.Objects[move.To]++
	if _, planned := d.Placement.Homes[move.Group]; !planned {
		in.since.Homes[move.Group] = move.To
	}
	return move, true
}
