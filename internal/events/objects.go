package events

import (
	"fmt"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

const unpin = "remove the label " + object.KeyLabel +
	" where that manager declares it: in Git, or in the chart that made the {object}"

// MoveWaiting reports that an object is due to move, and waits for its controller to finish.
func (w Words) MoveWaiting(o *object.Object, to, reason, waitsFor string) Event {
	return w.event(Info, "MoveWaiting", nil,
		"%s moves from %s to %s (%s), and waits for %s", o.ID, object.Where(o.Key), object.Where(to), reason, waitsFor).
		about(o)
}

// MoveFailed reports that the API server refused to change an object's key.
func (w Words) MoveFailed(o *object.Object, to string, err error) Event {
	return w.event(Warning, "MoveFailed", nil, "cannot move %s to %s, and will keep trying: %v", o.ID, object.Where(to), err).
		about(o).
		fix(w.Sprintf("let flux-sharder change the label %s of this {object}", object.KeyLabel))
}

// KeyRestored reports that someone changed a key during an action, and the operator has put it back.
func (w Words) KeyRestored(o *object.Object, key string) Event {
	return w.event(Warning, "KeyRestored", nil,
		"the key of %s was changed while %s was running an action on it, and has been put back", o.ID, key).
		about(o).
		fix(w.Sprintf("leave the label %s to flux-sharder, or change it while the {object} is idle", object.KeyLabel))
}

// Suspected reports that an object was running when its shard crashed.
func (w Words) Suspected(o *object.Object, killed string) Event {
	return w.event(Warning, "ReleaseSuspected", nil,
		"%s was running when %s crashed: it is kept apart from its group until it has run without harm", o.ID, killed).
		about(o).
		fix(w.Sprintf("nothing, unless the shard keeps crashing: then look at this {object}'s {inputs}"))
}

// SuspectMoving reports that a suspect leaves its shard by itself.
func (w Words) SuspectMoving(o *object.Object, killed, to string) Event {
	return w.event(Info, "SuspectMoving", nil, "%s was running when %s crashed, so it moves by itself, to %s", o.ID, killed, to).
		about(o)
}

// SuspectCleared reports that a suspect has run without harm.
func (w Words) SuspectCleared(o *object.Object) Event {
	return w.event(Info, "SuspectCleared", nil, "%s is no longer a suspect, and rejoins its group", o.ID).about(o)
}

// Quarantined reports that a suspect was running at a second shard's crash, and stays there.
func (w Words) Quarantined(o *object.Object, killed, staysOn string) Event {
	return w.event(Warning, "ReleaseQuarantined", nil,
		"%s was running when %s crashed and again when %s did: it stays there alone", o.ID, killed, staysOn).
		about(o).
		fix(w.Sprintf("see whether its {inputs} need more than --{prefix}shard-memory-limit; " +
			"any change to its spec gives it another chance"))
}

// QuarantineLifted reports that a quarantined object has changed, and is tried again.
func (w Words) QuarantineLifted(o *object.Object) Event {
	return w.event(Info, "QuarantineLifted", nil, "%s has changed, and gets another chance", o.ID).about(o)
}

// PinIgnored reports that a group is pinned to a shard that does not exist.
func (w Words) PinIgnored(main deployment, group, key string) Event {
	return w.event(Warning, "PinIgnored", main,
		"group %s is pinned to %q, which is no shard of its pool: the pin is ignored", group, key).
		fix(w.Sprintf("correct --{prefix}pin or the namespace's annotation flux-sharder/pin, or raise --{prefix}shards"))
}

// PinInOtherPool reports that objects are pinned to a shard of another pool than their own.
func (w Words) PinInOtherPool(first *object.Object, pins []string) Event {
	return w.event(Error, ReasonPinInOtherPool, nil,
		"%s runs {object}s that its pool does not take, as they are pinned to it: %s", first.Key, Some(pins, 5)).
		about(first).
		fix(w.Sprintf(unpin))
}

// PinUnused reports that a --pin names no group and no namespace that is being sharded.
func (w Words) PinUnused(main deployment, names []string) Event {
	return w.event(Warning, "PinUnused", main, "no sharded {object} is in the pinned groups %s", Some(names, 5)).
		after(timing.Persistent).
		fix(w.Sprintf("correct the names in --{prefix}pin; flux-sharder explain shows the group of a {object}"))
}

// PoolMatchesNothing reports that a named pool takes no object.
func (w Words) PoolMatchesNothing(main deployment, pool, rule string) Event {
	return w.event(Warning, "PoolMatchesNothing", main,
		"pool %s takes no {object}: none that is in scope, and in no earlier pool, matches its %s", pool, rule).
		after(timing.Persistent).
		fix(w.Sprintf("check the labels with kubectl get namespaces --show-labels, and correct them or the pool; " +
			"flux-sharder explain shows the pool of a {object}"))
}

// KeyContested reports that someone keeps changing a key back or taking it off, and the operator has given way.
func (w Words) KeyContested(o *object.Object) Event {
	what := "keeps taking the key off " + o.String() + ": it stays with the main controller, and is tried again in an hour"
	if o.Key != object.MainKey {
		what = fmt.Sprintf("(%q) keeps writing the key %s back on %s: it is taken as a pin", o.DeclaredBy, o.Key, o.ID)
	}
	return w.event(Warning, "KeyContested", nil, "something %s", what).
		about(o).
		fix("have whatever writes it leave the label " + object.KeyLabel + " alone")
}

// PinWithoutShard reports that objects declare the key of a shard that does not exist.
func (w Words) PinWithoutShard(first *object.Object, pins []string) Event {
	return w.event(Warning, "PinWithoutShard", nil,
		"there is no %s, so nothing reconciles the {object}s pinned to it: %s", first.Key, Some(pins, 5)).
		about(first).
		fix(w.Sprintf(unpin + "; or raise --{prefix}shards"))
}

// ShardPinned reports that a shard cannot be emptied, because objects declare its key.
func (w Words) ShardPinned(shard deployment, key string, pins []string) Event {
	return w.event(Warning, "ShardPinned", shard,
		"%s cannot be emptied, because {object}s are pinned to it: %s", key, Some(pins, 5)).
		fix(w.Sprintf(unpin))
}

// MainNotReady reports that objects are due to return to a main controller that is not Ready, or does not hold its Lease.
func (w Words) MainNotReady(main deployment) Event {
	return w.event(Warning, ReasonMainNotReady, main,
		"{object}s are due to return to the main controller, and stay where they are until it is Ready and leads").
		fix("see why with " + Describe(main))
}

// MainDoesNotSelect reports that objects lose their key although the main controller will not select them.
func (w Words) MainDoesNotSelect(main deployment, selector string, names []string) Event {
	return w.event(Warning, "MainDoesNotSelect", main,
		"{object}s are leaving the shards that the main controller's selector %q does not match: %s", selector, Some(names, 5)).
		fix("if no other controller is meant to run them, change their labels or its --watch-label-selector")
}

// KeysOnlyMainWatches reports that some objects would have no controller once the main one's selector is mended.
func (w Words) KeysOnlyMainWatches(main deployment, keys []string) Event {
	return w.event(Warning, ReasonStrayKeys, main,
		"the main controller alone runs the {object}s with these keys, and with the new selector nothing would: %s", Some(keys, 5)).
		fix(w.Sprintf("before you change the selector, name those keys in --{prefix}adopt-keys, "+
			"or remove the label %s from those {object}s",
			object.KeyLabel))
}

// NoController reports, in status only, that no live controller watches some objects.
func (w Words) NoController(objects, why, fix string) Event {
	return w.event(Error, "NoController", nil, "no live controller for %s: %s", objects, why).fix(fix)
}

// Rebalancing reports that groups leave a shard to even out the load.
func (w Words) Rebalancing(shard deployment, key string, transfers []string) Event {
	return w.event(Info, "Rebalancing", shard, "%s has more than its share: moving %s", key, Some(transfers, 5))
}

// NeighboursMoving reports that groups leave a shard whose workers are all held by another.
func (w Words) NeighboursMoving(shard deployment, key string, transfers []string) Event {
	return w.event(Info, "NeighboursMoving", shard, "all workers of %s are held: moving %s", key, Some(transfers, 5))
}

// AllShardsSaturated reports that no shard has a free worker, so that no move would help.
func (w Words) AllShardsSaturated(main deployment, pool string) Event {
	return w.event(Warning, "AllShardsSaturated", main,
		"all workers of every shard of pool %s are held, so no move would help and none is made", pool).
		fix(w.Sprintf("raise --{prefix}shard-concurrent or --{prefix}shards; flux-sharder top says who holds the workers"))
}

// WorkersHeld reports, in status only, that all of a controller's workers are held just now.
func (w Words) WorkersHeld(name, group, fix string) Event {
	return w.event(Warning, "WorkersHeld", nil, "all workers of %s are held, most by %s", name, group).fix(fix)
}

// GroupTooLarge reports, in plan only, that one group is so large that no plan can be even.
func (w Words) GroupTooLarge(group string, size, total, shards int) Event {
	fix := "make the groups smaller with --{prefix}group-by={unit} or --{prefix}group-by=label:<key>"
	// With fewer than two shards there is nothing to fail over to.
	if even := total / size; even >= 2 {
		fix += fmt.Sprintf(", or use %d shards", even)
	}
	return w.event(Warning, "GroupTooLarge", nil,
		"group %s is too large to balance: it has %d of the %d {object}s, and an even shard would have %.0f",
		group, size, total, float64(total)/float64(shards)).
		fix(w.Sprintf(fix))
}
