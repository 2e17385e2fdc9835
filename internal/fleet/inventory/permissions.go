package inventory

import (
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
)

// These are what each state of the install leaves room for.
const (
	// While the main controller is stopped, the shards follow it and nothing moves.
	whileParked = shards.Fence | shards.Stop
	// The main controller would run our objects too, so keys come off and nothing else changes.
	whileOverlapped = whileParked | shards.Start | shards.Rescue | shards.HandBack
	// The main controller is unknown or too old, so objects move only between the shards that there are.
	withoutMain = whileParked | shards.Start | shards.Move
	// The main Deployment is gone or cannot be cloned, so the shards are used and none is changed.
	withoutTemplate = withoutMain | shards.Admit | shards.Place | shards.Rescue
	// A pause leaves only what stops nothing that runs, and moves nothing that is installed.
	whilePaused = shards.Admit | shards.Fence | shards.Start | shards.Create
)

// judgeInstall sets what is possible in a pool, and reports everything that is wrong with the install.
func (inv *Inventory) judgeInstall(now time.Time, pool *shards.Pool, in *install) {
	problems := inv.weigh(pool, in)
	var overlap []events.Event
	if in.main != nil {
		overlap = in.main.CheckSelector(keysInUse(pool))
	}
	inv.report(problems...)
	inv.report(overlap...)
	inv.Overlap = inv.Overlap || len(overlap) > 0
	pool.Blocked = len(problems)+len(overlap) > 0

	sharded := pool.Has((*shards.Shard).Managed)
	switch {
	case inv.MainGone && inv.Drained:
		pool.Possible = shards.Everything
	case inv.MainGone && sharded:
		pool.Parked = true
		pool.Possible = whileParked
		inv.report(inv.Say.MainGone(inv.Settings.Namespace))
	case in.main != nil && !in.tooOld:
		inv.judgeUsableMain(now, pool, len(overlap) > 0, len(problems) > 0)
	case sharded && len(overlap) == 0:
		pool.Possible = withoutMain
	}
}

func (inv *Inventory) judgeUsableMain(now time.Time, pool *shards.Pool, overlaps, lacksTemplate bool) {
	oldPod := inv.oldMainPod(now, pool)
	switch {
	case overlaps && (!inv.Settings.Preview || lacksTemplate):
		pool.Overlapped = true
		pool.Possible = whileOverlapped
	case shards.ScaledToZero(inv.Main.Deployment):
		pool.Parked = true
		pool.Possible = whileParked
	case !overlaps && oldPod != "":
		// Nothing is possible until that pod has gone.
		inv.report(inv.Say.MainRollingOut(inv.Main.Deployment, oldPod))
	case lacksTemplate:
		pool.Possible = withoutTemplate
	default:
		pool.Possible = shards.Everything
	}
}

// restrict completes a pool's permissions with what a rival, a drain and a pause take away.
func (inv *Inventory) restrict(pool *shards.Pool) {
	pool.Only = inv.Settings.Only
	pool.Blocked = pool.Blocked || inv.Yielding
	if inv.Yielding && !inv.Settings.Preview {
		pool.Possible = 0
		pool.Parked = false
		pool.Overlapped = false
	}
	// What a drain has to leave keeps the template that it has.
	if pool.Template == nil || inv.Drained || pool.Only != "" {
		pool.Possible &^= shards.Roll
	}
	pool.Allowed = pool.Possible
	if inv.Paused {
		pool.Allowed &= whilePaused
	}
}

// weigh reports the install's warnings, and returns those of its problems that matter to a pool.
func (inv *Inventory) weigh(pool *shards.Pool, in *install) []events.Event {
	if pool.Count == 0 && in.main != nil && in.missingSince.IsZero() && !in.tooOld {
		// Handing back needs no template.
		return nil
	}
	cloned := in.clones[pool.Name]
	for _, warning := range cloned.warnings {
		warning.Remark = true
		inv.report(warning)
	}
	return slices.Concat(in.problems, cloned.problems)
}

// keysInUse returns the keys of a pool that the main controller must not watch.
func keysInUse(pool *shards.Pool) []string {
	var keys []string
	for _, sh := range pool.Shards {
		if pool.Count > 0 && sh.Ours() && (sh.Wanted || sh.Managed()) {
			keys = append(keys, sh.Key)
		}
	}
	return keys
}

// oldMainPod names a pod of the main controller that overlaps a pool's shards although its template no longer does.
func (inv *Inventory) oldMainPod(now time.Time, pool *shards.Pool) string {
	main := inv.workloads.readings[inv.Main.Deployment.UID]
	for _, p := range inv.workloads.pods {
		// A shard made by hand may have the main controller's pod labels, but names its keys.
		if main.runs(p) && len(p.keys) == 0 && !p.overdue(now) && slices.ContainsFunc(keysInUse(pool), p.watches) {
			return p.Name
		}
	}
	return ""
}
