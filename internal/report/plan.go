package report

import (
	"fmt"
	"maps"
	"slices"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/shard"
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
	// WaitsFor is what it would wait for if it were made now.
	WaitsFor string `json:"waitsFor,omitempty"`
}

// Plan is what an operator with these settings would do.
type Plan struct {
	Source       *Source `json:"source,omitempty"`
	ShardsWanted int     `json:"shardsWanted"`
	// Blocked means that the operator would do none of it until the errors among Problems are put right.
	Blocked   bool            `json:"blocked"`
	Problems  []fleet.Notice  `json:"problems"`
	Addresses []shard.Address `json:"addresses"`
	Loads     []Load          `json:"loads"`
	// LeavingMain are the namespaces with releases that the main controller would no longer run.
	LeavingMain []string `json:"leavingMain"`
	Moves       []Move   `json:"moves"`
	OutOfScope  []Count  `json:"outOfScope"`
}

// NewPlan describes a previewed decision. warnings are what else was found about the install.
func NewPlan(v View, warnings []shard.Problem) *Plan {
	p := &Plan{
		Source: v.source(), ShardsWanted: v.Count, Blocked: v.Blocked, OutOfScope: v.outOfScope(),
		Addresses: []shard.Address{}, Loads: []Load{}, LeavingMain: []string{}, Moves: make([]Move, 0, len(v.Moves)),
	}
	if v.Template != nil {
		p.Addresses = append(p.Addresses, v.Template.Addresses...)
	}
	gain, leaving := map[string]int{}, map[string]bool{}
	for _, m := range v.Moves {
		r := m.Release
		gain[r.Key]--
		gain[m.To]++
		if m.To != "" && v.Source.Watches(r.Key) {
			leaving[r.Namespace] = true
		}
		p.Moves = append(p.Moves, Move{
			Release: r.String(), From: fleet.Where(r.Key), To: fleet.Where(m.To), Reason: string(m.Reason),
			WaitsFor: v.View.Classify(r, v.Now).WaitsFor(r),
		})
	}
	p.LeavingMain = append(p.LeavingMain, slices.Sorted(maps.Keys(leaving))...)
	p.addLoads(v, gain)

	var more []fleet.Notice
	for _, w := range warnings {
		more = append(more, fleet.Notice{Severity: fleet.Warning, Problem: w})
	}
	if n, ok := v.lopsided(); ok {
		more = append(more, n)
	}
	p.Problems = v.problems(more...)
	return p
}

func (p *Plan) addLoads(v View, gain map[string]int) {
	add := func(key, action string) {
		before := v.Survey.On(key).Releases
		p.Loads = append(p.Loads, Load{Shard: fleet.Where(key), Before: before, After: before + gain[key], Action: action})
	}
	add("", "")
	for _, key := range slices.Sorted(maps.Keys(gain)) {
		if key != "" && v.Shard(key) == nil {
			add(key, "")
		}
	}
	for _, sh := range v.Shards {
		add(sh.Key, v.Fate(sh, v.Survey.On(sh.Key).Releases+gain[sh.Key]))
	}
}

// lopsided reports a group so large that no plan can be even.
func (v View) lopsided() (fleet.Notice, bool) {
	mean := float64(v.Plan.Releases) / float64(max(v.Count, 1))
	return notice(fleet.Warning, "GroupTooLarge",
			fmt.Sprintf("group %s is too large to balance: it has %d of the %d releases, and an even shard would have %.0f",
				v.Plan.Largest, v.Plan.LargestSize, v.Plan.Releases, mean),
			"use fewer shards, or smaller groups with --group-by=release or --group-by=label:<key>"),
		v.Count > 1 && v.Plan.LargestSize > 1 && float64(v.Plan.LargestSize) > mean*(1+v.Scope.Threshold)
}
