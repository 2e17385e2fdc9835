package rollout

import (
	"cmp"
	"time"

	"flux-sharder/internal/fleet/shards"
)

// An empty shard passes its trial without showing that the template can download. This file keeps such a
// template to one shard with objects: either the empty shard gets some and the next roll waits, or the
// next shard rolls and the empty one gets none.

// untested returns the first shard to have had both the wanted template and objects, and for how long it has.
// It returns nil if there is none, or if the template has been seen to download.
func (r *run) untested() (*shards.Shard, time.Duration) {
	loaded := r.all(func(sh *shards.Shard) bool {
		hasObjects := sh.Activity.Objects > 0 || r.Loads[sh.Key].Objects > 0
		runs := !r.onTrial(sh) || keptLease(sh) > 0
		return sh.Current && hasObjects && runs
	})
	if len(loaded) == 0 || r.any(r.provesDownloads) {
		r.memory.loaded = timer{}
		return nil, 0
	}
	first := cmp.Or(shards.Find(loaded, r.memory.loaded.key), loaded[0])
	return first, r.memory.loaded.elapsed(first.Key, r.Now)
}

// reserved returns the empty shards that are to stay so, because another shard tries their template with objects.
func (r *run) reserved(step shards.Rollout) []string {
	var keys []string
	var tried, othersTakeWork bool
	for _, sh := range r.members {
		switch {
		case r.provesDownloads(sh), r.passed(sh) && sh.Activity.Objects > 0:
			return nil
		case r.passed(sh):
			keys = append(keys, sh.Key)
		case sh.Key == step.Halted:
			// It may have been emptied since it failed.
			tried = true
			othersTakeWork = othersTakeWork || sh.TakesWork()
		case sh.Key == step.Roll || sh.Current:
			tried = tried || sh.Activity.Objects > 0
			othersTakeWork = othersTakeWork || !sh.LosesWork()
		case sh.TakesWork():
			othersTakeWork = true
		}
	}
	// An untested shard is better than none.
	if !tried || !othersTakeWork {
		return nil
	}
	return keys
}
