package liveness

import (
	"maps"
	"time"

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

type circuit struct {
	Fault
	position Fetch
	since    time.Time
	trips    int
	// failures counts newcomers that failed since the last success.
	failures int
	// residentFailed is when an object failed here that had been here for long.
	residentFailed time.Time
}

// Breaker finds shards on which objects that were Ready cannot get their artifact.
// Its zero value has seen nothing.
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
		*b.circuit(key) = circuit{Fault: fault, position: CannotFetch, since: now, trips: 1}
	}
}

// Failed records that a Ready object could not download its artifact under a key. A
// newcomer is one that arrived lately, or whose shard was rolled lately.
func (b *Breaker) Failed(now time.Time, key, address string, newcomer bool) {
	c := b.circuit(key)
	if !newcomer {
		c.residentFailed = now
		return
	}
	// If objects fail where nothing has changed, the server is at fault and moving helps nobody.
	for other, o := range b.circuits {
		if other != key && now.Sub(o.residentFailed) < 5*time.Minute {
			return
		}
	}
	if c.position != CannotFetch {
		c.failures, c.Address = c.failures+1, address
	}
}

// Succeeded records that a reconcile under a key got its artifact.
func (b *Breaker) Succeeded(key string) {
	if c := b.circuits[key]; c != nil && c.position != CannotFetch {
		c.position, c.failures = Fetches, 0
	}
}

// Judge returns a shard's position. An open breaker lets work through again once
// the shard has another revision, or after five minutes, doubled with each trip.
func (b *Breaker) Judge(now time.Time, key, revision string, objects int, timing clone.Timing) (Fetch, Fault) {
	c := b.circuits[key]
	if c == nil {
		return Fetches, Fault{}
	}
	switch age := now.Sub(c.since); {
	case c.position != CannotFetch && c.failures >= min(2, max(objects, 1)):
		c.position, c.since, c.trips, c.failures, c.Revision = CannotFetch, now, c.trips+1, 0, revision
	case c.position == CannotFetch && (revision != c.Revision || age >= 5*probation(timing, c.trips)):
		c.position, c.since = Unproven, now
	case c.position == Unproven && age >= 10*probation(timing, 1):
		c.position = Fetches
	}
	return c.position, c.Fault
}

// Retain forgets the keys that keep rejects.
func (b *Breaker) Retain(keep func(key string) bool) {
	maps.DeleteFunc(b.circuits, func(key string, _ *circuit) bool { return !keep(key) })
}
