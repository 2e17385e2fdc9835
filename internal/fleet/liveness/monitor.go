package liveness

import (
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
)

// APIServer is what is known of the API server, without which no silence means anything.
type APIServer struct {
	// Up is for how long it is known to have worked without a break.
	Up time.Duration
	// NeedsProbe asks for a request to it, whose success a later snapshot tells.
	NeedsProbe bool
}

// Check fills in each shard's Health.
func (m *Memory) Check(now time.Time, inv *inventory.Inventory, snap *snapshot.Snapshot) APIServer {
	inUse := inv.FirstInUse()
	if inUse.Parked {
		// Shards that we stopped have not failed.
		*m = Memory{}
	}
	if snap.Probed.After(m.api.last) {
		m.Answered(snap.Probed, inv.Timing())
	}
	if snap.LeaseRefused {
		m.Outage()
	}
	if inv.MainLease != nil {
		m.ObserveMain(now, leaseSign(inv.MainLease))
	}
	signs := make([]Sign, len(inv.Shards))
	for i, sh := range inv.Shards {
		signs[i] = signOf(inv, sh)
	}
	for i, health := range m.Observe(now, signs) {
		inv.Shards[i].Health = health
	}

	_, up := m.api.witnessed(time.Time{}, now, inv.Timing().Fresh())
	// A probe serves only to find a shard dead, which is of no use where none may be started again.
	useful := len(signs) > 0 && inUse.Possible.Has(shards.Start)
	return APIServer{Up: up, NeedsProbe: useful && m.NeedsProbe(now, inv.Timing())}
}

// leaseSign returns the part of a Sign that a controller's Lease shows.
func leaseSign(sh *shards.Shard) Sign {
	s := Sign{Key: sh.Key, Timing: sh.Timing, Holder: sh.Holder(), Written: snapshot.RenewedAt(sh.Lease)}
	if sh.Lease != nil && sh.Lease.Spec.RenewTime != nil {
		s.Renewed = sh.Lease.Spec.RenewTime.Time
	}
	return s
}

func signOf(inv *inventory.Inventory, sh *shards.Shard) Sign {
	s := leaseSign(sh)
	s.Leaseless = sh.Leaseless
	s.Ready = sh.Deployment != nil && sh.Deployment.Status.ReadyReplicas > 0
	s.Running = len(sh.RunningPods) > 0
	if last := sh.Leader.LastExit(); last != nil && sh.Leader.Holder != "" {
		s.Finished = last.FinishedAt.Time
	}
	waiting := sh.Leader.Container().State.Waiting
	s.BackingOff = waiting != nil && waiting.Reason == "CrashLoopBackOff"
	switch {
	case !sh.Wanted || sh.SwitchedOff() || sh.Drained():
		// It is to be emptied anyway.
		s.Patience = sh.Timing.DeadAfter()
	case inv.MainReady:
		s.Patience = soonestFallback(inv)
	}
	return s
}

// soonestFallback returns the shortest time after which any pool falls back, or zero.
func soonestFallback(inv *inventory.Inventory) time.Duration {
	var soonest time.Duration
	for _, pool := range inv.Pools {
		if pool.FallbackAfter > 0 && (soonest == 0 || pool.FallbackAfter < soonest) {
			soonest = pool.FallbackAfter
		}
	}
	return soonest
}
