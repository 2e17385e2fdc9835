// Package quarantine keeps an object that kills its controller from killing them all.
//
// The objects that were running when a shard crashed are suspects. They leave it
// one at a time, and one that is running when a second shard crashes stays there.
package quarantine

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Suspect is what is stored about one object.
type Suspect struct {
	UID types.UID `json:"uid"`
	// Killed is the shard that crashed while running it.
	Killed string `json:"killed"`
	// StaysOn is the second shard that did so, or "". Generation is the object's generation at that crash.
	StaysOn    string `json:"staysOn,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

func (s Suspect) quarantined() bool { return s.StaysOn != "" }

// Memory holds the suspects. Its zero value has none.
type Memory struct {
	Suspects map[object.ID]Suspect
	// failedSince is when each suspect was first seen to have failed under the process that runs it now.
	failedSince map[object.ID]time.Time
	// crashes is when each shard's latest crash was noticed.
	crashes map[string]time.Time
	turn    turn
}

// Review adds the objects that were running at a crash, drops those that have
// proved harmless, and fills in which shards hold a quarantined one.
func (m *Memory) Review(now time.Time, inv *inventory.Inventory, store *object.Store) []events.Event {
	if m.crashes == nil {
		m.crashes = map[string]time.Time{}
		m.failedSince = map[object.ID]time.Time{}
	}
	// Earlier decisions share the map.
	before := m.Suspects
	m.Suspects = make(map[object.ID]Suspect, len(before))
	maps.Copy(m.Suspects, before)
	for _, sh := range inv.Shards {
		if sh.Health.JustCrashed && sh.Ours() {
			m.noteCrash(now, sh, store.List())
		}
	}
	m.clear(now, inv, store)

	var said []events.Event
	for o, was := range inOrder(before, store) {
		if is, still := m.Suspects[o.ID]; !still {
			said = append(said, inv.Say.SuspectCleared(o))
		} else if was.quarantined() && !is.quarantined() {
			said = append(said, inv.Say.QuarantineLifted(o))
		}
	}
	for o, s := range inOrder(m.Suspects, store) {
		if !s.quarantined() {
			said = append(said, inv.Say.Suspected(o, s.Killed))
			continue
		}
		said = append(said, inv.Say.Quarantined(o, s.Killed, s.StaysOn))
		if sh := inv.Shard(s.StaysOn); sh != nil {
			sh.HoldsQuarantined = true
		}
	}
	return said
}

// inOrder yields the suspects that still exist, sorted.
func inOrder(suspects map[object.ID]Suspect, store *object.Store) iter.Seq2[*object.Object, Suspect] {
	return func(yield func(*object.Object, Suspect) bool) {
		for _, id := range slices.SortedFunc(maps.Keys(suspects), object.Compare) {
			if o := store.Get(id); o != nil && !yield(o, suspects[id]) {
				return
			}
		}
	}
}

// noteCrash makes suspects of the objects that a shard was running, and quarantines one that already was.
func (m *Memory) noteCrash(now time.Time, sh *shards.Shard, objects []*object.Object) {
	m.crashes[sh.Key] = now
	var running []*object.Object
	for _, o := range objects {
		if o.Key == sh.Key && reached(o, sh.Health.Heard) && wasRunning(o, sh.Health, now) {
			running = append(running, o)
		}
	}
	if culprit := m.culprit(sh.Key, running); culprit != nil {
		s := m.Suspects[culprit.ID]
		s.StaysOn = sh.Key
		s.Generation = culprit.Generation
		m.Suspects[culprit.ID] = s
	}
	for _, o := range running {
		if m.Suspects[o.ID].StaysOn != sh.Key {
			m.Suspects[o.ID] = Suspect{UID: o.UID, Killed: sh.Key}
		}
	}
}

// culprit returns the suspect that a shard's crash convicts, or nil.
func (m *Memory) culprit(key string, running []*object.Object) *object.Object {
	var culprit *object.Object
	for _, o := range running {
		s, known := m.Suspects[o.ID]
		// One that is quarantined here explains the crash.
		if s.StaysOn == key {
			return nil
		}
		// Of several that were on trial here, the last to arrive is the likeliest.
		if known && s.Killed != key && (culprit == nil || arrivedLater(o, culprit)) {
			culprit = o
		}
	}
	return culprit
}

func arrivedLater(a, b *object.Object) bool {
	return cmp.Or(a.Moved.Time().Compare(b.Moved.Time()), object.Compare(a.ID, b.ID)) > 0
}

// reached reports whether the shard that has an object lived to see it arrive. If not, the
// object's status still tells of the shard that it came from.
func reached(o *object.Object, heard time.Time) bool {
	return o.Moved.IsZero() || heard.After(o.Moved.Time()) || o.Reported.Time().After(o.Moved.Time())
}

func wasRunning(o *object.Object, crash shards.Health, now time.Time) bool {
	began := cmp.Or(o.Reconciling, o.Deleted)
	if !crash.CrashedAt.IsZero() && began > crash.CrashedAt.Unix() {
		return false
	}
	// An object that was deleted well after the last renewal never began its removal.
	deletedLater := time.Unix(o.Deleted, 0).After(crash.Heard.Add(2 * timing.FluxLease.Retry))
	if o.Terminating() && o.Reconciling == 0 && deletedLater {
		return false
	}
	return runs(o, now)
}

// runs reports whether a controller seems to work on an object.
// By the clock of a node that is behind, an action has timed out as it begins.
func runs(o *object.Object, now time.Time) bool {
	limit := time.Duration(o.ActionExpires-o.Reconciling) * time.Second
	return handover.Classify(o, now).Active() || o.Activity == object.Busy && now.Sub(o.Changed.Time()) < limit
}

// heard returns a shard's last sign of life, or zero unless it is alive now. The shard may be nil.
func heard(sh *shards.Shard) time.Time {
	if sh == nil || !sh.Health.Alive {
		return time.Time{}
	}
	return sh.Health.Heard
}

// clear drops the suspects that have proved harmless, and gives a quarantined object whose spec has changed another chance.
func (m *Memory) clear(now time.Time, inv *inventory.Inventory, store *object.Store) {
	for id, s := range m.Suspects {
		switch o := store.Get(id); {
		case o == nil || o.UID != s.UID || o.Key == object.MainKey || m.harmless(now, o, inv):
			delete(m.Suspects, id)
			delete(m.failedSince, id)
		case s.quarantined() && (o.Generation != s.Generation || o.Key != s.StaysOn):
			m.Suspects[id] = Suspect{UID: s.UID, Killed: s.StaysOn}
		}
	}
}

// harmless reports whether a controller has finished with the object and lives. A
// failure must last, as it is also what shows between an unlock and the next crash.
// It lasts through retries too, which may come too often for the status to stand still.
func (m *Memory) harmless(now time.Time, o *object.Object, inv *inventory.Inventory) bool {
	sh := inv.Shard(o.Key)
	if heard(sh).IsZero() {
		return false
	}
	health := sh.Health
	lasted := func(since time.Time) bool { return health.Heard.Sub(since) >= inv.Timing().Probation() }
	if o.Terminating() && o.Activity == object.Working {
		// A removal shows neither its attempts nor their failures, so the process must outlast it for as long as a failure.
		return lasted(o.Changed.Time()) && lasted(o.Moved.Time()) && lasted(health.HeldSince())
	}
	if !health.Heard.After(o.Changed.Time()) || runs(o, now) || o.HasWork {
		return false
	}
	since := m.failedSince[o.ID]
	if since.Before(o.Moved.Time()) || since.Before(health.HeldSince()) {
		since = o.Changed.Time()
	}
	m.failedSince[o.ID] = since
	return o.Ready == "True" || o.Suspended || lasted(since)
}
