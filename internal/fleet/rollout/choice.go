package rollout

import (
	"cmp"
	"slices"

	"flux-sharder/internal/fleet/shards"
)

// candidates narrows the outdated shards to those that may go next, the emptiest first.
func (r *run) candidates(outdated []*shards.Shard) []*shards.Shard {
	// The shard that an earlier template broke takes the risk again, so that no second one goes down.
	if i := slices.IndexFunc(outdated, r.onTrial); i >= 0 {
		return outdated[i : i+1]
	}
	slices.SortStableFunc(outdated, func(a, b *shards.Shard) int { return cmp.Compare(a.Activity.Objects, b.Activity.Objects) })
	// A shard that is down for reasons of its own would make a good template look bad.
	if r.any(r.proves) || !slices.ContainsFunc(outdated, alive) {
		return outdated
	}
	return slices.DeleteFunc(outdated, func(sh *shards.Shard) bool { return !alive(sh) })
}

// choose picks the shard to roll, or to wait for.
func (r *run) choose(candidates []*shards.Shard) shards.Rollout {
	candidates = slices.DeleteFunc(candidates, func(sh *shards.Shard) bool { return sh.RollRefusal.Waiting || r.waitsForPilot(sh) })
	// A busy shard is passed over. One that has yet to answer keeps its turn, or the quickest to answer would go first.
	for _, sh := range candidates {
		switch {
		case alive(sh) && sh.Stop.Idle:
			return r.roll(sh)
		case alive(sh) && sh.Stop.AwaitsAnswer:
			return r.wait(sh)
		}
	}
	for _, sh := range candidates {
		if sh.Health.Down {
			return r.roll(sh)
		}
	}
	// Emptying a shard is no use while its roll would be refused.
	candidates = slices.DeleteFunc(candidates, func(sh *shards.Shard) bool { return !alive(sh) || refused(sh) })
	if len(candidates) == 0 {
		return shards.Rollout{}
	}
	// The wait for a shard goes on when the loads change.
	return r.wait(cmp.Or(shards.Find(candidates, r.memory.waiting.key), candidates[0]))
}

// roll returns the step that rolls a shard. It keeps the timer, so that an emptied shard takes no work before it has rolled.
func (r *run) roll(sh *shards.Shard) shards.Rollout {
	return shards.Rollout{Roll: sh.Key, Emptying: r.ifOverdue(sh.Key)}
}

// wait keeps the timer of a shard that is next and not idle. It starts only once the shard is known to be busy.
func (r *run) wait(sh *shards.Shard) shards.Rollout {
	waiting := &r.memory.waiting
	if !sh.Stop.AwaitsAnswer {
		waiting.elapsed(sh.Key, r.Now)
	}
	return shards.Rollout{Waiting: waiting.key, Emptying: r.ifOverdue(waiting.key)}
}

// ifOverdue returns key if that shard has been waited for too long, and else "".
func (r *run) ifOverdue(key string) string {
	waiting := r.memory.waiting
	if waiting.key != key || r.Now.Sub(waiting.since) < r.IdleWait {
		return ""
	}
	return key
}
