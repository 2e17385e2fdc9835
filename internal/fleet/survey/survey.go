// Package survey counts where the objects are now, and what they are doing.
package survey

import (
	"slices"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Work is what a group's objects are doing.
type Work struct {
	// Held is the share of a shard's workers that they hold, and Wanted the share that their waiting work would take.
	Held, Wanted float64
	// Active means that one is busy, and Waiting that one has work that no worker has begun.
	Active, Waiting bool
}

// Survey is where the objects are at one moment, and what they are doing.
type Survey struct {
	// Activity is by key, and has the main controller's and foreign ones too.
	Activity map[string]*shards.Activity
	// Uncontrolled counts, by key, the objects that no live controller watches.
	Uncontrolled map[string]int
	// Work is by group, for the groups that have any.
	Work map[string]Work
	// InTransit are between the two writes of a move.
	InTransit []*object.Object
	Events    []events.Event
	// AgesQuickly means that the passing of time alone can change the count.
	AgesQuickly bool
}

// On returns the activity under a key.
func (s *Survey) On(key string) shards.Activity {
	if a := s.Activity[key]; a != nil {
		return *a
	}
	return shards.Activity{}
}

// WithoutController counts the objects that no live controller watches.
func (s *Survey) WithoutController() int {
	total := 0
	for _, count := range s.Uncontrolled {
		total += count
	}
	return total
}

// Input is what a survey is taken of.
type Input struct {
	Now       time.Time
	Inventory *inventory.Inventory
	Answers   map[string]handover.Answer
	Objects   []*object.Object
	Group     func(*object.Object) string
	// OfOtherInstall reports whether no controller of this install would ever see an object.
	OfOtherInstall func(*object.Object) bool
}

// surveyor is one call of Take.
type surveyor struct {
	Input
	*Survey
	lease time.Duration
	// places are by key.
	places map[string]*place
}

// place is what is worked out only once for all objects with a key.
type place struct {
	activity   *shards.Activity
	answer     handover.Answer
	controlled bool
	// workers is 0 unless it is a shard that is alive. started is when its newest pod did, in Unix seconds.
	workers int
	started int64
	// servers is nil until an object has a failed download.
	servers *clone.ArtifactServers
}

// Take counts the objects.
func Take(in Input) *Survey {
	s := surveyor{
		Input:  in,
		Survey: &Survey{Activity: map[string]*shards.Activity{}, Uncontrolled: map[string]int{}, Work: map[string]Work{}},
		lease:  in.Inventory.LongestLease(),
		places: map[string]*place{},
	}
	for _, o := range in.Objects {
		s.count(o)
	}
	s.compareGroups()
	s.findStalled()
	s.AgesQuickly = len(s.InTransit) > 0 || slices.ContainsFunc(in.Inventory.Shards, func(sh *shards.Shard) bool {
		a := s.On(sh.Key)
		return a.Active+a.Busy > 0 || sh.Workers().Active >= max(sh.Concurrent, 1)
	})
	return s.Survey
}

func (s *surveyor) placeOf(key string) *place {
	if p := s.places[key]; p != nil {
		return p
	}
	p := &place{
		activity:   &shards.Activity{Holders: map[string]int{}},
		answer:     s.Answers[key],
		controlled: s.Inventory.Controlled(s.Now, key),
	}
	if sh := s.Inventory.Shard(key); sh != nil {
		p.started = sh.Started
		if sh.Health.Alive {
			p.workers = sh.Concurrent
		}
	}
	s.places[key] = p
	s.Activity[key] = p.activity
	return p
}

func (s *surveyor) count(o *object.Object) {
	foreign := s.OfOtherInstall(o)
	if foreign && o.Key != object.MainKey {
		return
	}
	p := s.placeOf(o.Key)
	verdict := p.answer.Classify(o, s.Now)
	Add(p.activity, o, verdict, s.Now)
	if (verdict.Active() || o.HasWork) && p.workers > 0 {
		s.addWork(o, verdict, 1/float64(p.workers))
	}
	if o.Reconciling >= p.started {
		s.addDownload(p, o, verdict)
	}
	if !foreign {
		s.addTurn(p, o, verdict)
	}
	if o.InTransit {
		s.InTransit = append(s.InTransit, o)
	}
	switch {
	case Stranded(o, s.lease, s.Now):
		s.Uncontrolled[object.TransitKey(o.Key)]++
	case !p.controlled && !foreign:
		s.Uncontrolled[o.Key]++
	}
}

// Add counts one object in an activity.
func Add(a *shards.Activity, o *object.Object, verdict handover.Verdict, now time.Time) {
	age := now.Sub(o.Changed.Time())
	a.Objects++
	switch {
	case verdict.Busy():
		a.Busy++
		if age >= timing.Stuck {
			a.Stuck++
		}
	case o.HasWork && !o.Terminating():
		a.Waiting++
	}
	acts := verdict.Activity == object.Busy || verdict.Activity == object.Starting
	aboutTo := (o.HasWork || verdict.Unclear()) && age < timing.Moment
	if acts || aboutTo {
		a.Active++
	}
	if verdict.Unclear() {
		a.Unclear++
	}
	if verdict.Activity == object.Busy && !o.InTransit {
		a.Running = append(a.Running, o)
	}
}

// addWork counts an object in the work of its group. share is the part of its shard's workers that one object takes.
func (s *surveyor) addWork(o *object.Object, verdict handover.Verdict, share float64) {
	group := s.Group(o)
	work := s.Work[group]
	if verdict.Busy() {
		work.Held += share
		work.Active = work.Active || !o.Terminating()
	} else {
		work.Wanted += share
		work.Waiting = true
	}
	s.Work[group] = work
}

// Stranded reports whether an object has been in transit for a Lease longer than any move takes.
func Stranded(o *object.Object, lease time.Duration, now time.Time) bool {
	return o.InTransit && now.Sub(o.InTransitSince()) > timing.Transit(lease)+lease
}
