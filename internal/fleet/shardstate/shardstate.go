// Package shardstate says of each shard whether it takes, keeps or loses objects.
package shardstate

import (
	"cmp"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// State is the one word that best describes a shard. Beside these it takes the values of liveness.State.
type State = liveness.State

// The states that are not about being alive.
const (
	Foreign     State = "Foreign"
	Retiring    State = "Retiring" // someone else's, which is emptied and then deleted
	Surplus     State = "Surplus"
	Missing     State = "Missing" // wanted, and without a Deployment
	SwitchedOff State = "SwitchedOff"
	Drained     State = "Drained"
	Rolling     State = "Rolling"
	Quarantine  State = "Quarantine" // it holds a quarantined object, and nothing else
	CannotFetch State = "CannotFetch"
	Emptying    State = "Emptying" // for a roll, as it is never idle
	Stopping    State = "Stopping" // its pod is being deleted
	Stalled     State = "Stalled"  // it holds its Lease, and reconciles nothing
)

// Role is what a shard may be given and what it keeps.
type Role uint8

// The roles of a shard.
const (
	Holding  Role = iota // keeps its objects and takes none
	Open                 // keeps its objects and takes more
	Expected             // is starting, and bulk placement saves it a share
	Leaving              // loses its objects as soon as those have somewhere to go
)

// Shard is a shard and what becomes of its objects.
type Shard struct {
	*inventory.Shard
	Health liveness.Status
	State  State
	Role   Role
	// Why is the reason of the moves that empty a Leaving shard. On a Holding one, Failover marks a probation.
	Why handover.Reason
	// Quarantine means that a quarantined object stays on it.
	Quarantine bool
	// BetweenPods means that a roll has stopped its old process, and that the new one is not overdue.
	BetweenPods bool
}

// Accepting reports whether the shard may be given objects.
func (sh *Shard) Accepting() bool { return sh.Role == Open }

func (sh *Shard) is(state State, role Role, why handover.Reason) {
	sh.State, sh.Role, sh.Why = state, role, why
}

// Input is what the states follow from.
type Input struct {
	Inventory *inventory.Inventory
	Health    liveness.Health
	Answers   map[string]handover.Answer
	// Writers holds the keys with a process that may still write, and when each shard was last heard.
	Writers map[string]time.Time
	// Uncached means that the inventory was read from the API server itself.
	Uncached bool
	// Quarantines are the keys on which a quarantined object stays.
	Quarantines map[string]bool
	// Stalled holds the keys whose controller did nothing about changes, by the last survey.
	Stalled map[string]bool
	// Emptying is the shard that the last step's rollout wanted emptied.
	Emptying string
	// Reserved are the shards that it wanted to stay empty.
	Reserved      []string
	FallbackAfter time.Duration
}

// States are those of all shards, in the inventory's order.
type States struct {
	Shards []*Shard
	// ToMain says why objects with no shard to go to return to the main controller, or is "" if they stay.
	ToMain handover.Reason
	// Fallback means that no shard takes work, and has not for too long.
	Fallback bool
	View     handover.View
	Events   []events.Event
	// pools is set on the result of Join.
	pools map[object.Pool]*States
}

// Shard returns the shard with a key, or nil.
func (s *States) Shard(key string) *Shard {
	if i := slices.IndexFunc(s.Shards, func(sh *Shard) bool { return sh.Key == key }); i >= 0 {
		return s.Shards[i]
	}
	return nil
}

// Count counts our shards that have any of these roles.
func (s *States) Count(roles ...Role) (n int) {
	for _, sh := range s.Shards {
		if !sh.Foreign() && slices.Contains(roles, sh.Role) {
			n++
		}
	}
	return n
}

// Assigner remembers the last states, and for how long no shard has taken work.
type Assigner struct {
	// FallenBack means that this has been too long.
	FallenBack bool
	strandedAt time.Time
	last       States
	// finishingSince is by key, for the shards whose pod is being deleted and still works.
	finishingSince map[string]time.Time
}

// Assign gives each shard its state. The first of ownership, people's choices, failures and health that has a say decides.
func (a *Assigner) Assign(now time.Time, in Input) *States {
	inv, s := in.Inventory, &States{}
	for _, found := range inv.Shards {
		sh := &Shard{Shard: found, Health: in.Health.Shards[found.Key], Quarantine: in.Quarantines[found.Key]}
		if s.Shards = append(s.Shards, sh); !s.byChoice(inv.Say, sh) && !s.byFailure(now, inv, sh) {
			s.byHealth(now, in, sh)
		}
		if sh.Trouble != "" && !sh.Health.Alive {
			s.Events = append(s.Events, inv.Say.ShardCannotStart(sh.Deployment, sh.Key, sh.Trouble, sh.Diagnosis(now, inv.Say)))
		}
		sh.BetweenPods = sh.betweenPods(now)
	}
	for _, key := range in.Reserved {
		if sh := s.Shard(key); sh != nil && sh.Accepting() {
			sh.Role = Holding
		}
	}
	if sh := s.Shard(in.Emptying); sh != nil && sh.Accepting() && s.Count(Open) > 1 {
		sh.is(Emptying, Leaving, handover.Rollout)
	}
	a.emptySlowStops(now, inv, s)
	a.considerFallback(now, in, s)
	s.restrict(inv)
	s.buildView(now, in)
	a.reportRecoveries(inv, s)
	a.last = *s
	return s
}

func (s *States) byChoice(say events.Words, sh *Shard) bool {
	switch {
	case sh.Foreign():
		sh.is(Foreign, Holding, "")
	case sh.Ownership == inventory.Retiring:
		sh.is(Retiring, Leaving, handover.Retire)
	case !sh.Wanted:
		sh.is(Surplus, Leaving, handover.Shrink)
	case sh.Drained():
		sh.is(Drained, Leaving, handover.Drain)
		s.Events = append(s.Events, say.ShardDrained(sh.Deployment, sh.Key))
	case sh.SwitchedOff():
		sh.is(SwitchedOff, Leaving, handover.Unavailable)
		s.Events = append(s.Events, say.ShardSwitchedOff(sh.Deployment, sh.Key))
	}
	return sh.State != ""
}

func (s *States) byFailure(now time.Time, inv *inventory.Inventory, sh *Shard) bool {
	switch {
	case sh.Quarantine:
		sh.is(Quarantine, Leaving, handover.Failover)
	case sh.Health.State == liveness.Dead:
		sh.is(liveness.Dead, Leaving, handover.Failover)
		s.Events = append(s.Events, inv.Say.ShardDead(sh.Deployment, sh.Key, sh.Timing.DeadAfter(), sh.Diagnosis(now, inv.Say)))
	case sh.Health.State == liveness.Flapping:
		sh.is(liveness.Flapping, Leaving, handover.Failover)
		s.Events = append(s.Events, inv.Say.ShardFlapping(sh.Deployment, sh.Key, sh.Diagnosis(now, inv.Say)))
	case sh.Health.Fetch == liveness.CannotFetch:
		sh.is(CannotFetch, Leaving, handover.CannotFetch)
		s.Events = append(s.Events, inv.Say.ShardCannotFetch(sh.Deployment, sh.Key, sh.Health.Fault.Address))
	case !sh.Health.Failing.IsZero():
		s.Events = append(s.Events, inv.Say.DownloadsFailing(sh.Deployment, sh.Key, sh.Health.Fault.Address))
	}
	return sh.State != ""
}

func (s *States) byHealth(now time.Time, in Input, sh *Shard) {
	inv := in.Inventory
	// startWait is how many retry periods bulk placement saves a share for a starting shard: 30 s.
	const startWait = 6
	starting := sh.Health.Heard.IsZero() && now.Sub(sh.Health.First) < startWait*sh.Timing.Retry
	switch {
	case sh.Deployment == nil && inv.Settings.Preview && inv.Template != nil:
		sh.is(Missing, Open, "")
	case !sh.Managed() && starting:
		sh.is(Missing, Expected, "")
	case !sh.Managed():
		sh.is(Missing, Holding, "")
	case sh.Replacing():
		sh.is(Rolling, Holding, "")
	case sh.Finishing():
		sh.is(Stopping, Holding, "")
	case in.stalled(sh):
		sh.is(Stalled, Holding, "")
	case starting:
		sh.is(sh.Health.State, Expected, "")
	case sh.Health.State == liveness.Live && !inventory.ScaledToZero(sh.Deployment):
		sh.is(liveness.Live, Open, "")
	default:
		sh.is(sh.Health.State, Holding, "")
	}
	if sh.Health.State == liveness.Recovering {
		sh.Why, s.Events = handover.Failover, append(s.Events, inv.Say.ShardRecovering(sh.Deployment, sh.Key))
	}
}

// stalled reports whether a shard does nothing, and is past its start. A controller leads
// while it fills its caches, and exits by itself if that takes more than two minutes.
func (in Input) stalled(sh *Shard) bool {
	const startWithin = 24
	return in.Stalled[sh.Key] && sh.Health.Held >= startWithin*sh.Timing.Retry
}

// betweenPods gives a new pod as long to lead as any shard may be silent before it is found dead.
func (sh *Shard) betweenPods(now time.Time) bool {
	if !sh.Managed() || !sh.OnTrial() && !sh.Replacing() {
		return false
	}
	failing := sh.Trouble != "" || sh.Health.State == liveness.Dead || inventory.ScaledToZero(sh.Deployment)
	lastSign := cmp.Or(sh.Health.Heard, snapshot.RenewedAt(sh.Lease))
	return !sh.Health.Alive && !failing && now.Sub(lastSign) < sh.Timing.DeadAfter()
}

// Finishing reports whether the shard's work is done by a pod that is being deleted, and whose hook waits for its workers.
func (sh *Shard) Finishing() bool {
	return sh.Health.Alive && sh.Leader.Pod != nil && sh.Leader.Pod.DeletionTimestamp != nil
}

// emptySlowStops empties the shards that have been finishing for a whole Lease. Such a pod gets SIGTERM at the end
// of its grace period whatever it runs then, and one tenant's long action must not take its neighbours to that deadline.
func (a *Assigner) emptySlowStops(now time.Time, inv *inventory.Inventory, s *States) {
	since := map[string]time.Time{}
	for _, sh := range s.Shards {
		if !sh.Finishing() || sh.Foreign() {
			continue
		}
		since[sh.Key] = cmp.Or(a.finishingSince[sh.Key], now)
		if sh.Role == Holding && now.Sub(since[sh.Key]) >= sh.Timing.Duration {
			sh.is(sh.State, Leaving, handover.Unavailable)
			s.Events = append(s.Events, inv.Say.ShardFinishing(sh.Deployment, sh.Key))
		}
	}
	a.finishingSince = since
}

// restrict takes away what the state of the install does not allow.
func (s *States) restrict(inv *inventory.Inventory) {
	for _, sh := range s.Shards {
		switch {
		case sh.Foreign() || inv.Mode == inventory.Normal:
		case inv.Mode == inventory.Overlapping && inv.MainWatches(sh.Key):
			sh.Role, sh.Why = Leaving, handover.Overlap
		case inv.Mode < inventory.ShardsOnly, sh.State == Surplus && sh.Deployment != nil, sh.State == Retiring:
			sh.Role = Holding
		case sh.State == Missing:
			sh.Role, sh.Why = Leaving, handover.NoShard
		}
	}
}

// buildView tells the guard what it needs, for as long as it may go on without a new step.
func (s *States) buildView(now time.Time, in Input) {
	inv := in.Inventory
	s.View = handover.View{
		Pools:       inv.Settings.Pools,
		Lease:       inv.LongestLease(),
		Accepting:   map[string]bool{"": mainAccepts(inv)},
		Unwatched:   inv.Unwatched,
		MainWatches: inv.MainWatches,
		Uncached:    in.Uncached,
		Unfenced:    map[string]bool{},
		Writers:     in.Writers,
		Answers:     in.Answers,
		Until:       now.Add(15 * time.Second),
	}
	for _, sh := range s.Shards {
		s.View.Accepting[sh.Key] = sh.Accepting()
		s.View.Unfenced[sh.Key] = sh.Health.State == liveness.Dead && !sh.Foreign() && !sh.Leaseless && inv.Mode != inventory.Frozen && inv.OnlyWatcher(sh.Shard)
	}
}

// mainAccepts reports whether the main controller may be given objects: it leads, or only our fence keeps it from that.
func mainAccepts(inv *inventory.Inventory) bool {
	held := inv.MainLease != nil && inv.MainLease.Holder() == snapshot.FenceHolder && inv.Main.Deployment.Status.ReadyReplicas > 0
	// A drain takes the keys off all the same when it is gone, for the sake of the next one.
	return (inv.MainReady || held || inv.MainGone && inv.Drained) && inv.Mode != inventory.Frozen && inv.Mode != inventory.ShardsOnly
}

// reportRecoveries announces the end of each trouble that the last step still had.
func (a *Assigner) reportRecoveries(inv *inventory.Inventory, s *States) {
	for _, sh := range s.Shards {
		if before := a.last.Shard(sh.Key); before != nil && sh.State == liveness.Live &&
			slices.Contains([]State{liveness.Recovering, liveness.Flapping, CannotFetch, Quarantine}, before.State) {
			s.Events = append(s.Events, inv.Say.ShardRecovered(sh.Deployment, sh.Key, string(before.State)))
		}
	}
	if a.last.Fallback && !s.Fallback && inv.Count > 0 && inv.Main != nil {
		s.Events = append(s.Events, inv.Say.FallbackEnded(inv.Main.Deployment, inv.Pool().Name()))
	}
}
