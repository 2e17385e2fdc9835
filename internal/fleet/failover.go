package fleet

import (
	"fmt"
	"slices"
	"time"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// lately is for how long after a move or a roll a failed download is blamed on the shard.
const lately = 10 * time.Minute

// patience is after how much silence a shard is dead with only the API server as
// a witness. That is soon for one that is to be emptied anyway.
func (s *step) patience(sh *Shard) time.Duration {
	switch {
	case !sh.Wanted || sh.switchedOff() || sh.Drained():
		return sh.Timing.DeadAfter()
	case s.MainReady:
		return s.settings.FallbackAfter
	default:
		return 0
	}
}

// Answered records that the API server has just answered a probe.
func (d *Decider) Answered(now time.Time) { d.tracker.Answered(now, d.timing()) }

// Refused records that the API server has failed a write to a Lease, as it may the shards' too.
func (d *Decider) Refused() { d.tracker.Outage() }

// watchFetches feeds the breaker with one change of a release.
func (d *Decider) watchFetches(old, r *release.Release, now time.Time) {
	if _, onShard := shard.Index(r.Key); old == nil || !onShard && r.Key != "" {
		return
	}
	switch {
	case r.FetchFailure != "" && old.Ready == "True" && d.last.MainReady:
		d.breaker.Failed(now, r.Key, r.FetchFailure, r.Key != "" && (now.Sub(r.Moved) < lately || now.Sub(d.rolled[r.Key]) < lately))
	case old.Phase != release.AtRest && r.Phase == release.AtRest && r.Ready == "True":
		d.breaker.Succeeded(r.Key)
	}
}

func (s *step) checkFetches() {
	rolled := map[string]time.Time{}
	for _, sh := range s.Shards {
		if _, onTrial := sh.annotation(TrialAnnotation); onTrial {
			rolled[sh.Key] = s.now
		} else if at, ok := s.rolled[sh.Key]; ok {
			rolled[sh.Key] = at
		}
		releases := 0
		if s.last != nil {
			releases = s.last.Survey.On(sh.Key).Releases
		}
		if revision, ok := sh.annotation(shard.RevisionAnnotation); ok && !sh.Foreign {
			sh.fetch, sh.fault = s.breaker.Judge(s.now, sh.Key, revision, releases, sh.Timing)
		}
	}
	s.rolled = rolled
	s.breaker.Retain(func(key string) bool { return key == "" || s.Shard(key) != nil })
}

// assignByFailure empties a shard that has failed, and reports whether it has.
func (s *step) assignByFailure(sh *Shard) bool {
	look := func() string {
		return fmt.Sprintf("see kubectl -n %s describe pods -l app.kubernetes.io/name=%s, and their logs", s.settings.Namespace, shard.Name(sh.index))
	}
	switch {
	case sh.quarantine:
		sh.is(Quarantine, placement.Leaving, placement.Failover)
	case sh.Health.State == liveness.Dead:
		sh.is(State(liveness.Dead), placement.Leaving, placement.Failover)
		s.notify(Warning, sh.Deployment, "ShardDead",
			fmt.Sprintf("%s has shown no sign of life for %s: its releases move away", sh.Key, sh.Timing.DeadAfter()), look())
	case sh.Health.State == liveness.Flapping:
		sh.is(State(liveness.Flapping), placement.Leaving, placement.Failover)
		s.notify(Warning, sh.Deployment, "ShardFlapping", sh.Key+" keeps restarting: its releases move away", look())
	case sh.fetch == liveness.CannotFetch:
		sh.is(CannotFetch, placement.Leaving, placement.CannotFetch)
		s.notify(Warning, sh.Deployment, "ShardCannotFetch",
			fmt.Sprintf("releases that were Ready cannot get their charts from %s on %s: they move away", sh.fault.Address, sh.Key),
			"check that the Service, the NetworkPolicies and the proxy settings let a shard's pod reach that address")
	default:
		return false
	}
	return true
}

// considerFallback decides what happens while no shard takes work.
func (s *step) considerFallback() {
	s.endProbations()
	if s.count(placement.Open) > 0 || s.Count == 0 || s.settings.FallbackAfter == 0 || !s.canFallBack() {
		s.strandedAt, s.fallenBack = time.Time{}, false
		return
	}
	if s.strandedAt.IsZero() {
		s.strandedAt = s.now
	}
	cannotFetch := s.count(placement.Holding, placement.Expected) == 0 &&
		slices.ContainsFunc(s.Shards, func(sh *Shard) bool { return sh.State == CannotFetch })
	s.fallenBack = s.fallenBack || s.MainReady && (cannotFetch || s.tracker.Witnessed(s.strandedAt, s.now, s.timing()) >= s.settings.FallbackAfter)
	if s.Fallback = s.fallenBack; s.Fallback {
		s.notify(Warning, s.Source.Deployment, "FallbackToMain",
			"no shard can take work: the releases go back to the main controller, suspects excepted, and return when the shards do",
			"see flux-sharder status for what is wrong with each shard")
	}
}

// endProbations opens the recovering shards if no other is, and the releases are not safe with main.
func (s *step) endProbations() {
	if s.count(placement.Open) > 0 || s.fallenBack {
		return
	}
	for _, sh := range s.Shards {
		if sh.State == State(liveness.Recovering) && sh.Health.Alive {
			sh.role = placement.Open
		}
	}
}

func (s *step) canFallBack() bool {
	if s.mode == coasting {
		return slices.ContainsFunc(s.Shards, (*Shard).managed)
	}
	return s.mode == sound && s.count(placement.Holding, placement.Expected, placement.Leaving) > 0
}

// siege is how emptying one fenced shard is getting on.
type siege struct {
	left     int
	progress time.Time
}

// chooseFences says which dead shards must be locked out now: those from which
// something can still move. One from which nothing has moved for two minutes is let
// go for as long, so that releases that cannot be labelled get their controller back.
func (s *step) chooseFences() {
	sieges := map[string]siege{}
	for _, sh := range s.Shards {
		if sh.Foreign || sh.Leaseless || sh.Health.State != liveness.Dead || s.Source == nil || s.Source.Watches(sh.Key) {
			continue
		}
		s.View.Unfenced[sh.Key] = true
		if !sh.Health.Down || !s.leavesSoon(sh) {
			continue
		}
		state, limit := s.sieges[sh.Key], 24*sh.Timing.Retry
		if left := s.Survey.On(sh.Key).Releases; left != state.left || s.now.Sub(state.progress) >= 2*limit {
			state = siege{left: left, progress: s.now}
		}
		sieges[sh.Key], sh.Fence = state, s.now.Sub(state.progress) < limit
	}
	s.sieges = sieges
}

func (s *step) leavesSoon(sh *Shard) bool {
	return s.suspectsLeaving[sh.Key] && !s.Paused && (s.settings.Only == "" || s.settings.Only == sh.Key) && s.count(placement.Open) > 0 ||
		slices.ContainsFunc(s.Moves, func(m placement.Move) bool { return m.Release.Key == sh.Key && s.View.Accepting[m.To] })
}
