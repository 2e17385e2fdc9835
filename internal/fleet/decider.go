package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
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
	// emptying is the shard that is being emptied for a roll.
	emptying string
	// parkedAt is when the source was first seen without replicas.
	parkedAt time.Time
	// amended holds, for each shard that needed no amending, what it was judged by.
	amended map[string]amendInputs
	claimed map[release.ID]bool
	last    *Decision
	planned planned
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
	passed []string
}

// Step looks at the cluster and decides. It is cheap while nothing changes: the
// releases are looked at only when a new plan is due.
func (d *Decider) Step(now time.Time, snap *Snapshot) *Decision {
	if d.last == nil {
		d.start(now, snap.Record.Memory())
	}
	d.workloads = d.workloads.read(snap)
	d.readInstall(snap)
	s := &step{Decider: d, Decision: &Decision{others: d.workloads.deployments}, now: now, snap: snap}
	s.Count = d.settings.Shards
	s.findShards()
	s.judgeInstall()
	s.checkHealth()
	s.assignRoles()
	s.reportForeign()
	s.buildView()
	s.place()
	s.provision()
	d.last = s.Decision
	return s.Decision
}

func (d *Decider) start(now time.Time, memory Memory) {
	d.started, d.claimed = now, map[release.ID]bool{}
	for _, name := range memory.Claimed {
		d.claimed[parseID(name)] = true
	}
}

func parseID(text string) release.ID {
	namespace, name, _ := strings.Cut(text, "/")
	return release.ID{Namespace: namespace, Name: name}
}

// Admit decides, by the latest step, on a release that is new (old is nil) or whose
// key has changed. It reports false if that can wait for the next plan.
func (d *Decider) Admit(old, r *release.Release, now time.Time) (placement.Move, bool) {
	last := d.last
	if last == nil {
		return placement.Move{}, false
	}
	if handover.Displaced(old, r, now) {
		// A pin is obeyed even so: its manager would only write it again.
		if sh := last.Shard(old.Key); sh != nil && !sh.Foreign && sh.Health.Alive && !last.Scope.Pinned(r) {
			return placement.Move{Release: r, To: old.Key, Reason: placement.Restore}, true
		}
	}
	return last.Plan.Admit(last.Scope, r)
}

func (s *step) buildView() {
	all := s.workloads
	watched := make(map[string]bool, len(s.Shards))
	s.View = handover.View{
		Accepting: map[string]bool{"": s.MainReady && s.mode != frozen},
		Until:     s.now.Add(viewLasts),
		Watched:   func(key string) bool { return watched[key] || all.watched(key) },
	}
	for _, sh := range s.Shards {
		s.View.Accepting[sh.Key] = sh.Accepting()
		// A wanted shard's Deployment may exist before our cache shows it.
		watched[sh.Key] = sh.Deployment != nil || sh.pods > 0 || sh.Wanted && s.mode == sound
	}
}

func (s *step) scope() *placement.Scope {
	scope := &placement.Scope{
		Policy: s.settings.Policy, FluxNamespace: s.settings.Namespace,
		Namespaces: s.snap.Namespaces, Foreign: map[string]bool{}, Claimed: s.claimed,
	}
	if s.Source != nil {
		scope.OwnNamespaceOnly, scope.Main = !s.Source.AllNamespaces, withoutKey(s.Source.Selector)
	}
	for _, sh := range s.Shards {
		if sh.Foreign {
			scope.Foreign[sh.Key] = true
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
			s.Scope, s.Survey, s.Plan, s.Moves, s.Memory = s.last.Scope, s.last.Survey, s.last.Plan, s.last.Moves, s.last.Memory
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
	fmt.Fprint(&b, s.mode, s.Count, s.MainReady, s.toMain())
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
		Scope: s.Scope, Releases: releases, ToMain: s.toMain(), Rebalance: s.mayRebalance(),
		MainWatches: func(key string) bool { return s.Source != nil && s.Source.Watches(key) },
	}
	if s.last != nil {
		in.Intents = s.last.Plan.Intents
	}
	for _, sh := range s.Shards {
		if !sh.Foreign {
			in.Shards = append(in.Shards, placement.Shard{Key: sh.Key, Role: sh.role, Why: sh.why})
		}
	}
	s.Plan = placement.Compute(in)
	s.Moves = s.allowed(s.Plan.Moves)
	s.remember()
	s.reportPlan()
}

// mayRebalance holds off while any shard's fate is open: its load would be missing from the mean.
func (s *step) mayRebalance() bool {
	return s.mode == sound && s.count(placement.Holding) == 0 && s.emptying == ""
}

// allowed narrows the plan's moves to what the state of the install permits.
func (s *step) allowed(moves []placement.Move) []placement.Move {
	switch s.mode {
	case sound:
		return moves
	case coasting:
		return slices.DeleteFunc(slices.Clone(moves), func(m placement.Move) bool { return m.To == "" })
	case overlapping:
		return slices.DeleteFunc(slices.Clone(moves), func(m placement.Move) bool { return !s.Scope.Owns(m.Release.Key) })
	default:
		return nil
	}
}

func (s *step) remember() {
	claimed := make(map[release.ID]bool, len(s.Plan.Claims))
	for _, id := range s.Plan.Claims {
		claimed[id] = true
	}
	if s.mode == sound {
		s.claimed, s.Scope.Claimed = claimed, claimed
	} else if s.mode != frozen && len(s.Moves) > 0 {
		maps.Copy(s.claimed, claimed)
	}
	for _, id := range slices.SortedFunc(maps.Keys(s.claimed), release.Compare) {
		s.Memory.Claimed = append(s.Memory.Claimed, id.String())
	}
}
