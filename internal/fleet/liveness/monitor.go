package liveness

import (
	"cmp"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
)

// Health is how alive each shard is. Its zero value shows none as alive, and none as down.
type Health struct {
	Shards map[string]Status
	// APIUp is for how long the API server is known to have worked without a break.
	APIUp time.Duration
	// Probe asks for a request to the API server, whose success is told to Answered.
	Probe bool
}

// Monitor judges the shards by their Leases and by their downloads.
type Monitor struct {
	Tracker
	Breaker Breaker
	// rolled is when each shard was last seen on trial.
	rolled map[string]time.Time
}

// Check takes one look. objects counts those with a key.
func (m *Monitor) Check(now time.Time, inv *inventory.Inventory, fallbackAfter time.Duration, objects func(key string) int) Health {
	if inv.Mode == inventory.Parked {
		m.Tracker = Tracker{} // shards that we stopped have not fallen
	}
	signs := make([]Sign, len(inv.Shards))
	for i, sh := range inv.Shards {
		signs[i] = signOf(inv, sh, fallbackAfter)
	}
	health, rolled := Health{Shards: make(map[string]Status, len(signs))}, map[string]time.Time{}
	for i, status := range m.Tracker.Observe(now, signs) {
		sh := inv.Shards[i]
		if rolled[sh.Key] = m.rolled[sh.Key]; sh.OnTrial() {
			rolled[sh.Key] = now
		}
		if sh.Has(clone.RevisionAnnotation) && !sh.Foreign() {
			status.Fetch, status.Fault = m.Breaker.Judge(now, sh.Key, sh.Deployment.Annotations[clone.RevisionAnnotation], objects(sh.Key), sh.Timing)
		}
		health.Shards[sh.Key] = status
	}
	m.rolled = rolled
	m.Breaker.Retain(func(key string) bool { return key == "" || inv.Shard(key) != nil })
	_, health.APIUp = m.api.witnessed(time.Time{}, now, fresh(inv.Timing()))
	health.Probe = len(signs) > 0 && inv.Mode > inventory.Parked && m.NeedsProbe(now, inv.Timing())
	return health
}

func signOf(inv *inventory.Inventory, sh *inventory.Shard, fallbackAfter time.Duration) Sign {
	s := Sign{Key: sh.Key, Timing: sh.Timing, Holder: sh.Holder(), Leaseless: sh.Leaseless, Ready: sh.Deployment != nil && sh.Deployment.Status.ReadyReplicas > 0}
	if sh.Lease != nil && sh.Lease.Spec.RenewTime != nil {
		s.Renewed = sh.Lease.Spec.RenewTime.Time
	}
	container := sh.Leader.Container()
	if last := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated); last != nil && sh.Leader.Holder != "" {
		s.Finished = last.FinishedAt.Time
	}
	s.BackingOff = container.State.Waiting != nil && container.State.Waiting.Reason == "CrashLoopBackOff"
	if !sh.Wanted || sh.SwitchedOff() || sh.Drained() {
		s.Patience = sh.Timing.DeadAfter() // it is to be emptied anyway
	} else if inv.MainReady {
		s.Patience = fallbackAfter
	}
	return s
}

// Observe feeds the breaker with one change of an object.
func (m *Monitor) Observe(now time.Time, inv *inventory.Inventory, old, o *object.Object) {
	// lately is for how long after a move or a roll a failed download is blamed on the shard.
	const lately = 10 * time.Minute
	switch {
	case old == nil || o.Key != "" && !inv.Settings.Pools.Has(o.Key):
	case o.FetchFailure != "" && old.Ready == "True" && inv.MainReady:
		m.Breaker.Failed(now, o.Key, o.FetchFailure, o.Key != "" && (now.Sub(o.Moved) < lately || now.Sub(m.rolled[o.Key]) < lately))
	case old.Reconciling != 0 && o.Reconciling == 0 && o.Ready == "True":
		m.Breaker.Succeeded(o.Key)
	}
}
