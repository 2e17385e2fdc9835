package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/isolation"
	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/quarantine"
	"flux-sharder/internal/release"
	"flux-sharder/internal/rollout"
)

const (
	// replanEvery is the shortest time between two plans for the same shards.
	replanEvery = time.Second
	// replanAtLeast is the longest, for the timers that nothing else wakes.
	replanAtLeast = 30 * time.Second
	// viewLasts is how long the guard goes on without a new step.
	viewLasts = 15 * time.Second
)

// Decider holds the timers and what else is carried from one step to the next. A
// new one starts on the side of moving nothing. It is not safe for concurrent use.
type Decider struct {
	settings  Settings
	started   time.Time
	workloads workloads
	install   install
	tracker   liveness.Tracker
	roller    rollout.Roller
	breaker   liveness.Breaker
	monitor   isolation.Monitor
	docket    quarantine.Docket
	rivals    rivals
	scaler    Scaler
	sieges    map[string]siege
	// rolled is when each shard was last seen on trial.
	rolled map[string]time.Time
	// strandedAt is since when no shard has taken work, and fallenBack whether that has been too long.
	strandedAt time.Time
	fallenBack bool
	// emptying is the shard that is being emptied for a roll.
	emptying string
	// drained is whether drain --all was in force at the last step.
	drained bool
	// parkedAt is when the source was first seen without replicas.
	parkedAt time.Time
	// amended holds, for each shard that needed no amending, what it was judged by.
	amended      map[string]amendInputs
	claimed      map[release.ID]bool
	claimedNames []string
	last         *Decision
	planned      planned
}

// planned is what the latest plan was made from, and what came of it.
type planned struct {
	at       time.Time
	shards   string
	releases uint64
	notices  []Notice
}

// NewDecider returns a Decider that has seen nothing.
func NewDecider(settings Settings) *Decider { return &Decider{settings: settings} }

// step is one call of Step.
type step struct {
	*Decider
	*Decision
	now  time.Time
	snap *Snapshot
	mode mode
	// passed are the shards whose trial ends with this step.
	passed   []string
	haltedAt string
	// holds are the suspects' keys, and suspectsLeaving the keys that one has yet to leave.
	holds           map[release.ID]string
	suspectsLeaving map[string]bool
}

// Step looks at the cluster and decides. It is cheap while nothing changes: the
// releases are looked at only when a new plan is due.
func (d *Decider) Step(now time.Time, snap *Snapshot) *Decision {
	if d.last == nil {
		d.recall(now, snap.Record.Memory())
		if d.settings.Auto != nil {
			// The count follows from a plan, so a first one is made and not acted on.
			clear(d.step(now, snap).Plan.Intents)
			d.planned = planned{}
		}
	}
	yielded := d.last != nil && d.last.Yielding
	decision := d.step(now, snap)
	if yielded && !decision.Yielding {
		// What the other operator did and stored meanwhile is taken up as after a restart.
		*d = Decider{settings: d.settings, rivals: d.rivals, drained: d.drained}
		return d.Step(now, snap)
	}
	return decision
}

func (d *Decider) step(now time.Time, snap *Snapshot) *Decision {
	d.workloads = d.workloads.read(snap)
	d.readInstall(snap)
	s := &step{Decider: d, Decision: &Decision{others: d.workloads.deployments}, now: now, snap: snap}
	s.chooseCount()
	s.obey()
	s.findShards()
	s.judgeInstall()
	s.yieldToRivals()
	s.checkHealth()
	s.checkFetches()
	s.reviewSuspects()
	s.assignRoles()
	s.holdSuspects()
	s.reportForeign()
	s.buildView()
	s.place()
	s.chooseFences()
	s.provision()
	s.reportRecoveries()
	s.remember()
	d.last = s.Decision
	return s.Decision
}

// Observe is told of each change to a release, with a nil old for a new one. It
// returns a move if there is one that should not wait for the next plan.
func (d *Decider) Observe(old, r *release.Release, now time.Time) (placement.Move, bool) {
	last := d.last
	if last == nil || last.Yielding {
		return placement.Move{}, false
	}
	if d.watchFetches(old, r, now); old != nil && old.Key == r.Key {
		return placement.Move{}, false
	}
	if handover.Displaced(old, r, now) {
		// A pin is obeyed even so: its manager would only write it again.
		if sh := last.Shard(old.Key); sh != nil && !sh.Foreign && sh.Health.Alive && !last.Scope.Pinned(r) {
			return placement.Move{Release: r, To: old.Key, Reason: placement.Restore}, true
		}
	}
	if _, suspect := last.Suspects[r.ID]; suspect || !d.permits(last, r, placement.Place) {
		return placement.Move{}, false
	}
	return last.Plan.Admit(last.Scope, r)
}

func (s *step) buildView() {
	all := s.workloads
	watched := make(map[string]bool, len(s.Shards))
	s.View = handover.View{
		Accepting: map[string]bool{"": s.MainReady && s.mode != frozen},
		Unfenced:  map[string]bool{},
		Until:     s.now.Add(viewLasts),
		Watched:   func(key string) bool { return watched[key] || all.watched(key) },
	}
	for _, sh := range s.Shards {
		s.View.Accepting[sh.Key] = sh.Accepting()
		// A wanted shard's Deployment may exist before our cache shows it.
		watched[sh.Key] = sh.Deployment != nil || sh.pods > 0 || sh.Wanted && s.mode == sound
		// One that we retire cannot be fenced, so scaling it to zero is the way to free what it left marked.
		if sh.tenure == retiring && scaledToZero(sh.Deployment) {
			watched[sh.Key] = false
			all.deployments = slices.DeleteFunc(slices.Clone(all.deployments), func(w workload) bool { return w.UID == sh.Deployment.UID })
		}
	}
}

func (s *step) scope() *placement.Scope {
	scope := &placement.Scope{
		Policy: s.settings.Policy, FluxNamespace: s.settings.Namespace,
		Namespaces: s.snap.Namespaces, Foreign: map[string]bool{}, Retiring: map[string]bool{}, Claimed: s.claimed,
	}
	if s.Source != nil {
		scope.OwnNamespaceOnly, scope.Main = !s.Source.AllNamespaces, withoutKey(s.Source.Selector)
	}
	for _, sh := range s.Shards {
		if sh.Foreign {
			scope.Foreign[sh.Key] = true
		} else if sh.tenure == retiring {
			scope.Retiring[sh.Key] = true
		}
	}
	return scope
}

// place makes a new plan if one is due, and else carries the last one over.
func (s *step) place() {
	// Both versions only grow, so their sum changes when either does.
	shards, version := s.fingerprint(), s.snap.Releases.Version()+s.snap.NamespacesVersion
	if s.last != nil && shards == s.planned.shards {
		age := s.now.Sub(s.planned.at)
		if stale := version != s.planned.releases || s.last.Survey.restless; age < replanEvery || !stale && age < replanAtLeast {
			s.Scope, s.Survey, s.Plan, s.Moves = s.last.Scope, s.last.Survey, s.last.Plan, s.last.Moves
			s.GroupsMoving, s.TenantLabels = s.last.GroupsMoving, s.last.TenantLabels
			s.Notices = append(s.Notices, s.planned.notices...)
			return
		}
	}
	before := len(s.Notices)
	s.replan()
	s.planned = planned{at: s.now, shards: shards, releases: version, notices: slices.Clone(s.Notices[before:])}
}

// fingerprint changes when something that a plan depends on does, the releases and namespaces aside.
func (s *step) fingerprint() string {
	var b strings.Builder
	fmt.Fprint(&b, s.mode, s.Count, s.MainReady, s.toMain(), s.holds, s.Paused)
	if s.Source != nil {
		fmt.Fprint(&b, s.Source.SelectorText, s.Source.AllNamespaces)
	}
	for _, sh := range s.Shards {
		fmt.Fprint(&b, sh.Key, sh.State, sh.role, sh.Health.Alive, sh.Deployment != nil)
	}
	return b.String()
}

func (s *step) replan() {
	releases := s.snap.Releases.List()
	s.Scope, s.Replanned = s.scope(), true
	s.Survey = s.survey(releases)
	in := &placement.Input{
		Scope: s.Scope, Releases: releases, ToMain: s.toMain(), Holds: s.holds, Conduct: s.measurePressure(),
		Rebalance: s.mayRebalance(), Isolate: !s.Paused && (s.mode == sound || s.mode == coasting),
		MainWatches: func(key string) bool { return s.Source != nil && s.Source.Watches(key) },
	}
	if s.last != nil {
		in.Homes, in.Intents = s.last.Plan.Homes, s.last.Plan.Intents
	}
	for _, sh := range s.Shards {
		if !sh.Foreign {
			in.Shards = append(in.Shards, placement.Shard{Key: sh.Key, Role: sh.role, Why: sh.why, Pressure: s.Survey.Pressure[sh.Key]})
		}
	}
	s.Plan = placement.Compute(in)
	s.Moves = s.allowed(s.Plan.Moves)
	if s.Paused || s.settings.Only != "" {
		s.Moves = slices.DeleteFunc(slices.Clone(s.Moves), func(m placement.Move) bool { return !s.permits(s.Decision, m.Release, m.Reason) })
	}
	s.GroupsMoving = len(s.Plan.Intents)
	for group, intent := range s.Plan.Intents {
		if in.Intents[group].To != intent.To {
			s.GroupsSent++
		}
	}
	s.labelTenants()
	s.claim()
	s.awaitClaims()
	s.reportPlan()
}

// allowed narrows the plan's moves to what the state of the install permits.
func (s *step) allowed(moves []placement.Move) []placement.Move {
	switch s.mode {
	case sound:
		return moves
	case coasting:
		return slices.DeleteFunc(slices.Clone(moves), func(m placement.Move) bool { return m.To == "" && m.Reason != placement.Fallback })
	case overlapping:
		return slices.DeleteFunc(slices.Clone(moves), func(m placement.Move) bool { return !s.Scope.Owns(m.Release.Key) })
	default:
		return nil
	}
}
