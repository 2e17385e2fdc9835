package shardstate

import (
	"slices"
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/handover"
)

// considerFallback decides what happens to objects while no shard takes work.
func (a *Assigner) considerFallback(now time.Time, in Input, s *States) {
	inv := in.Inventory
	// A probation ends if no other shard is open, and the objects are not safe with main.
	if s.Count(Open) == 0 && !a.FallenBack {
		for _, sh := range s.Shards {
			if sh.State == liveness.Recovering && sh.Health.Alive {
				sh.Role = Open
			}
		}
	}
	switch s.Fallback = a.fallsBack(now, in, s); {
	case inv.Mode == inventory.Overlapping:
		s.ToMain = handover.Overlap
	case inv.Mode == inventory.Normal && inv.Count == 0:
		s.ToMain = handover.HandBack
	case s.Fallback:
		s.ToMain, s.Events = handover.Fallback, append(s.Events, inv.Say.FallbackToMain(inv.Main.Deployment, inv.Pool().Name()))
	}
}

func (a *Assigner) fallsBack(now time.Time, in Input, s *States) bool {
	inv := in.Inventory
	possible := inv.Mode == inventory.Normal && s.Count(Holding, Expected, Leaving) > 0 ||
		inv.Mode == inventory.NoTemplate && slices.ContainsFunc(s.Shards, (*Shard).Managed)
	if s.Count(Open) > 0 || inv.Count == 0 || in.FallbackAfter == 0 || !possible {
		a.strandedAt, a.FallenBack = time.Time{}, false
		return false
	}
	if a.strandedAt.IsZero() {
		a.strandedAt = now
	}
	cannotFetch := s.Count(Holding, Expected) == 0 && slices.ContainsFunc(s.Shards, func(sh *Shard) bool {
		return sh.State == CannotFetch && now.Sub(sh.Health.Failing) >= in.FallbackAfter
	})
	a.FallenBack = a.FallenBack || inv.MainReady && (cannotFetch || min(now.Sub(a.strandedAt), in.Health.APIUp) >= in.FallbackAfter)
	return a.FallenBack
}
