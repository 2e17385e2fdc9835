package rollout

import (
	"slices"
	"time"

	"flux-sharder/internal/fleet/shardstate"
)

// An empty shard passes its trial without showing that the template can download. This file keeps such a
// template to one shard with objects: either the empty shard gets some and the next roll waits, or the
// next shard rolls and the empty one gets none.

// untested returns the first shard to have had both the wanted template and objects, and for how long it has.
// It returns a zero Shard if there is none, or if the template has been seen to download.
func (r *Roller) untested(now time.Time, shards []Shard) (Shard, time.Duration) {
	loaded := slices.DeleteFunc(slices.Clone(shards), func(s Shard) bool {
		return !s.Current || s.empty() || s.OnTrial && s.Kept == 0
	})
	if len(loaded) == 0 || slices.ContainsFunc(shards, Shard.downloads) {
		r.loaded = timer{}
		return Shard{}, 0
	}
	i := max(0, slices.IndexFunc(loaded, func(s Shard) bool { return s.Key == r.loaded.key }))
	return loaded[i], r.loaded.elapsed(loaded[i].Key, now)
}

// reserved returns the empty shards that are to stay so, because another shard tries their template with objects.
func (in Input) reserved(shards []Shard, step Step) (keys []string) {
	var tried, othersTakeWork bool
	for _, s := range shards {
		sh := in.States.Shard(s.Key)
		switch {
		case s.downloads(), s.passed() && s.Objects > 0:
			return nil
		case s.passed():
			keys = append(keys, s.Key)
		case s.Key == step.Halted:
			// It counts even if it has been emptied since.
			tried = true
			othersTakeWork = othersTakeWork || sh.Accepting()
		case step.tries(s):
			tried = tried || s.Objects > 0
			othersTakeWork = othersTakeWork || sh.Role != shardstate.Leaving
		case sh.Accepting():
			othersTakeWork = true
		}
	}
	// An untested shard is better than none.
	if tried && othersTakeWork {
		return keys
	}
	return nil
}

// tries reports whether a shard is on trial with the wanted template, or is about to be.
func (step Step) tries(s Shard) bool { return s.Key == step.Roll || s.Current && s.OnTrial }
