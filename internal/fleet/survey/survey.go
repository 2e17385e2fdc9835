// Package survey counts where the objects are now, and what they are doing.
package survey

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Activity counts what the objects with one key are doing.
type Activity struct {
	Objects int
	// Busy hold a worker, and Waiting have work that no worker has begun.
	Busy, Waiting int
	// Active run an action or are about to, and Stuck have been busy with the same thing for long.
	Active, Stuck int
	// Preparing are before their first action, Fetching have long been, and Unfetched could not download their artifact.
	// None counts what was so before the shard's pod started, as that says nothing of the pod.
	Preparing, Fetching, Unfetched int
	// Failures are of those of them that were installed, and began to fail here.
	Failures []liveness.Failure
	// SeveralGroups means that the objects are of more than one group. It is worked out only if there are Failures.
	SeveralGroups bool
	// Unclear may be reconciled unseen.
	Unclear int
	// Running are those that show an action.
	Running []*object.Object
	// Holders counts the busy ones by group.
	Holders map[string]int
	// Ignored are the changes since which the controller has finished no reconcile at all, although it has long had a free worker.
	Ignored []*object.Object
}

// Hog returns the group that holds most workers, or "".
func (a Activity) Hog() string {
	if len(a.Holders) == 0 {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(a.Holders)), func(x, y string) int { return a.Holders[x] - a.Holders[y] })
}

// Add counts one object.
func (a *Activity) Add(o *object.Object, verdict handover.Verdict, now time.Time) {
	const long = 20 * time.Second
	age := now.Sub(o.Changed)
	if a.Objects++; verdict.Busy() {
		if a.Busy++; age >= long {
			a.Stuck++
		}
	} else if o.HasWork && !o.Terminating() {
		a.Waiting++
	}
	if acts(o, verdict, age) {
		a.Active++
	}
	if verdict.Unclear() {
		a.Unclear++
	}
	if verdict.Activity == object.Busy && !o.InTransit {
		a.Running = append(a.Running, o)
	}
}

func beforeAction(o *object.Object, verdict handover.Verdict) bool {
	return verdict.Activity == object.Starting || verdict.Activity == object.Working && !o.Terminating() || verdict.Activity == object.Busy && o.Action == ""
}

func acts(o *object.Object, verdict handover.Verdict, age time.Duration) bool {
	return verdict.Activity == object.Busy || verdict.Activity == object.Starting || (o.HasWork || verdict.Unclear()) && age < handover.Soon
}

// Work is what a group's objects are doing.
type Work struct {
	// Held is the share of a shard's workers that they hold, and Wanted the share that their waiting work would take.
	Held, Wanted float64
	// Active means that one is busy, and Waiting that one has work that no worker has begun.
	Active, Waiting bool
}

// Survey is the count. One that was never taken shows no shard as still or empty.
type Survey struct {
	// Activity is by key. "" is the main controller.
	Activity map[string]*Activity
	// Uncontrolled counts, by key, the objects that no live controller watches.
	Uncontrolled map[string]int
	// Work is by group, for the groups that have any.
	Work map[string]Work
	// InTransit are between the two writes of a move.
	InTransit []*object.Object
	// Stalled holds the keys whose controller ignores the changes of several groups.
	Stalled map[string]bool
	Events  []events.Event
	// Restless means that the passing of time alone can change the picture.
	Restless bool
}

// On returns the activity under a key.
func (s *Survey) On(key string) Activity {
	if a := s.Activity[key]; a != nil {
		return *a
	}
	return Activity{}
}

// Still reports whether no object with a key shows an action, or is about to.
func (s *Survey) Still(key string) bool { return s.Activity != nil && s.On(key).Active == 0 }

// Empty reports whether no object has a key.
func (s *Survey) Empty(key string) bool { return s.Activity != nil && s.On(key).Objects == 0 }

// WithoutController counts the objects that no live controller watches.
func (s *Survey) WithoutController() (n int) {
	for _, count := range s.Uncontrolled {
		n += count
	}
	return n
}

// Input is what a survey is taken of.
type Input struct {
	Inventory *inventory.Inventory
	States    *shardstate.States
	Objects   []*object.Object
	Group     func(*object.Object) string
	// Unseen reports whether no controller of this install would ever see an object.
	Unseen func(*object.Object) bool
}

// Take counts the objects.
func Take(now time.Time, in Input) *Survey {
	s := &Survey{Activity: map[string]*Activity{}, Uncontrolled: map[string]int{}, Work: map[string]Work{}}
	controlled, workers, started := map[string]bool{}, map[string]int{}, map[string]int64{}
	for _, sh := range in.States.Shards {
		if started[sh.Key] = sh.Started; sh.Health.Alive {
			workers[sh.Key] = sh.Workers
		}
	}
	answers := in.States.View.Answers
	downloads := downloadReader{Input: in, servers: map[string]clone.ArtifactServers{}}
	for _, o := range in.Objects {
		if o.Key != "" && in.Unseen(o) {
			continue
		}
		a := s.Activity[o.Key]
		if a == nil {
			a = &Activity{Holders: map[string]int{}}
			s.Activity[o.Key], controlled[o.Key] = a, Controlled(in.Inventory, in.States, o.Key)
		}
		verdict := answers[o.Key].Classify(o, now)
		if a.Add(o, verdict, now); (verdict.Active() || o.HasWork) && workers[o.Key] > 0 {
			s.addWork(in.Group(o), o, verdict, 1/float64(workers[o.Key]))
		}
		a.addTurn(in, o, verdict)
		if o.Reconciling >= started[o.Key] {
			downloads.add(a, o, verdict, now)
		}
		s.addControl(o, controlled[o.Key] || in.Unseen(o), Stranded(in.States, o, now))
	}
	s.compareGroups(in)
	s.findStalled(in)
	s.Restless = len(s.InTransit) > 0 || slices.ContainsFunc(in.States.Shards, func(sh *shardstate.Shard) bool {
		return s.On(sh.Key).Active+s.On(sh.Key).Busy > 0 || answers[sh.Key].Workers.Active >= max(sh.Workers, 1)
	})
	return s
}

func (s *Survey) addControl(o *object.Object, controlled, stranded bool) {
	if o.InTransit {
		s.InTransit = append(s.InTransit, o)
	}
	if stranded {
		s.Uncontrolled[object.TransitKey(o.Key)]++
	} else if !controlled {
		s.Uncontrolled[o.Key]++
	}
}

func (s *Survey) addWork(group string, o *object.Object, verdict handover.Verdict, share float64) {
	work := s.Work[group]
	if verdict.Busy() {
		work.Held, work.Active = work.Held+share, work.Active || !o.Terminating()
	} else {
		work.Wanted, work.Waiting = work.Wanted+share, true
	}
	s.Work[group] = work
}

// Controlled reports whether a live controller watches a key, or is only being replaced in a rollout.
func Controlled(inv *inventory.Inventory, states *shardstate.States, key string) bool {
	sh := states.Shard(key)
	return sh != nil && sh.BetweenPods || AtWork(inv, states, key)
}

// AtWork reports whether a live controller watches a key at this moment.
func AtWork(inv *inventory.Inventory, states *shardstate.States, key string) bool {
	if inv.MainReady && inv.MainWatches(key) {
		return true
	}
	if sh := states.Shard(key); sh != nil {
		return sh.Health.Alive
	}
	return slices.ContainsFunc(inv.Watchers(key), func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas > 0 })
}

// Stranded reports whether an object has been in transit for a Lease longer than any move takes.
func Stranded(states *shardstate.States, o *object.Object, now time.Time) bool {
	return o.InTransit && now.Sub(o.InTransitSince()) > states.View.LongestTransit()+states.View.Lease
}
