package placement

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// report says what the plan does, and what keeps it from being carried out.
func (r *Result) report(in Input) {
	inv := in.Inventory
	if inv.FirstInUse().Possible == 0 {
		return
	}
	main := inv.MainDeployment()
	r.reportPins(in)
	r.reportPinsInOtherPools(in)
	for _, pin := range r.BadPins[:min(len(r.BadPins), 20, inv.Count()*20)] {
		r.Events = append(r.Events, inv.Say.PinIgnored(main, pin.Group, pin.Key))
	}
	r.reportUnusedPins(in)
	r.reportEmptyPools(in)
	for _, o := range r.Contested[:min(len(r.Contested), 20)] {
		r.Events = append(r.Events, inv.Say.KeyContested(o))
	}
	if inv.Main != nil {
		r.reportUnselected(inv)
		r.reportStrays(in)
	}
	r.reportTransfers(inv)
	toMain := func(m handover.Move) bool { return m.To == object.MainKey }
	if main != nil && !in.View.Accepting[object.MainKey] && slices.ContainsFunc(r.Moves, toMain) {
		r.Events = append(r.Events, inv.Say.MainNotReady(main))
	}
}

func (r *Result) reportUnselected(inv *inventory.Inventory) {
	var unselected []string
	for _, m := range r.Moves {
		if m.To == object.MainKey && !r.Scope.Main.Matches(m.Object.Labels) {
			unselected = append(unselected, m.Object.String())
		}
	}
	if len(unselected) > 0 {
		r.Events = append(r.Events, inv.Say.MainDoesNotSelect(inv.Main.Deployment, inv.Main.SelectorText, unselected))
	}
}

func (r *Result) reportUnusedPins(in Input) {
	unused := maps.Clone(r.Scope.Pins)
	for i := 0; len(unused) > 0 && i < len(in.Objects); i++ {
		if o := in.Objects[i]; r.Scope.Exclusion(o) == "" {
			delete(unused, r.Scope.Group(o))
			if r.Scope.GroupBy.Profile == nil {
				delete(unused, o.Namespace)
			}
		}
	}
	if len(unused) > 0 && in.Inventory.Count() > 0 {
		r.Events = append(r.Events, in.Inventory.Say.PinUnused(in.Inventory.MainDeployment(), slices.Sorted(maps.Keys(unused))))
	}
}

func (r *Result) reportEmptyPools(in Input) {
	inv := in.Inventory
	for _, rule := range r.Scope.Rules {
		takes := func(o *object.Object) bool { return r.Scope.PoolOf(o) == rule.Pool && r.Scope.Exclusion(o) == "" }
		if r.Of(rule.Pool).Objects == 0 && !slices.ContainsFunc(in.Objects, takes) {
			r.Events = append(r.Events, inv.Say.PoolMatchesNothing(inv.MainDeployment(), rule.Pool.Name(), rule.String()))
		}
	}
}

// reportStrays names the keys whose objects would have no controller once an overlap is mended.
func (r *Result) reportStrays(in Input) {
	inv := in.Inventory
	other := func(d *appsv1.Deployment) bool { return d.UID != inv.Main.Deployment.UID }
	var strays []string
	for _, key := range slices.Sorted(maps.Keys(in.Survey.Activity)) {
		if inv.Overlap && r.Scope.Disowns(key) && inv.MainWatches(key) && !slices.ContainsFunc(inv.Watchers(key), other) {
			strays = append(strays, strconv.Quote(key))
		}
	}
	if len(strays) > 0 {
		r.Events = append(r.Events, inv.Say.KeysOnlyMainWatches(inv.Main.Deployment, strays))
	}
}

// pinsByKey names the pins on each key, and gives the first of them.
func pinsByKey(pins []*object.Object) (names map[string][]string, first map[string]*object.Object) {
	names = map[string][]string{}
	first = map[string]*object.Object{}
	for _, o := range pins {
		names[o.Key] = append(names[o.Key], fmt.Sprintf("%s (by %q)", o.ID, o.DeclaredBy))
		if first[o.Key] == nil {
			first[o.Key] = o
		}
	}
	return names, first
}

func (r *Result) reportPinsInOtherPools(in Input) {
	// A drain of all shards does not go by the pools' rules.
	if in.Inventory.Drained {
		return
	}
	misplaced := slices.DeleteFunc(slices.Clone(r.Pins), func(o *object.Object) bool {
		return r.Scope.undecided(o) || r.Scope.PoolOf(o) == object.PoolOf(o.Key) || in.Inventory.Shard(o.Key) == nil
	})
	r.InOtherPools = len(misplaced)
	names, first := pinsByKey(misplaced)
	for _, key := range slices.Sorted(maps.Keys(names)) {
		r.Events = append(r.Events, in.Inventory.Say.PinInOtherPool(first[key], names[key]))
	}
}

func (r *Result) reportPins(in Input) {
	names, first := pinsByKey(r.Pins)
	for _, key := range slices.Sorted(maps.Keys(names)) {
		switch sh := in.Inventory.Shard(key); {
		case sh == nil || sh.Deployment == nil && !sh.Wanted:
			r.Events = append(r.Events, in.Inventory.Say.PinWithoutShard(first[key], names[key]))
		case sh.LosesWork() && sh.Reason != shards.ReasonEmptying:
			r.Events = append(r.Events, in.Inventory.Say.ShardPinned(sh.Deployment, key, names[key]))
		}
	}
}

// reportTransfers gives one event for all groups that leave a shard for one reason.
func (r *Result) reportTransfers(inv *inventory.Inventory) {
	for _, sh := range inv.Shards {
		var isolated, rebalanced []string
		for _, t := range r.Transfers {
			if t.From != sh.Key {
				continue
			}
			text := t.Group + " to " + t.To
			if t.Reason == handover.Isolation {
				isolated = append(isolated, text)
			} else {
				rebalanced = append(rebalanced, text)
			}
		}
		if len(isolated) > 0 {
			r.Events = append(r.Events, inv.Say.NeighboursMoving(sh.Deployment, sh.Key, isolated))
		}
		if len(rebalanced) > 0 {
			r.Events = append(r.Events, inv.Say.Rebalancing(sh.Deployment, sh.Key, rebalanced))
		}
	}
}
