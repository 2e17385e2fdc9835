// Package quarantine keeps an object that kills its controller from killing them all.
//
// The objects that were running when a shard crashed are suspects. They leave it
// one at a time, and one that is running when a second shard crashes stays there.
// The package is pure.
package quarantine

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Suspect is what is stored about one object.
type Suspect struct {
	UID types.UID `json:"uid"`
	// Killed is the shard that crashed while running it.
	Killed string `json:"killed"`
	// StaysOn is the second one, if there was one. Generation is the object's then.
	StaysOn    string `json:"staysOn,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// Shard is what the Tracker needs to know of a shard.
type Shard struct {
	Key string
	// Open takes work, and Failed is being emptied because it crashed.
	Open, Failed bool
	// Heard is its last sign of life, or zero unless it is alive now.
	Heard time.Time
	// Held is for how long its process had lived by then.
	Held time.Duration
	Load int
	// Full means that it has no worker to offer.
	Full bool
	// Refuses reports whether an object is not for its pool. It is nil if all are.
	Refuses func(*object.Object) bool
}

// Tracker holds the suspects. Its zero value has none.
type Tracker struct {
	Suspects map[object.ID]Suspect
	// failed is when each was first seen to have failed under the process that runs it now.
	failed map[object.ID]time.Time
	// crashes is when each shard's latest crash was noticed.
	crashes map[string]time.Time
	// next is the suspect whose turn it is to move.
	next struct {
		id    object.ID
		to    string
		since time.Time
	}
}

// Crashed takes note of the objects on a shard that has crashed after it was last heard: at
// a time by its own clock, if that is known.
func (t *Tracker) Crashed(now time.Time, key string, heard, at time.Time, objects []*object.Object) {
	if t.Suspects == nil {
		t.Suspects = map[object.ID]Suspect{}
	}
	if t.crashes == nil {
		t.crashes = map[string]time.Time{}
	}
	t.crashes[key] = now
	var running []*object.Object
	for _, o := range objects {
		if o.Key == key && reached(o, heard) && wasRunning(o, heard, at, now) {
			running = append(running, o)
		}
	}
	if culprit := t.culprit(key, running); culprit != nil {
		s := t.Suspects[culprit.ID]
		s.StaysOn, s.Generation = key, culprit.Generation
		t.Suspects[culprit.ID] = s
	}
	for _, o := range running {
		if t.Suspects[o.ID].StaysOn != key {
			t.Suspects[o.ID] = Suspect{UID: o.UID, Killed: key}
		}
	}
}

// culprit returns the suspect that a shard's crash convicts, or nil.
func (t *Tracker) culprit(key string, running []*object.Object) *object.Object {
	var culprit *object.Object
	for _, o := range running {
		s, known := t.Suspects[o.ID]
		// One that is quarantined here explains the crash.
		if s.StaysOn == key {
			return nil
		}
		// Of several that were on trial here, the last to arrive is the likeliest.
		if known && s.Killed != key && (culprit == nil || later(o, culprit)) {
			culprit = o
		}
	}
	return culprit
}

func later(a, b *object.Object) bool {
	return cmp.Or(a.Moved.Compare(b.Moved), object.Compare(a.ID, b.ID)) > 0
}

// reached reports whether the shard that has an object lived to see it arrive. If not, the
// object's status still tells of the shard that it came from.
func reached(o *object.Object, heard time.Time) bool {
	return o.Moved.IsZero() || heard.After(o.Moved) || o.Reported.After(o.Moved)
}

func wasRunning(o *object.Object, heard, at, now time.Time) bool {
	if began := cmp.Or(o.Reconciling, o.Deleted); !at.IsZero() && began > at.Unix() {
		return false
	}
	// An object that was deleted well after the last renewal never began its removal.
	if o.Terminating() && o.Reconciling == 0 && (heard.IsZero() || time.Unix(o.Deleted, 0).After(heard.Add(10*time.Second))) {
		return false
	}
	return runs(o, now)
}

// runs reports whether a controller seems to work on an object. By the clock of a node that is behind, an action has timed out as it begins.
func runs(o *object.Object, now time.Time) bool {
	limit := time.Duration(o.ActionExpires-o.Reconciling) * time.Second
	return handover.Classify(o, now).Active() || o.Activity == object.Busy && now.Sub(o.Changed) < limit
}

// Clear drops the suspects that have proved harmless, and gives a quarantined
// object whose spec has changed another chance. retry is how often Leases are renewed.
func (t *Tracker) Clear(now time.Time, store *object.Store, shards map[string]Shard, retry time.Duration) {
	for id, s := range t.Suspects {
		switch o := store.Get(id); {
		case o == nil || o.UID != s.UID || o.Key == "" || t.harmless(o, shards[o.Key], now, retry):
			delete(t.Suspects, id)
			delete(t.failed, id)
		case s.StaysOn != "" && (o.Generation != s.Generation || o.Key != s.StaysOn):
			t.Suspects[id] = Suspect{UID: s.UID, Killed: s.StaysOn}
		}
	}
}

// harmless reports whether a controller has finished with the object and lives. A
// failure must last, as it is also what shows between an unlock and the next crash.
// It lasts through retries too, which may come too often for the status to stand still.
func (t *Tracker) harmless(o *object.Object, on Shard, now time.Time, retry time.Duration) bool {
	started := on.Heard.Add(-on.Held)
	if o.Terminating() && o.Activity == object.Working {
		// A removal shows neither its attempts nor their failures, so the process must outlast it for as long as a failure.
		since := slices.MaxFunc([]time.Time{o.Changed, o.Moved, started}, time.Time.Compare)
		return on.Heard.Sub(since) >= 12*retry
	}
	if !on.Heard.After(o.Changed) || runs(o, now) || o.HasWork {
		return false
	}
	since := t.failed[o.ID]
	if since.Before(o.Moved) || since.Before(started) {
		since = o.Changed
	}
	if t.failed == nil {
		t.failed = map[object.ID]time.Time{}
	}
	t.failed[o.ID] = since
	return o.Ready == "True" || o.Suspended || on.Heard.Sub(since) >= 12*retry
}

// Keys returns the key that each suspect must have now, and whether one is still
// to leave each failed shard. pinned reports which objects cannot be moved at all.
func (t *Tracker) Keys(now time.Time, store *object.Store, shards map[string]Shard, retry time.Duration,
	pinned func(*object.Object) bool,
) (holds map[object.ID]string, leaving map[string]bool) {
	holds, leaving = map[object.ID]string{}, map[string]bool{}
	var queue, onTrial []*object.Object
	for o, s := range inOrder(t.Suspects, store) {
		if pinned(o) {
			continue
		}
		on, known := shards[o.Key]
		switch {
		case s.StaysOn != "":
		case !known || on.Failed:
			queue, leaving[o.Key] = append(queue, o), true
		case s.Killed != o.Key && runs(o, now):
			onTrial = append(onTrial, o)
		}
		holds[o.ID] = o.Key
	}
	if o := t.turn(now, queue, onTrial, shards, retry); o != nil {
		holds[o.ID] = t.next.to
	}
	return holds, leaving
}

// turn returns the suspect that may move now, or nil. One that has not managed to
// within its turn gives way to the next.
func (t *Tracker) turn(now time.Time, queue, onTrial []*object.Object, shards map[string]Shard, retry time.Duration) *object.Object {
	if len(queue) == 0 {
		return nil
	}
	i, found := slices.BinarySearchFunc(queue, t.next.id, func(o *object.Object, id object.ID) int { return object.Compare(o.ID, id) })
	if found && shards[t.next.to].Open && now.Sub(t.next.since) < 6*retry {
		return queue[i]
	}
	if found {
		i++
	}
	for n := range queue {
		o := queue[(i+n)%len(queue)]
		if to := trialShard(o, t.crashes[o.Key], onTrial, shards, retry); to != "" {
			t.next.id, t.next.to, t.next.since = o.ID, to, now
			return o
		}
	}
	return nil
}

// trialShard returns the shard for the next trial, or "" if it is too early. Each trial
// under way must have left its shard alive for a renewal, and for six before that
// shard gets a second suspect. Shards that die together are found dead one after the
// other, so only one that has been heard since the crash will do.
func trialShard(next *object.Object, crash time.Time, onTrial []*object.Object, shards map[string]Shard, retry time.Duration) string {
	survived := map[string]time.Duration{}
	for _, o := range onTrial {
		arrived := o.Moved
		if arrived.IsZero() {
			arrived = o.Changed
		}
		lasted := shards[o.Key].Heard.Sub(arrived)
		if lasted < retry {
			return ""
		}
		if shortest, ok := survived[o.Key]; !ok || lasted < shortest {
			survived[o.Key] = lasted
		}
	}
	var open []Shard
	for _, s := range shards {
		if !s.Open || s.Heard.Before(crash) || s.Refuses != nil && s.Refuses(next) {
			continue
		}
		if lasted, taken := survived[s.Key]; !taken || lasted >= 6*retry {
			open = append(open, s)
		}
	}
	if len(open) == 0 {
		return ""
	}
	if free := slices.DeleteFunc(slices.Clone(open), func(s Shard) bool { return s.Full }); len(free) > 0 {
		open = free
	}
	return slices.MinFunc(open, func(a, b Shard) int {
		return cmp.Or(cmp.Compare(min(survived[a.Key], 1), min(survived[b.Key], 1)), cmp.Compare(a.Load, b.Load), cmp.Compare(a.Key, b.Key))
	}).Key
}
