package states

import (
	"cmp"
	"time"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
)

// considerFallback decides what happens to objects that have no shard to go to.
func (a *assigner) considerFallback() {
	pool := a.Pool
	// A probation ends if no other shard takes work, and the objects are not safe with the main controller.
	if pool.Live() == 0 && !a.memory.FallenBack {
		for _, sh := range pool.Shards {
			if sh.Reason == shards.ReasonRecovering && sh.Health.Alive {
				sh.State = shards.Live
			}
		}
	}
	a.updateFallback()
	switch {
	case pool.Overlapped:
		pool.ToMain = handover.Overlap
	case pool.InOrder() && pool.Count == 0:
		pool.ToMain = handover.HandBack
	case a.memory.FallenBack:
		pool.ToMain = handover.Fallback
		a.report(a.say.FallbackToMain(a.Inventory.Main.Deployment, pool.Name.Name()))
	}
}

func (a *assigner) updateFallback() {
	m := a.memory
	if !a.stranded() {
		m.strandedSince = time.Time{}
		m.FallenBack = false
		return
	}
	m.strandedSince = cmp.Or(m.strandedSince, a.Now)
	// An outage of the API server silences every shard, so its time does not count.
	waited := min(a.Now.Sub(m.strandedSince), a.APIUp)
	if a.Inventory.MainReady && (waited >= a.Pool.FallbackAfter || a.downloadsHaveLongFailed()) {
		m.FallenBack = true
	}
}

// stranded reports whether a pool that may fall back has shards, and none of them takes work.
func (a *assigner) stranded() bool {
	pool := a.Pool
	if pool.Live() > 0 || pool.Count == 0 || pool.FallbackAfter == 0 || !pool.Possible.Has(shards.Place) {
		return false
	}
	return pool.Has(func(sh *shards.Shard) bool { return sh.Managed() || sh.Ours() && pool.InOrder() })
}

// downloadsHaveLongFailed counts the wait from when they began to fail, if no shard may yet come to take work.
func (a *assigner) downloadsHaveLongFailed() bool {
	if a.Pool.Has(func(sh *shards.Shard) bool { return sh.State == shards.Pending }) {
		return false
	}
	return a.Pool.Has(func(sh *shards.Shard) bool {
		return sh.Reason == shards.ReasonCannotFetch && a.Now.Sub(sh.Downloads.FailingSince) >= a.Pool.FallbackAfter
	})
}
