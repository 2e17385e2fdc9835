package provision

import (
	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
)

// mostAssumed is for how many keys of a pool a drain creates a shard that it has not seen.
const mostAssumed = 4

// bringBack creates a shard again when its key has returned. A manifest that declares the very key which its
// object has anyway shows as no pin, so the shard is emptied and deleted, and the next apply writes the key back.
// Any other pin creates nothing, or a tenant could order shards. A drain cannot know which ones
// an earlier drain has deleted, so it takes a few on trust.
func (p *planner) bringBack() {
	inv := p.Inventory
	if p.memory.surplus == nil {
		p.memory.surplus = map[string]bool{}
	}
	for _, sh := range p.pool.Shards {
		if sh.Managed() && !sh.Wanted {
			p.memory.surplus[sh.Key] = true
		}
	}
	planned := map[string]bool{}
	for _, o := range p.Pins {
		if planned[o.Key] || !p.mayBringBack(o.Key) {
			continue
		}
		if inv.Drained && !p.memory.surplus[o.Key] && p.memory.assumed < mostAssumed {
			p.memory.surplus[o.Key] = true
			p.memory.assumed++
		}
		if !p.memory.surplus[o.Key] {
			continue
		}
		planned[o.Key] = true
		d := p.newShard(o.Key)
		d.Annotations[shards.SurplusAnnotation] = "true"
		p.change(Change{
			Action: shards.Create,
			Shard:  &shards.Shard{Key: o.Key, Pool: p.pool},
			To:     d,
			Only:   Always,
			Event:  inv.Say.ShardBroughtBack(d, o.Key, o.String()),
		})
	}
}

// mayBringBack reports whether a key is this pool's, nothing else runs it, and it is known what its shard looks like.
func (p *planner) mayBringBack(key string) bool {
	inv := p.Inventory
	if index, own := p.pool.Name.Index(key); !own || index >= clone.Max {
		return false
	}
	if sh := inv.Shard(key); sh != nil && (sh.Wanted || sh.Deployment != nil || !sh.Ours()) {
		return false
	}
	return p.pool.Template != nil && !inv.MainMissing && !inv.MainWatches(key) && len(inv.Watchers(key)) == 0
}
