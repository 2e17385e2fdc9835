package fleet

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/placement"
	"flux-sharder/internal/shard"
)

// Auto is how --shards=auto chooses the count.
type Auto struct {
	Min, Max int
	// PerShard is how many releases a shard should have at most.
	PerShard int
	// ShrinkAfter is for how long one shard fewer must have been enough.
	ShrinkAfter time.Duration
}

// Demand is what the count is chosen by.
type Demand struct {
	Releases, Groups int
	// Starved means that a group has work waiting and every shard is saturated.
	Starved bool
	// Pressed means that some shard is saturated, or was choked lately.
	Pressed bool
}

// Scaler chooses the shard count. It grows at once and shrinks one shard at a time.
type Scaler struct {
	Auto
	Count                  int
	starvedAt, sufficingAt time.Time
}

// starvedFor is how long work must wait on saturated shards before one is added.
const starvedFor = 30 * time.Second

// DefaultAuto holds the defaults of the flags.
var DefaultAuto = Auto{Min: 1, Max: 16, PerShard: 100, ShrinkAfter: 30 * time.Minute}

func (a Auto) clamp(n, groups int) int { return max(min(n, groups, a.Max), a.Min) }

// Needed is the count that the number of releases calls for.
func (a Auto) Needed(releases, groups int) int {
	return a.clamp((releases+a.PerShard-1)/a.PerShard, groups)
}

// Next updates Count, and returns why if it changed.
func (sc *Scaler) Next(now time.Time, d Demand) string {
	needed := sc.Needed(d.Releases, d.Groups)
	// A quarter of headroom keeps a fleet near a boundary from going up and down.
	ample := sc.Needed(d.Releases*5/4, d.Groups)
	if !d.Starved || sc.starvedAt.IsZero() {
		sc.starvedAt = now
	}
	if ample >= sc.Count || d.Pressed && sc.Count <= d.Groups || sc.sufficingAt.IsZero() {
		sc.sufficingAt = now
	}
	var why string
	switch {
	case needed > sc.Count:
		sc.Count, why = needed, fmt.Sprintf("%d releases at %d a shard", d.Releases, sc.PerShard)
	case now.Sub(sc.starvedAt) >= starvedFor && sc.clamp(sc.Count+1, d.Groups) > sc.Count:
		sc.Count, why = sc.Count+1, "work has been waiting while every shard is saturated"
	case ample < sc.Count && now.Sub(sc.sufficingAt) >= sc.ShrinkAfter && now.After(sc.sufficingAt):
		sc.Count, why = sc.Count-1, fmt.Sprintf("fewer have been enough for %s", sc.ShrinkAfter)
	default:
		return ""
	}
	sc.starvedAt, sc.sufficingAt = now, now
	return why
}

// chooseCount sets how many shards are wanted.
func (s *step) chooseCount() {
	switch auto := s.settings.Auto; {
	case auto == nil:
		s.Count = s.settings.Shards
		return
	case s.last == nil:
		s.scaler = Scaler{Auto: *auto, Count: min(max(StandingCount(s.snap.Deployments), auto.Min), auto.Max)}
	case s.last.Source != nil && (s.settings.Preview || !s.last.Blocked && !s.last.Paused && !s.last.Drained):
		before := s.scaler.Count
		if why := s.scaler.Next(s.now, s.last.demand()); why != "" {
			s.notify(Info, s.last.Source.Deployment, "ShardsResized", fmt.Sprintf("going from %d to %d shards: %s", before, s.scaler.Count, why), "")
		}
	}
	s.Count = s.scaler.Count
}

// StandingCount is the count that the shards' Deployments show.
func StandingCount(deployments []appsv1.Deployment) (n int) {
	for i := range deployments {
		key, ours := ownKey(&deployments[i])
		if !ours {
			key, _ = shard.KeyOfName(deployments[i].Name)
		}
		index, ok := shard.Index(key)
		if _, surplus := deployments[i].Annotations[SurplusAnnotation]; ok && !surplus && index < shard.Max {
			n = max(n, index+1)
		}
	}
	return n
}

func (d *Decision) demand() Demand {
	demand := Demand{Releases: d.Plan.Releases, Groups: d.Plan.Groups, Starved: d.Survey.Saturated && d.Plan.Trapped > 0}
	for _, sh := range d.Shards {
		demand.Pressed = demand.Pressed || d.Survey.Pressure[sh.Key].Avoid
		// Another shard is no use while the last one has not come up.
		demand.Starved = demand.Starved && (!sh.Wanted || sh.Foreign || sh.role == placement.Open)
	}
	return demand
}
