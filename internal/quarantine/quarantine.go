// Package quarantine keeps a release that kills its controller from killing them all.
//
// The releases that were running when a shard crashed are suspects. They leave it
// one at a time, and one that is running when a second shard crashes stays there.
// The package is pure.
package quarantine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/release"
)

// Suspect is what is stored about one release.
type Suspect struct {
	UID types.UID `json:"uid"`
	// Killed is the shard that crashed while running it.
	Killed string `json:"killed"`
	// StaysOn is the second one, if there was one. Generation is the release's then.
	StaysOn    string `json:"staysOn,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// Shard is what the docket needs to know of a shard.
type Shard struct {
	Key string
	// Open takes work, and Failed is being emptied because it crashed.
	Open, Failed bool
	// Heard is its last sign of life, or zero unless it is alive now.
	Heard time.Time
	Load  int
}

// Docket holds the suspects. Its zero value has none.
type Docket struct {
	Suspects map[release.ID]Suspect
	// next is the suspect whose turn it is to move.
	next struct {
		id    release.ID
		to    string
		since time.Time
	}
}

// Crashed takes note of the releases on a shard that has crashed after it was last heard.
func (d *Docket) Crashed(now time.Time, key string, heard time.Time, releases []*release.Release) {
	if d.Suspects == nil {
		d.Suspects = map[release.ID]Suspect{}
	}
	var culprit *release.Release
	for _, r := range releases {
		if r.Key != key || !wasRunning(r, heard, now) || d.Suspects[r.ID].StaysOn == key {
			continue
		}
		// Of several that were on trial here, the last to arrive is the likeliest.
		if s, known := d.Suspects[r.ID]; known && s.Killed != key && (culprit == nil || later(r, culprit)) {
			culprit = r
		}
	}
	if culprit != nil {
		s := d.Suspects[culprit.ID]
		s.StaysOn, s.Generation = key, culprit.Generation
		d.Suspects[culprit.ID] = s
	}
	for _, r := range releases {
		if r.Key == key && wasRunning(r, heard, now) && d.Suspects[r.ID].StaysOn != key {
			d.Suspects[r.ID] = Suspect{UID: r.UID, Killed: key}
		}
	}
}

func later(a, b *release.Release) bool {
	return cmp.Or(a.Moved.Compare(b.Moved), release.Compare(a.ID, b.ID)) > 0
}

func wasRunning(r *release.Release, heard, now time.Time) bool {
	// A release that was deleted well after the last renewal never began its uninstall.
	if r.Terminating() && r.Phase == release.AtRest && (heard.IsZero() || time.Unix(r.Deleted, 0).After(heard.Add(10*time.Second))) {
		return false
	}
	return handover.Classify(r, now).Active()
}

// Review clears the suspects that have proved harmless, and gives a quarantined
// release whose spec has changed another chance. retry is how often Leases are renewed.
func (d *Docket) Review(now time.Time, store *release.Store, shards map[string]Shard, retry time.Duration) {
	for id, s := range d.Suspects {
		switch r := store.Get(id); {
		case r == nil || r.UID != s.UID || r.Key == "" || harmless(r, shards[r.Key], now, retry):
			delete(d.Suspects, id)
		case s.StaysOn != "" && (r.Generation != s.Generation || r.Key != s.StaysOn):
			d.Suspects[id] = Suspect{UID: s.UID, Killed: s.StaysOn}
		}
	}
}

// harmless reports whether a controller has finished with the release and lives. A
// failure must last, as it is also what shows between an unlock and the next crash.
func harmless(r *release.Release, on Shard, now time.Time, retry time.Duration) bool {
	if !on.Heard.After(r.Changed) || handover.Classify(r, now).Active() || r.HasWork {
		return false
	}
	return r.Ready == "True" || r.Suspended || on.Heard.Sub(r.Changed) >= 12*retry
}

// Holds returns the key that each suspect must have now, and whether one is still
// to leave each failed shard. pinned reports which releases cannot be moved at all.
func (d *Docket) Holds(now time.Time, store *release.Store, shards map[string]Shard, retry time.Duration,
	pinned func(*release.Release) bool,
) (holds map[release.ID]string, leaving map[string]bool) {
	holds, leaving = map[release.ID]string{}, map[string]bool{}
	var queue, onTrial []*release.Release
	for _, id := range slices.SortedFunc(maps.Keys(d.Suspects), release.Compare) {
		r := store.Get(id)
		if r == nil || pinned(r) {
			continue
		}
		on, known := shards[r.Key]
		switch s := d.Suspects[id]; {
		case s.StaysOn != "":
		case !known || on.Failed:
			queue, leaving[r.Key] = append(queue, r), true
		case s.Killed != r.Key && handover.Classify(r, now).Active():
			onTrial = append(onTrial, r)
		}
		holds[id] = r.Key
	}
	if r := d.turn(now, queue, onTrial, shards, retry); r != nil {
		holds[r.ID] = d.next.to
	}
	return holds, leaving
}

// turn returns the suspect that may move now, or nil. One that has not managed to
// within its turn gives way to the next.
func (d *Docket) turn(now time.Time, queue, onTrial []*release.Release, shards map[string]Shard, retry time.Duration) *release.Release {
	if len(queue) == 0 {
		return nil
	}
	i, found := slices.BinarySearchFunc(queue, d.next.id, func(r *release.Release, id release.ID) int { return release.Compare(r.ID, id) })
	if found && shards[d.next.to].Open && now.Sub(d.next.since) < 6*retry {
		return queue[i]
	}
	to := venue(onTrial, shards, retry)
	if to == "" {
		return nil
	}
	if found {
		i++
	}
	r := queue[i%len(queue)]
	d.next.id, d.next.to, d.next.since = r.ID, to, now
	return r
}

// venue returns the shard for the next trial, or "" if it is too early. Each trial
// under way must have left its shard alive for a renewal, and for six before that
// shard gets a second suspect.
func venue(onTrial []*release.Release, shards map[string]Shard, retry time.Duration) string {
	survived := map[string]time.Duration{}
	for _, r := range onTrial {
		arrived := r.Moved
		if arrived.IsZero() {
			arrived = r.Changed
		}
		lasted := shards[r.Key].Heard.Sub(arrived)
		if lasted < retry {
			return ""
		}
		if shortest, ok := survived[r.Key]; !ok || lasted < shortest {
			survived[r.Key] = lasted
		}
	}
	var open []Shard
	for _, s := range shards {
		if lasted, taken := survived[s.Key]; s.Open && (!taken || lasted >= 6*retry) {
			open = append(open, s)
		}
	}
	if len(open) == 0 {
		return ""
	}
	return slices.MinFunc(open, func(a, b Shard) int {
		return cmp.Or(cmp.Compare(min(survived[a.Key], 1), min(survived[b.Key], 1)), cmp.Compare(a.Load, b.Load), cmp.Compare(a.Key, b.Key))
	}).Key
}
