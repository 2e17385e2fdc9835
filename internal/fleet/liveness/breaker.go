package liveness

import (
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"flux-sharder/internal/clone"
)

// Fetch is whether a shard can download artifacts, which its Lease does not tell.
type Fetch uint8

// The positions of a breaker.
const (
	Fetches Fetch = iota
	// CannotFetch shards get no work and lose what they have.
	CannotFetch
	// Unproven shards could not fetch before, and get work again to show that they can.
	Unproven
)

// Fault is why a shard's breaker is open.
type Fault struct {
	// Address is the one that the shard could not reach.
	Address string `json:"address"`
	// Revision is the template that it had then.
	Revision string `json:"revision"`
}

// Downloads is what the objects with one key show.
type Downloads struct {
	Objects int
	// Failed could not get their artifact. Stalled have been trying for long, by their controller's own word.
	Failed, Stalled []time.Time
	Address         string
	// Retry is the longest that it takes for one of the failed to be tried again, if that is fixed.
	Retry time.Duration
}

type circuit struct {
	Fault
	position Fetch
	since    time.Time
	trips    int
	// revision is the template that it was last seen with. untried means that we saw it get that, and no download since.
	revision *string
	untried  bool
	// began and ended are of the last reconcile that got its artifact.
	began, ended time.Time
	// failing is since when enough downloads have failed after that, and witnessed when another controller's then worked.
	failing, witnessed time.Time
	witness            *circuit
	// retry is Downloads.Retry, unless one has failed since then.
	retry time.Duration
}

// Breaker finds the shards whose downloads fail while another controller's work. Its zero value has seen nothing.
type Breaker struct {
	circuits map[string]*circuit
}

func (b *Breaker) circuit(key string) *circuit {
	if b.circuits[key] == nil {
		if b.circuits == nil {
			b.circuits = map[string]*circuit{}
		}
		b.circuits[key] = &circuit{}
	}
	return b.circuits[key]
}

// Restore opens the breakers that an earlier process had open.
func (b *Breaker) Restore(now time.Time, faults map[string]Fault) {
	for key, fault := range faults {
		*b.circuit(key) = circuit{Fault: fault, position: CannotFetch, since: now, trips: 1, failing: now}
	}
}

// Succeeded records that a reconcile under a key, which began at a time, got its artifact.
func (b *Breaker) Succeeded(now time.Time, key string, began time.Time) {
	c := b.circuit(key)
	c.began, c.ended, c.untried = began, now, false
	// An open breaker keeps since when it has failed, as the fallback counts from that.
	if c.position != CannotFetch {
		c.position, c.failing, c.witnessed = Fetches, time.Time{}, time.Time{}
	}
}

// Note takes in what the objects with a key show. Every key is noted before any is judged.
func (b *Breaker) Note(key, revision string, d Downloads) {
	c := b.circuit(key)
	c.untried, c.revision = c.untried || c.revision != nil && *c.revision != revision, &revision
	// Much else can make a reconcile slow, so that counts only where none has ever got further.
	if d.Failed = slices.Clone(d.Failed); c.untried {
		d.Failed = append(d.Failed, d.Stalled...)
	}
	failed := slices.DeleteFunc(d.Failed, func(at time.Time) bool { return at.Before(c.ended) })
	if c.retry = d.Retry; !c.witnessed.IsZero() && slices.ContainsFunc(failed, c.witnessed.Before) {
		c.retry = 0
	}
	switch {
	case c.position == CannotFetch:
	case len(failed) < min(2, max(d.Objects, 1)):
		c.failing, c.witnessed = time.Time{}, time.Time{}
	case c.failing.IsZero():
		c.failing, c.Address = slices.MinFunc(failed, time.Time.Compare), d.Address
	}
}

// Judge returns a shard's position. An open breaker lets work through again once
// the shard has another revision, or after five minutes, doubled with each trip.
func (b *Breaker) Judge(now time.Time, key string, timing clone.Timing) (_ Fetch, _ Fault, failing time.Time) {
	c := b.circuit(key)
	switch age, revision := now.Sub(c.since), ptr.Deref(c.revision, ""); {
	case c.position != CannotFetch && !c.failing.IsZero() && b.atFault(now, c, timing):
		c.position, c.since, c.trips, c.Revision = CannotFetch, now, c.trips+1, revision
	case c.position == CannotFetch && (revision != c.Revision || age >= 5*probation(timing, c.trips)):
		c.position, c.since, c.untried, c.ended, c.failing, c.witnessed = Unproven, now, true, now, time.Time{}, time.Time{}
	case c.position == Unproven && c.failing.IsZero() && age >= 10*probation(timing, 1):
		c.position = Fetches
	}
	return c.position, c.Fault, c.failing
}

// atFault reports whether failing downloads are the shard's own doing. They are if another controller's began later and
// worked, and the shard has had the time to try again, which grows as its backoff does. Where nobody shows anything, a
// template that has never downloaded is given up after five minutes, or all objects could wait on it for ever.
func (b *Breaker) atFault(now time.Time, c *circuit, timing clone.Timing) bool {
	if !c.witnessed.IsZero() && !c.witness.failing.IsZero() {
		c.witnessed = time.Time{} // the outage has come back for the witness too
	}
	general := false
	for _, other := range b.circuits {
		if general = general || !other.failing.IsZero() && !other.untried; c.witnessed.IsZero() && other.failing.IsZero() && other.began.After(c.failing) {
			c.witnessed, c.witness = other.ended, other
		}
	}
	if c.witnessed.IsZero() {
		return c.untried && !general && now.Sub(c.failing) >= 5*probation(timing, 1)
	}
	return now.Sub(c.witnessed) >= max(min(c.witnessed.Sub(c.failing), 200*timing.Retry), c.retry)+2*timing.Retry
}

// Retain forgets the keys that keep rejects.
func (b *Breaker) Retain(keep func(key string) bool) {
	maps.DeleteFunc(b.circuits, func(key string, _ *circuit) bool { return !keep(key) })
}
