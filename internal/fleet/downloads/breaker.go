// Package downloads finds the shards whose downloads fail while another controller's work at the same address.
//
// A failed download does not say whether the shard or the server is at fault, so some cases are judged wrongly. A shard
// that fails while no other controller tries keeps its objects, and so does a shard with one group whose template has
// downloaded before. An outage of the server that begins with a roll, while no other controller tries, is blamed on the
// new template. The rollout then halts until that shard is tried again.
package downloads

import (
	"maps"
	"time"

	"k8s.io/utils/ptr"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// position is the state of a controller's circuit breaker.
type position uint8

const (
	// A shard whose breaker is closed works as far as is known.
	closed position = iota
	// One whose breaker is open is blamed, so that it gets no work and loses what it has.
	open
	// One whose breaker is half open was blamed, and gets work again to show that it can download.
	halfOpen
)

// circuit is the breaker of one controller.
type circuit struct {
	fault     shards.DownloadFault
	position  position
	since     time.Time
	probation shards.Probation
	// revision is the template that it was last seen with. untried means that we saw it get that, and no download since.
	revision *string
	untried  bool
	routes   [servers]route
	// failing is since when any route has been failing. An open breaker keeps it, as the fallback counts from that.
	failing time.Time
	// severalGroups means that its objects are not all of one group.
	severalGroups bool
}

// Memory has a circuit breaker for each controller. Its zero value has seen nothing.
type Memory struct {
	circuits map[string]*circuit
}

func (m *Memory) circuit(key string) *circuit {
	if m.circuits[key] == nil {
		if m.circuits == nil {
			m.circuits = map[string]*circuit{}
		}
		m.circuits[key] = &circuit{}
	}
	return m.circuits[key]
}

// Restore opens the breakers that an earlier process had open.
func (m *Memory) Restore(now time.Time, faults map[string]shards.DownloadFault) {
	for key, fault := range faults {
		c := m.circuit(key)
		c.trip(now, fault)
		c.failing = now
	}
}

// Succeeded records that a reconcile under a key, which began at a time, got the artifact of a source.
func (m *Memory) Succeeded(now time.Time, key string, source object.Source, began time.Time) {
	c := m.circuit(key)
	r := &c.routes[serverOf(source)]
	if m.failsElsewhere(source.Name) {
		if r.fetched == nil {
			r.fetched = map[string]time.Time{}
		}
		r.fetched[source.Name] = began
	}
	r.began = began
	r.ended = now
	r.forgetFailures()
	c.untried = false
	if c.position != open {
		c.position = closed
		c.sumUp()
	}
}

// SucceededSince reports whether a reconcile under a key has got an artifact of source-controller's after a time.
func (m *Memory) SucceededSince(key string, since time.Time) bool {
	r := &m.circuit(key).routes[sourceController]
	return !r.began.IsZero() && r.ended.After(since)
}

func (m *Memory) failsElsewhere(source string) bool {
	for _, c := range m.circuits {
		if c.routes[sourceController].failsElsewhere(source) || c.routes[sourceWatcher].failsElsewhere(source) {
			return true
		}
	}
	return false
}

// Note takes in what the objects with a key show. Every key is noted before any is judged.
func (m *Memory) Note(key, revision string, a shards.Activity) {
	c := m.circuit(key)
	c.untried = c.untried || c.revision != nil && *c.revision != revision
	c.revision = &revision
	c.severalGroups = a.SeveralGroups
	if c.position == open {
		return
	}
	var failures [servers][]shards.DownloadFailure
	for _, f := range a.Failures {
		// Much else can make a reconcile slow, so that counts only where none has ever got further.
		if f.Address != "" || c.untried {
			s := serverOf(f.Source)
			failures[s] = append(failures[s], f)
		}
	}
	for s := range servers {
		c.routes[s].note(failures[s], a.Objects)
	}
	c.sumUp()
}

// sumUp takes the time and the address from the route that has been failing for longest.
func (c *circuit) sumUp() {
	c.failing = time.Time{}
	for s := range servers {
		r := &c.routes[s]
		if !r.failing.IsZero() && (c.failing.IsZero() || r.failing.Before(c.failing)) {
			c.failing = r.failing
			c.fault.Address = r.address()
		}
	}
}

// Judge says how a shard's downloads stand. An open breaker lets work through again once
// the shard has another revision, or after five minutes, doubled with each trip.
func (m *Memory) Judge(now time.Time, key string, lease timing.Lease) shards.Downloads {
	c := m.circuit(key)
	revision := ptr.Deref(c.revision, "")
	for s := range servers {
		if c.position != open && m.atFault(now, c, s, lease) {
			c.trip(now, shards.DownloadFault{Address: c.routes[s].address(), Revision: revision})
		}
	}
	switch age := now.Sub(c.since); {
	case c.position == open && (revision != c.fault.Revision || age >= c.probation.Length(lease.LongestBackoff())):
		c.tryAgain(now)
	case c.position == halfOpen && c.failing.IsZero() && age >= lease.Recent():
		c.position = closed
	}
	return shards.Downloads{Blamed: c.position == open, Retrying: c.position == halfOpen, Fault: c.fault, FailingSince: c.failing}
}

func (c *circuit) trip(now time.Time, fault shards.DownloadFault) {
	c.position = open
	c.since = now
	c.probation.Fail(now)
	c.fault = fault
}

// tryAgain lets work through to a blamed shard, and forgets its failed downloads.
func (c *circuit) tryAgain(now time.Time) {
	c.position = halfOpen
	c.since = now
	c.untried = true
	c.failing = time.Time{}
	for s := range servers {
		c.routes[s].ended = now
		c.routes[s].forgetFailures()
	}
}

// groupsNeeded is how many groups must fail, so that one tenant's trouble is not taken for the shard's.
// On a template that has never downloaded, a shard's only group is all the evidence that there can be.
func (c *circuit) groupsNeeded() int {
	if c.untried && !c.severalGroups {
		return 1
	}
	return 2
}

// atFault reports whether failing downloads from a server are the shard's own doing. They are if another controller's
// from there began later and worked, and the shard has had the time to try again. Where nobody shows anything, a
// template that has never downloaded is given up after five minutes, or all objects could wait on it for ever.
func (m *Memory) atFault(now time.Time, c *circuit, s server, lease timing.Lease) bool {
	r := &c.routes[s]
	if len(r.groupFailing) < c.groupsNeeded() {
		return false
	}
	if r.witness != nil && !r.witness.failsAt(s) && r.outdoneBy(&r.witness.routes[s]) >= c.groupsNeeded() {
		return r.hadTimeToRetry(now, lease)
	}
	// There is no witness yet, or the outage has come back for the witness too.
	r.witness = nil
	general := false
	for _, other := range m.circuits {
		general = general || other.failsAt(s) && !other.untried
		if !other.failsAt(s) && r.outdoneBy(&other.routes[s]) >= c.groupsNeeded() {
			r.witness = other
			r.witnessed = other.routes[s].ended
			return r.hadTimeToRetry(now, lease)
		}
	}
	return c.untried && !general && now.Sub(r.failing) >= lease.LongestBackoff()
}

func (c *circuit) failsAt(s server) bool {
	return c.position == open || !c.routes[s].failing.IsZero()
}

// Retain forgets the keys that keep rejects, and the successes that no failure is compared with any more.
func (m *Memory) Retain(keep func(key string) bool) {
	maps.DeleteFunc(m.circuits, func(key string, _ *circuit) bool { return !keep(key) })
	for _, c := range m.circuits {
		for s := range servers {
			c.routes[s].retainSources(m.failsElsewhere)
		}
	}
}
