package states

import (
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// View returns what the guard of the moves goes by, for as long as that may go on without a new decision.
// The Reconciler adds the fences that it has written, and closes the shards that it is about to stop.
// writers has the keys with a process that may still write. uncached means that the API server itself was read.
func View(
	now time.Time, inv *inventory.Inventory, answers map[string]handover.Answer, writers map[string]time.Time, uncached bool,
) *handover.View {
	view := &handover.View{
		Pools:       inv.Named,
		Lease:       inv.LongestLease(),
		Accepting:   map[string]bool{object.MainKey: mainTakesWork(inv)},
		Unwatched:   inv.Unwatched,
		MainWatches: inv.MainWatches,
		Uncached:    uncached,
		NeedsFence:  map[string]bool{},
		Writers:     writers,
		Answers:     answers,
		Until:       now.Add(timing.KeyWrite),
	}
	for _, sh := range inv.Shards {
		view.Accepting[sh.Key] = sh.TakesWork()
		view.NeedsFence[sh.Key] = sh.NeedsFence
	}
	return view
}

// mainTakesWork reports whether the main controller leads, or only our fence keeps it from that.
// A drain takes the keys off all the same when it is gone, for the sake of the next one.
func mainTakesWork(inv *inventory.Inventory) bool {
	if pool := inv.FirstInUse(); !pool.Parked && !pool.Possible.Has(shards.Rescue) {
		// The main controller is unknown, too old or being rolled out, or another operator is at work.
		return false
	}
	heldBack := inv.MainLease != nil && inv.MainLease.Fenced() && inv.Main.Deployment.Status.ReadyReplicas > 0
	return inv.MainReady || heldBack || inv.MainGone && inv.Drained
}
