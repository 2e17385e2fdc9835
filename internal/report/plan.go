package report

import (
	"cmp"
	"maps"
	"slices"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Load is one controller's releases before and after a plan.
type Load struct {
	Shard  string `json:"shard"`
	Before int    `json:"before"`
	After  int    `json:"after"`
	// Action is what happens to its Deployment, if anything.
	Action string `json:"action,omitempty"`
}

// Move is one release's change of controller.
type Move struct {
	Release string `json:"release"`
	From    string `json:"from"`
	To      string `json:"to"`
	Reason  string `json:"reason"`
	// Proof is what would show it to be safe, if that is known yet.
	Proof string `json:"proof,omitempty"`
	// WaitsFor is what it would wait for if it were made now.
	WaitsFor string `json:"waitsFor,omitempty"`
}

// Plan is what an operator with these settings would do.
type Plan struct {
	Main         *Main `json:"source,omitempty"`
	ShardsWanted int   `json:"shardsWanted"`
	// Blocked means that the operator would do none of it until the errors among Problems are put right.
	Blocked   bool            `json:"blocked"`
	Problems  []events.Event  `json:"problems"`
	Addresses []clone.Address `json:"addresses"`
	Loads     []Load          `json:"loads"`
	// LeavingMain are the namespaces with releases that the main controller would no longer run.
	LeavingMain []string `json:"leavingMain"`
	Moves       []Move   `json:"moves"`
	OutOfScope  []Count  `json:"outOfScope"`
	Pools       []Pool   `json:"pools,omitempty"`
	// Uneven says why the plan leaves the load uneven.
	Uneven string `json:"uneven,omitempty"`
	say    events.Words
}

// NewPlan describes a previewed decision. warnings are what else was found about the install, and an error among them blocks it.
func NewPlan(d *fleet.Decision, warnings []events.Event) *Plan {
	v := newView(d, &Live{})
	p := &Plan{
		Main:         v.main(),
		ShardsWanted: v.Inventory.Count(),
		Blocked:      v.Inventory.Blocked(),
		OutOfScope:   v.outOfScope(),
		say:          v.say,
		Addresses:    []clone.Address{},
		Loads:        []Load{},
		LeavingMain:  []string{},
		Moves:        make([]Move, 0, len(v.Placement.Moves)),
	}
	p.addAddresses(v)
	gain := map[string]int{}
	leaving := map[string]bool{}
	for _, m := range v.Placement.Moves {
		r := m.Object
		gain[r.Key]--
		gain[m.To]++
		if m.To != object.MainKey && v.Inventory.MainWatches(r.Key) {
			leaving[r.Namespace] = true
		}
		p.Moves = append(p.Moves, v.describe(m))
	}
	p.LeavingMain = append(p.LeavingMain, slices.Sorted(maps.Keys(leaving))...)
	p.addLoads(v, gain)
	p.Pools = v.pools()
	p.Uneven = v.staysUneven(object.DefaultPool)
	for i, pool := range p.Pools {
		// The loads already say which shards would roll.
		p.Pools[i].Rollout = nil
		p.Pools[i].Uneven = v.staysUneven(object.NamedPool(pool.Name))
	}
	warnings = append(warnings, v.groupsTooLarge()...)
	p.Problems = v.problems(warnings...)
	p.Blocked = p.Blocked || slices.ContainsFunc(warnings, func(e events.Event) bool { return e.Severity == events.Error })
	return p
}

// groupsTooLarge warns of each pool in which one group is so large that no plan is even.
func (v view) groupsTooLarge() []events.Event {
	var warnings []events.Event
	for _, pool := range v.Inventory.Pools {
		load := v.Placement.Of(pool.Name)
		count := pool.Count
		if count <= 1 || load.LargestSize <= 1 {
			continue
		}
		mean := float64(load.Objects) / float64(count)
		if float64(load.LargestSize) > mean*(1+v.Placement.Scope.Threshold) {
			warnings = append(warnings, v.say.GroupTooLarge(load.Largest, load.LargestSize, load.Objects, count))
		}
	}
	return warnings
}

func (v view) staysUneven(pool object.Pool) string {
	if held := v.Placement.Held[pool]; held != placement.WarmingUp {
		return held
	}
	return cmp.Or(v.published.Pools[pool.Name()].Held, "the operator also weighs worker time, which plan cannot see")
}

// addAddresses adds the addresses of each pool, as a pool that needs a Service has its own.
func (p *Plan) addAddresses(v view) {
	for _, inv := range v.Inventory.Pools {
		if inv.Template == nil || inv.Count == 0 && v.Inventory.Count() > 0 {
			continue
		}
		for _, a := range inv.Template.Addresses {
			if !slices.Contains(p.Addresses, a) {
				p.Addresses = append(p.Addresses, a)
			}
		}
	}
}

// describe asks the guard about a move. A moment's settling is over before anyone could act on it.
func (v view) describe(m handover.Move) Move {
	verdict := v.View.Check(m, v.Now)
	if verdict.State == handover.Settling || verdict.State == handover.JustMoved {
		verdict.WaitsFor = ""
	}
	return Move{
		Release:  m.Object.String(),
		From:     object.Where(m.Object.Key),
		To:       object.Where(m.To),
		Reason:   string(m.Reason),
		Proof:    string(verdict.Proof),
		WaitsFor: verdict.WaitsFor,
	}
}

func (p *Plan) addLoads(v view, gain map[string]int) {
	add := func(key, action string) {
		before := v.Survey.On(key).Objects
		p.Loads = append(p.Loads, Load{Shard: object.Where(key), Before: before, After: before + gain[key], Action: action})
	}
	add("", "")
	for _, key := range slices.Sorted(maps.Keys(gain)) {
		if key != object.MainKey && v.Inventory.Shard(key) == nil {
			add(key, "")
		}
	}
	for _, sh := range v.Inventory.Shards {
		add(sh.Key, deploymentAction(sh, v.Survey.On(sh.Key).Objects+gain[sh.Key]))
	}
}

// deploymentAction says in a word what becomes of a shard's Deployment once it has a number of objects, or is "".
func deploymentAction(sh *shards.Shard, objects int) string {
	switch {
	case !sh.Ours():
		return "leave"
	case sh.Deployment == nil && sh.Wanted:
		return "create"
	case sh.Deployment == nil:
	case (!sh.Wanted || sh.Ownership == shards.Retiring) && objects == 0:
		return "delete"
	case sh.Ownership == shards.Adopting:
		return "adopt"
	case sh.Ownership == shards.Owned && sh.Pool.Template != nil && !sh.Current:
		return "roll"
	}
	return ""
}
