package rollout

import (
	"cmp"
	"math"
	"slices"

	"flux-sharder/internal/fleet/shards"
)

// choosePilot returns the pool that tries a change for the others, or nil if none does. That is the default pool, which
// is the first, until it has finished. If it has no shard or overrides what has changed, one named pool goes ahead.
func choosePilot(runs []*run) *shards.Pool {
	if !runs[0].finished() {
		return runs[0].pool
	}
	if slices.ContainsFunc(runs, (*run).provesSource) {
		return nil
	}
	unfinished := slices.DeleteFunc(slices.Clone(runs), (*run).finished)
	if len(unfinished) == 0 {
		return nil
	}
	return slices.MinFunc(unfinished, func(a, b *run) int { return cmp.Compare(a.rank(), b.rank()) }).pool
}

// finished reports whether the pool has shown all that it can of its template. Once a shard has passed, those
// that have been busy for all of IdleWait are not waited for, so that their tenants hold up no other pool.
func (r *run) finished() bool {
	switch {
	case !r.pool.Possible.Has(shards.Roll) || !r.underWay:
		return true
	case r.any(r.onTrial):
		return false
	default:
		return r.memory.Last.Emptying != "" && r.any(r.proves)
	}
}

// provesSource reports whether the pool has shown that the main controller
// and the flags, as they are now, make a shard that works.
func (r *run) provesSource() bool {
	return r.any(func(sh *shards.Shard) bool {
		return r.proves(sh) && r.hasSource(sh) && (sh.Activity.Objects > 0 || r.finished())
	})
}

// rank orders the named pools. One that has begun with a change stays the pilot, and else it is the one with the emptiest shard.
func (r *run) rank() int {
	const begun = -1
	if r.any(r.onTrial) || r.any(r.hasSource) {
		return begun
	}
	fewest := math.MaxInt
	for _, sh := range r.all(alive) {
		fewest = min(fewest, sh.Activity.Objects)
	}
	return fewest
}

// hasSource reports whether a shard was created or last rolled with the main controller and the flags as they are now.
func (r *run) hasSource(sh *shards.Shard) bool {
	return sh.Deployment.Annotations[shards.SourceAnnotation] == r.Inventory.Source
}

// waitsForPilot reports whether a roll would bring a shard a change that another pool is still trying.
// A change to this pool alone does not wait, and neither does a shard that an earlier template has left on trial.
func (r *run) waitsForPilot(sh *shards.Shard) bool {
	return r.pilot != nil && r.pilot != r.pool && !sh.Current && !sh.OnTrial() && !r.hasSource(sh)
}
