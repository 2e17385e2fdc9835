// Package usage works out who used a controller's workers, from readings of its metrics and from
// the objects' statuses. It has no client and no clock. Amounts of time are in seconds.
package usage

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Sample is one reading of a controller, and the objects as they were at its end.
type Sample struct {
	inventory.Controller
	snapshot.Usage
	// At is by the clock of the objects' Changed, and Skew is how far the cluster's is ahead of that.
	At   time.Time
	Skew time.Duration
	// Objects may include those of other controllers.
	Objects []*object.Object
	// InSerial is how many workers held or waited for the lock of the kind's serial work, if that was measured.
	InSerial int
	// replaced is set by a Meter that knew another process of the controller.
	replaced bool
}

// Use is what one object took.
type Use struct {
	// Seconds is for how long it held a worker, and Queued for how long a change to it waited for one.
	Seconds, Queued float64
	// Reconciles are those that ended.
	Reconciles int
	// Running is the age of the reconcile that has not, or 0.
	Running float64
}

// Step is what a controller did between two samples.
type Step struct {
	// Seconds is the time between them. Busy is the time of all its workers, by its own count, and CPU that of its process.
	Seconds, Busy, CPU float64
	// Uses has the objects that took anything.
	Uses map[object.ID]Use
}

// Meter remembers the last sample of each controller. Its zero value has seen none.
type Meter struct{ last map[string]*mark }

// mark is a sample without its names, which for a large fleet would be most of it.
type mark struct {
	snapshot.Usage
	target    snapshot.Target
	first, at time.Time
	totals    map[uint64]total
	// ahead is the time of each running reconcile that is not to be counted again at its end.
	ahead map[object.ID]float64
}

type total struct {
	count   int
	seconds float64
}

var seed = maphash.MakeSeed()

// Keep forgets every controller that is not in the list.
func (m *Meter) Keep(all []inventory.Controller) {
	maps.DeleteFunc(m.last, func(name string, _ *mark) bool {
		return !slices.ContainsFunc(all, func(c inventory.Controller) bool { return c.Name == name })
	})
}

// Add returns what has happened since the controller's last sample, or nil if this is the first of its process.
func (m *Meter) Add(s *Sample) *Step {
	next := newMark(s)
	if m.last == nil {
		m.last = map[string]*mark{}
	}
	last := m.last[s.Name]
	m.last[s.Name] = next
	if last == nil || !last.precedes(s) {
		next.ahead = s.running(nil)
		s.replaced = last != nil
		return nil
	}
	step := &Step{Seconds: s.At.Sub(last.at).Seconds(), CPU: max(s.CPU-last.CPU, 0), Uses: last.ended(s.Totals)}
	step.Busy = s.Worked - last.Worked + unfinished(s.Workers) - unfinished(last.Workers)
	next.first = last.first
	next.ahead = last.settle(s, step)
	s.addQueued(step)
	return step
}

func newMark(s *Sample) *mark {
	m := &mark{Usage: s.Usage, target: s.Target, first: s.At, at: s.At, totals: make(map[uint64]total, len(s.Totals))}
	m.Totals = nil
	for _, t := range s.Totals {
		m.totals[maphash.Comparable(seed, t.ID)] = total{count: t.Count, seconds: t.Seconds}
	}
	return m
}

// precedes reports whether a sample is a later one of the same process.
func (m *mark) precedes(s *Sample) bool {
	sameProcess := m.target == s.Target && m.Started == s.Started && m.Worked <= s.Worked
	return sameProcess && s.At.After(m.at)
}

// unfinished is the time of the running reconciles. Their count is live, and their ages lag.
func unfinished(w object.Workers) float64 { return min(float64(w.Active), 1) * w.Total.Seconds() }

// ended returns the whole time of the reconciles that have ended since the mark.
func (m *mark) ended(totals []snapshot.Total) map[object.ID]Use {
	uses := map[object.ID]Use{}
	for _, t := range totals {
		before := m.totals[maphash.Comparable(seed, t.ID)]
		if t.Count < before.count || t.Seconds < before.seconds {
			// The object was deleted and made again.
			before = total{}
		}
		if t.Count > before.count {
			uses[t.ID] = Use{Seconds: t.Seconds - before.seconds, Reconciles: t.Count - before.count}
		}
	}
	return uses
}

// settle takes from each reconcile that has ended what lies before the mark, and adds those
// that still run. It returns the next mark's ahead.
func (m *mark) settle(s *Sample, step *Step) map[object.ID]float64 {
	unended := map[object.ID]float64{}
	for id, age := range m.ahead {
		if use, ended := step.Uses[id]; ended {
			use.Seconds = max(use.Seconds-age, 0)
			step.Uses[id] = use
		} else {
			unended[id] = age + step.Seconds
		}
	}
	ahead := s.running(unended)
	for id, age := range ahead {
		use := step.Uses[id]
		use.Seconds += age
		use.Running = age
		step.Uses[id] = use
	}
	for id, use := range step.Uses {
		// An object has one worker at a time. A reconcile that no status showed is counted at its end,
		// though not from before the first sample.
		most := s.At.Sub(m.first).Seconds()
		if _, counted := m.ahead[id]; counted {
			most = step.Seconds
		}
		use.Seconds = min(use.Seconds, most)
		step.Uses[id] = use
	}
	for id := range unended {
		// An object's status may show the end a moment before the metrics do.
		if _, shows := ahead[id]; !shows && m.ahead[id] <= s.Workers.Oldest.Seconds() {
			ahead[id] = m.ahead[id]
		}
	}
	return ahead
}

// addQueued counts the objects whose change waits for a worker now. No status shows a reconcile that is only due.
func (s *Sample) addQueued(step *Step) {
	if s.Workers.Queued == 0 {
		return
	}
	for _, o := range s.Objects {
		use := step.Uses[o.ID]
		if !o.HasWork || use.Running != 0 || !s.Watches(o.Key) {
			continue
		}
		use.Queued = min(s.At.Sub(o.Changed.Time()).Seconds(), step.Seconds)
		if use.Queued > 0 {
			step.Uses[o.ID] = use
		}
	}
}
