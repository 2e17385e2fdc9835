package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/shard"
)

func notice(severity fleet.Severity, reason, message, fix string) fleet.Notice {
	return fleet.Notice{Severity: severity, Problem: shard.Problem{Reason: reason, Message: message, Fix: fix}}
}

// problems are the decision's notices that ask something of a person, the gravest first.
func (v View) problems(more ...fleet.Notice) []fleet.Notice {
	all := append([]fleet.Notice{}, more...)
	for _, n := range v.Notices {
		if n.Severity != fleet.Info {
			all = append(all, n)
		}
	}
	rank := map[fleet.Severity]int{fleet.Error: 0, fleet.Warning: 1, fleet.Info: 2}
	slices.SortStableFunc(all, func(a, b fleet.Notice) int { return cmp.Compare(rank[a.Severity], rank[b.Severity]) })
	return all
}

// troubleAhead is what would stop an operator where nothing is sharded yet. One that is
// stopped so stores no settings, and without a count the install has not been judged.
func (v View) troubleAhead() []fleet.Notice {
	if v.Count > 0 || v.Blocked || v.Drained || v.Snapshot.Record.Entries[fleet.SettingsEntry] != "" {
		return nil
	}
	settings := v.Settings
	settings.Shards, settings.Preview = 1, true
	preview := fleet.NewDecider(settings).Step(v.Now, v.Snapshot)
	if !preview.Blocked {
		return nil
	}
	// Other warnings may only follow from the count that was assumed.
	return slices.DeleteFunc(preview.Notices, func(n fleet.Notice) bool {
		return n.Severity != fleet.Error && n.Reason != fleet.ReasonStrayKeys ||
			slices.ContainsFunc(v.Notices, func(said fleet.Notice) bool { return said.Problem == n.Problem })
	})
}

func (v View) attention(more []fleet.Notice) []fleet.Notice {
	if v.Source == nil && len(v.Shards) == 0 {
		// Most likely the namespace is wrong, and all else would only follow from that.
		return v.problems()
	}
	for _, key := range slices.Sorted(maps.Keys(v.Survey.Uncontrolled)) {
		what, fix := v.noController(key, v.allPinned(key))
		more = append(more, notice(fleet.Error, "NoController",
			fmt.Sprintf("no live controller for %s: %s", plural(v.Survey.Uncontrolled[key], "release"), what), fix))
	}
	for _, sh := range v.Shards {
		if a := v.Survey.On(sh.Key); sh.Health.Alive && sh.Workers > 0 && a.Busy >= sh.Workers {
			more = append(more, notice(fleet.Warning, "WorkersHeld",
				fmt.Sprintf("all workers of %s are held, most by %s", sh.Key, v.hog(sh.Key)),
				"if this lasts, the other groups move away; to end it, mend or suspend that group's stuck releases"))
		}
	}
	if n, ok := v.operatorTrouble(); ok {
		more = append(more, n)
	}
	// Remarks on the source's manifest are for plan: they would stand here for ever.
	return slices.DeleteFunc(v.problems(more...), func(n fleet.Notice) bool { return n.Remark })
}

// allPinned reports whether every release with a shard's key is pinned to it.
func (v View) allPinned(key string) bool {
	pins := 0
	for _, r := range v.Plan.Pins {
		if r.Key == key {
			pins++
		}
	}
	return pins == v.Survey.On(key).Releases
}

// noController says why nothing reconciles releases with a key, and what to do.
func (v View) noController(key string, pinned bool) (what, fix string) {
	move := v.wayOut(key, pinned)
	describe := func(name string) string {
		return fmt.Sprintf("kubectl -n %s describe deployment/%s", v.Settings.Namespace, name)
	}
	switch sh := v.Shard(key); {
	case key == "" && v.Source == nil:
		return "there is no main controller", "install Flux, or pass --flux-namespace"
	case key == "":
		return "the main controller is not Ready", "see " + describe(v.Source.Deployment.Name)
	case sh != nil && sh.Foreign:
		return key + " is not ours, and shows no sign of life", "see " + describe(sh.Deployment.Name)
	case sh != nil && sh.Deployment != nil && sh.State == fleet.Quarantine:
		return key + " holds a quarantined release, and shows no sign of life", "that release stays until its spec changes; see " + describe(sh.Deployment.Name)
	case sh != nil && sh.Deployment != nil:
		return key + " shows no sign of life", move + "; see " + describe(sh.Deployment.Name)
	case v.Scope.Owns(key) || v.Scope.Adopts(key):
		return fmt.Sprintf("nothing watches the key %q", key), move
	default:
		return fmt.Sprintf("nothing watches the key %q", key), "remove their label " + shard.KeyLabel + ", or name that key in --adopt-keys"
	}
}

// wayOut says how releases leave a key that nothing reconciles.
func (v View) wayOut(key string, pinned bool) string {
	switch {
	case pinned:
		return "a pin never moves: remove the label " + shard.KeyLabel + " where it is declared, or bring the shard back"
	case v.Paused && !v.Scope.Adopts(key):
		return "nothing moves until you run flux-sharder resume"
	default:
		return "unless pinned, they are moved by a running operator once a live shard can take them"
	}
}

// hog names the group that holds most of a shard's workers.
func (v View) hog(key string) string {
	busy := map[string]int{}
	for _, r := range v.Snapshot.Releases.List() {
		if r.Key == key && v.View.Classify(r, v.Now).Busy() {
			busy[v.Scope.GroupBy.Group(r)]++
		}
	}
	if len(busy) == 0 {
		return "nobody"
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(busy)), func(a, b string) int { return cmp.Compare(busy[a], busy[b]) })
}

// operatorTrouble can tell that no operator runs only by its absent settings or its Lease.
func (v View) operatorTrouble() (fleet.Notice, bool) {
	if v.Snapshot.Record.Entries[fleet.SettingsEntry] == "" {
		return notice(fleet.Info, "NoOperator", "no operator is sharding namespace "+v.Settings.Namespace,
			"see what one would do with flux-sharder plan --shards=N"), true
	}
	known, alive := v.Snapshot.Leader(v.Now)
	return notice(fleet.Warning, "OperatorDown", "no replica of the operator holds its Lease: the shards run on, but nothing is placed or moved",
		"see the operator's pods and their logs"), known && !alive
}
