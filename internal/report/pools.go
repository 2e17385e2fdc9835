package report

import (
	"fmt"
	"slices"
	"strings"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
)

// Pool is one set of shards in a Status or a Plan.
type Pool struct {
	Name string `json:"name"`
	// Takes is the pool's rule, in words.
	Takes        string   `json:"takes"`
	ShardsWanted int      `json:"shardsWanted"`
	Accepting    int      `json:"accepting"`
	Groups       int      `json:"groups"`
	Releases     int      `json:"releases"`
	Rollout      *Rollout `json:"rollout,omitempty"`
	Uneven       string   `json:"uneven,omitempty"`
}

func (v view) pools() []Pool {
	if len(v.Inventory.Pools) < 2 {
		return nil
	}
	var all []Pool
	for _, p := range v.Inventory.Pools {
		load := v.Placement.Of(p.Name)
		all = append(all, Pool{
			Name:         p.Name.Name(),
			Takes:        v.takes(p.Name),
			ShardsWanted: p.Count,
			Accepting:    p.Live(),
			Groups:       load.Groups,
			Releases:     load.Objects,
			Rollout:      v.rollout(p),
			Uneven:       v.published.Pools[p.Name.Name()].Held,
		})
	}
	return all
}

// rule says why an object is in its pool, if there are several.
func (v view) rule(o *object.Object) string {
	if len(v.Inventory.Pools) < 2 {
		return ""
	}
	return v.takes(v.Placement.Scope.PoolOf(o))
}

func (v view) takes(pool object.Pool) string {
	rules := v.Placement.Scope.Rules
	switch i := slices.IndexFunc(rules, func(r placement.Rule) bool { return r.Pool == pool }); {
	case i >= 0:
		return "what matches " + rules[i].String()
	case pool == object.DefaultPool:
		return "what no other pool does"
	default:
		return "nothing, as it is no longer in --pools"
	}
}

func (p *page) pools(say events.Words, all []Pool) {
	if len(all) > 0 {
		p.row("")
		p.row("POOL", "SHARDS", "GROUPS", strings.ToUpper(say.Object)+"S", "TAKES")
	}
	for _, pool := range all {
		p.row(pool.Name, fmt.Sprintf("%d/%d", pool.Accepting, pool.ShardsWanted), pool.Groups, pool.Releases, pool.Takes)
	}
	// The default pool's uneven load has been named above the table.
	for _, pool := range all[min(len(all), 1):] {
		if pool.Uneven != "" {
			p.linef("Pool %s: the load is uneven, but %s.", pool.Name, pool.Uneven)
		}
	}
}
