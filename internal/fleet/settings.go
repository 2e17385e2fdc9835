package fleet

import (
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
)

// Settings are what the user chose for one kind.
type Settings struct {
	inventory.Settings
	// Shards is the default pool's count, unless Auto is set.
	Shards int
	Auto   *autoscale.Limits
	Policy placement.Policy
	// IdleWait is how long a roll waits for a busy shard before emptying it.
	IdleWait time.Duration
	// FallbackAfter is the default pool's wait before its objects go back to the main controller.
	FallbackAfter time.Duration
	// Named are the pools beside the default one. Policy.Rules says what they take.
	Named []Pool
}

// Pool is what the user chose for one set of shards.
type Pool struct {
	// Clone is how its shards are made. Clone.Pool is the name of the pool.
	Clone clone.Options
	// Shards is the count, unless Auto is set.
	Shards int
	Auto   *autoscale.Limits
	// FallbackAfter is for how long no shard must take work before objects go back to the main controller. Zero is never.
	FallbackAfter time.Duration
}

// AllPools returns every pool of the settings, the default one first.
func (s *Settings) AllPools() []Pool {
	first := Pool{Clone: s.Clone, Shards: s.Shards, Auto: s.Auto, FallbackAfter: s.FallbackAfter}
	return append([]Pool{first}, s.Named...)
}

// Webhooks names the webhooks of the other operators, if the cluster may have been sharded by one of them.
func (s *Settings) Webhooks() []string {
	if !s.AdoptShards && s.Policy.GroupBy.Profile == nil {
		return nil
	}
	var names []string
	for _, rival := range s.Rivals {
		names = append(names, rival.Webhook)
	}
	return names
}
