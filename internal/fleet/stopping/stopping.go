// Package stopping says which shards' pods could stop without aborting anything, and which have been waited for long
// enough. It is the one judge of that, be the stop for a roll, to empty a shard, or after the main controller.
package stopping

import (
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Memory is since when each shard's pod has had to go.
type Memory struct{ waits map[string]wait }

type wait struct {
	since time.Time
	// objects is how many objects the shard had at the last look.
	objects int
}

// Check fills in each shard's Stop. queued holds the pools whose rollout waits for another pool's.
// It returns the keys whose metrics are wanted soon.
func (m *Memory) Check(now time.Time, inv *inventory.Inventory, queued map[object.Pool]bool) map[string]bool {
	waits := map[string]wait{}
	wanted := map[string]bool{}
	lease := inv.LongestLease()
	for _, sh := range inv.Shards {
		replaced := podMustGo(inv, sh, queued[sh.Pool.Name])
		// A shard that was stopped in vain gets the whole wait again.
		if (replaced || emptiesOnlyByAbsence(sh)) && !sh.Stopped() && sh.Pool.Allows(shards.Stop, sh.Key) {
			waits[sh.Key] = m.continueWait(now, sh)
			sh.Stop.Waited = now.Sub(waits[sh.Key].since)
		}
		wanted[sh.Key] = replaced || needsAnswer(sh)
		if sh.Activity.Active == 0 {
			sh.Stop.Overdue = overdue(now, sh, lease)
			sh.Stop.Idle = sh.Stop.Overdue || idle(sh)
			sh.Stop.AwaitsAnswer = answers(sh) && !sh.Answer.Fresh
		}
	}
	m.waits = waits
	return wanted
}

// continueWait begins the wait anew for as long as objects still leave a shard that is being emptied.
func (m *Memory) continueWait(now time.Time, sh *shards.Shard) wait {
	last, waiting := m.waits[sh.Key]
	objects := sh.Activity.Objects
	if !waiting || sh.LosesWork() && objects < last.objects {
		return wait{since: now, objects: objects}
	}
	return wait{since: last.since, objects: objects}
}

// podMustGo reports whether a pod of the shard is to be replaced or taken away. No roll is due during another's trial.
func podMustGo(inv *inventory.Inventory, sh *shards.Shard, queued bool) bool {
	trial := sh.Pool.Has(func(other *shards.Shard) bool { return other.OnTrial() && other.Current })
	rolls := !sh.Current && !trial && !queued && sh.Pool.Possible.Has(shards.Roll)
	return sh.Managed() && (rolls || sh.Pool.Parked || inv.MainGone || sh.Pods > 1)
}

// emptiesOnlyByAbsence reports whether a shard may have to stop for its objects to leave.
// It does not while that would leave an object which cannot move yet without a controller.
func emptiesOnlyByAbsence(sh *shards.Shard) bool {
	return sh.LosesWork() && sh.Departures.NeedProof && !sh.Departures.HeldByDestination
}

// needsAnswer reports whether a move, a failure or the pressure on a shard depends on what it says next.
func needsAnswer(sh *shards.Shard) bool {
	full := sh.Concurrent > 0 && max(sh.Activity.Busy, sh.Workers().Active) >= sh.Concurrent
	moves := sh.Departures.NeedProof || sh.Departures.NeedAnswer
	return moves || full || sh.Activity.Fetching > 0 || sh.Reason == shards.ReasonStalled
}

// answers reports whether a shard has a process whose metrics may yet be read.
func answers(sh *shards.Shard) bool { return sh.Answer != nil && sh.Answer.Refusal == "" }

// idle reports whether a shard that shows no action says that no worker is busy. If it cannot say, no object may be unclear.
func idle(sh *shards.Shard) bool {
	if !answers(sh) {
		return sh.Activity.Unclear == 0
	}
	return sh.Answer.Fresh && sh.Workers().Active == 0
}

// overdue reports whether a shard has been waited for long enough. That is as long as a move by answer can take, unless
// work that no object shows may be running. A reconcile which the shard says to be long is waited for however long it takes.
func overdue(now time.Time, sh *shards.Shard, lease time.Duration) bool {
	outOfPatience := sh.Stop.Waited >= timing.Patience(lease)
	switch {
	case sh.Stop.Waited < timing.Transit(lease):
		return false
	case sh.Answer == nil:
		return true
	case sh.MetricsUnreachable != "":
		// An uninstall or a prune shows only as an object that seems to hold a worker.
		return hasHook(sh) || sh.Activity.Busy == 0 || outOfPatience
	case !sh.Answer.Fresh:
		return false
	case sh.Workers().Active == 0:
		return true
	default:
		return outOfPatience && now.Sub(sh.Answer.Quiet) < timing.Transit(lease)
	}
}

// hasHook reports whether a shard's pod waits for its workers by itself. Those of others, and of earlier releases, do not.
func hasHook(sh *shards.Shard) bool {
	return sh.Controller != nil && sh.Controller.WaitsForWorkers && !sh.Pool.Template.LacksShell()
}
