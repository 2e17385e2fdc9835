package fleet

import (
	"fmt"
	"strings"
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// This file has the rules that read every object. Their results are kept, and made again only when they are due.

// surveyed is the latest survey, and what it was taken of.
type surveyed struct {
	at      time.Time
	facts   string
	version uint64

	scope     *placement.Scope
	survey    *survey.Survey
	isolation isolation.Result
}

// planned is the latest plan, and what it was made from.
type planned struct {
	// survey is the one that it was made with.
	survey *survey.Survey
	states string
	result *placement.Result
}

// survey fills in each shard's Activity and Pressure, and returns what is to be sharded.
func (d *Decision) survey(m *Memory) *placement.Scope {
	inv := d.Inventory
	facts := factsOf(d.Now, inv)
	// Both versions only grow, so their sum changes when either does.
	version := d.Snapshot.Objects.Version() + d.Snapshot.NamespacesVersion
	last := &m.surveyed
	due := facts != last.facts || d.surveyIsOld(m, version)
	if due {
		scope := m.placement.Scope(d.Settings.Policy, inv, d.Snapshot)
		*last = surveyed{at: d.Now, facts: facts, version: version, scope: scope}
		last.survey = survey.Take(survey.Input{
			Now:            d.Now,
			Inventory:      inv,
			Answers:        d.Answers.Answers,
			Objects:        d.Snapshot.Objects.List(),
			Group:          scope.Group,
			OfOtherInstall: scope.OfOtherInstall,
		})
	}
	d.Survey = last.survey
	for _, sh := range inv.Shards {
		sh.Activity = d.Survey.On(sh.Key)
	}
	if due {
		last.isolation = m.isolation.Measure(d.Now, inv.Shards, d.Survey.Work)
	}
	for _, sh := range inv.Shards {
		sh.Pressure = last.isolation.Pressure[sh.Key]
	}
	return last.scope
}

// surveyIsOld reports whether the objects have changed, or time alone may have changed what they show.
func (d *Decision) surveyIsOld(m *Memory, version uint64) bool {
	last := &m.surveyed
	age := d.Now.Sub(last.at)
	if age < timing.PlanEvery(d.Snapshot.Objects.Len()) {
		return false
	}
	return version != last.version || last.survey.AgesQuickly || m.planned.result.AwaitsClaims || age >= timing.Refresh
}

// factsOf returns a text that changes when something does that a survey depends on, the objects and namespaces aside.
func factsOf(now time.Time, inv *inventory.Inventory) string {
	var b strings.Builder
	fmt.Fprintln(&b, inv.MainReady, inv.Unsure(), inv.Others())
	if inv.Main != nil {
		fmt.Fprintln(&b, inv.Main.SelectorText, inv.Main.AllNamespaces)
	}
	for _, pool := range inv.Pools {
		fmt.Fprintln(&b, pool.Name, pool.Count, pool.Permissions)
	}
	for _, sh := range inv.Shards {
		full := sh.Workers().Active >= sh.Concurrent
		fmt.Fprintln(&b, sh.Key, sh.Ownership, sh.Deployment != nil, sh.Current, sh.Health.Alive, sh.BetweenPods(now), full)
	}
	return b.String()
}

// place makes a plan after each survey, and at once when a shard's state has changed. It fills in each shard's Departures.
func (d *Decision) place(m *Memory) {
	inv := d.Inventory
	states := d.statesText()
	d.Replanned = d.Survey != m.planned.survey || states != m.planned.states
	if d.Replanned {
		result := m.placement.Place(placement.Input{
			Now:          d.Now,
			Inventory:    inv,
			View:         d.View,
			Survey:       d.Survey,
			Conduct:      m.surveyed.isolation.Groups,
			Holds:        d.Holds.Keys,
			Scope:        m.placement.Scope(d.Settings.Policy, inv, d.Snapshot),
			Objects:      d.Snapshot.Objects.List(),
			Admitted:     d.Snapshot.Admitted,
			StoredClaims: func() []string { return Recall(d.Snapshot.Record).Claimed },
		})
		m.isolation.Moved(d.Now, result.Isolated()...)
		m.planned = planned{survey: d.Survey, states: states, result: result}
	}
	d.Placement = m.planned.result
	for _, sh := range inv.Shards {
		sh.Departures = d.Placement.Departures[sh.Key]
		sh.Departures.Possible = sh.Departures.Possible || d.Holds.Leaving[sh.Key]
	}
}

// statesText returns a text that changes when something does that a plan depends on, beside the survey.
func (d *Decision) statesText() string {
	var b strings.Builder
	fmt.Fprintln(&b, d.View.Accepting[object.MainKey], d.Holds.Keys)
	for _, pool := range d.Inventory.Pools {
		fmt.Fprintln(&b, pool.ToMain)
	}
	for _, sh := range d.Inventory.Shards {
		fmt.Fprintln(&b, sh.State, sh.Reason, sh.Expected)
	}
	return b.String()
}
