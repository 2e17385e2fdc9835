package report

import (
	"cmp"
	"maps"
	"slices"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// problems are the decision's events that ask something of a person, the gravest first.
func (v view) problems(more ...events.Event) []events.Event {
	all := append([]events.Event{}, more...)
	for _, n := range v.Events {
		if n.Severity != events.Info {
			all = append(all, n)
		}
	}
	return worstFirst(all)
}

// worstFirst sorts events by their severity. It keeps the order of those that are alike.
func worstFirst(all []events.Event) []events.Event {
	rank := map[events.Severity]int{events.Error: 0, events.Warning: 1, events.Info: 2}
	slices.SortStableFunc(all, func(a, b events.Event) int { return cmp.Compare(rank[a.Severity], rank[b.Severity]) })
	return all
}

// troubleAhead is what would stop an operator where nothing is sharded yet. One that is
// stopped so stores no settings, and without a count the install has not been judged.
func (v view) troubleAhead() []events.Event {
	if v.Inventory.Count() > 0 || v.Inventory.Blocked() || v.Inventory.Drained {
		return nil
	}
	if v.Snapshot.Record.HasOperator() || !v.knowsPlacement() {
		return nil
	}
	settings := *v.Settings
	settings.Shards = 1
	settings.Preview = true
	preview := fleet.Decide(v.Now, &settings, v.Snapshot, &fleet.Memory{})
	if !preview.Inventory.Blocked() {
		return nil
	}
	// Other warnings may only follow from the count that was assumed.
	return slices.DeleteFunc(preview.Events, func(n events.Event) bool {
		return n.Severity != events.Error && n.Reason != events.ReasonStrayKeys ||
			slices.ContainsFunc(v.Events, func(said events.Event) bool { return said.Text == n.Text })
	})
}

func (v view) attention(more []events.Event) []events.Event {
	if v.Inventory.Main == nil && len(v.Inventory.Shards) == 0 {
		// Most likely the namespace is wrong, and all else would only follow from that.
		return v.problems()
	}
	for _, key := range slices.Sorted(maps.Keys(v.Survey.Uncontrolled)) {
		what, fix := v.noController(key, v.allPinned(key))
		more = append(more, v.say.NoController(plural(v.Survey.Uncontrolled[key], v.say.Object), what, fix))
	}
	more = slices.Concat(more, v.workerTroubles(), v.operatorTroubles())
	return slices.DeleteFunc(events.Distinct(v.problems(more...)), func(n events.Event) bool {
		guessed := !v.knowsPlacement() && slices.ContainsFunc(v.Placement.Events, func(e events.Event) bool { return e.Text == n.Text })
		// Remarks on the main controller's manifest are for plan: they would stand here for ever.
		return n.Remark || guessed
	})
}

// workerTroubles are about the controllers that have no worker for a change, or do not use one.
func (v view) workerTroubles() []events.Event {
	var all []events.Event
	for _, key := range slices.Sorted(maps.Keys(v.Survey.Activity)) {
		activity := v.Survey.On(key)
		matters := activity.Waiting > 0 || slices.ContainsFunc(activity.Running, v.runsLong) || len(activity.Running) < activity.Busy
		if v.full(key) && activity.Hog() != "" && matters {
			all = append(all, v.say.WorkersHeld(object.Where(key), activity.Hog(), v.freeWorkers(key)))
		}
	}
	return append(all, v.ignoredChanges()...)
}

// ignoredChanges names an overdue object of each controller that has said that it has a free worker.
// Only the Doubtful controllers are asked, so in a healthy fleet no object is looked at.
func (v view) ignoredChanges() []events.Event {
	if len(v.live.Workers) == 0 {
		return nil
	}
	var all []events.Event
	for _, o := range v.overdue() {
		if v.idles(o.Key) {
			all = append(all, survey.ReportIgnored(v.Inventory, o))
		}
	}
	return all
}

// operatorTroubles are what the operator has published, and what shows of it from outside.
func (v view) operatorTroubles() []events.Event {
	var all []events.Event
	for _, t := range v.published.Troubles {
		if !slices.ContainsFunc(v.Events, func(e events.Event) bool { return e.Text == t.Text }) {
			all = append(all, events.Event{Severity: t.Severity, Text: t.Text})
		}
	}
	if d := v.Snapshot.Operator(); d != nil && v.Snapshot.Trouble(d) != "" {
		all = append(all, v.say.OperatorPodFailing(d, v.Snapshot.Trouble(d)))
	}
	if pod := v.Snapshot.UnreadyLeader(v.Now); pod != "" {
		all = append(all, v.say.OperatorNotReady(v.Settings.Namespace, pod))
	}
	switch elects, leads := v.Snapshot.Leader(v.Now); {
	case v.abandoned():
		all = append(all, v.say.ShardsAbandoned(v.handBack()))
	case !v.Snapshot.Record.HasOperator() && !v.lacks(snapshot.UnreadRecord):
		all = append(all, v.say.NoOperator(v.Settings.Namespace))
	case elects && !leads:
		all = append(all, v.say.OperatorDown())
	}
	return all
}

// abandoned reports whether shards of ours are left, and the operator is gone.
func (v view) abandoned() bool {
	if v.lacks(snapshot.UnreadRecord) {
		return false
	}
	return v.operatorIsGone() && slices.ContainsFunc(v.Inventory.Shards, func(sh *shards.Shard) bool {
		return sh.Managed() && sh.Ownership == shards.Owned
	})
}

// operatorIsGone reports whether no operator shards the kind. That shows only in its settings, its Lease and its Deployment.
func (v view) operatorIsGone() bool {
	elects, leads := v.Snapshot.Leader(v.Now)
	hasSettings := v.Snapshot.Record.HasOperator()
	if leads {
		// An operator that leads and has no settings for this kind does not shard it.
		return !hasSettings
	}
	return (elects || !hasSettings) && v.Snapshot.Operator() == nil
}

// handBack says how abandoned shards are emptied. Beside an operator, a drain of all would also stop the kind that it shards.
func (v view) handBack() string {
	if elects, leads := v.Snapshot.Leader(v.Now); leads || !elects && v.Snapshot.Record.OtherKind {
		return v.say.Sprintf("run the operator with --{prefix}shards=0 until the shards are gone")
	}
	return "run flux-sharder drain --all"
}
