package simulation

import (
	"math"
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

// This file is a tenant that writes anything it can to its own objects. It cannot write a status, or apply outside its namespace.

const hostileNamespace = "hostile"

var hostileKeys = []string{
	"", "shard0", "shard1", "shard3", "shard99", "data-shard0", "data-shard1", "gone-shard0", "blue", "main",
	"handover-from-main", "handover-from-shard0", "handover-from-data-shard1", "handover-from-_x", "handover-from-handover-from-shard1",
}

// addHostile installs the tenant's objects.
func (w *world) addHostile() (own []int) {
	for range 3 {
		index := w.createIn(hostileNamespace)
		w.objects[index].manifests = nil
		own = append(own, index)
	}
	w.setTier(hostileNamespace, "")
	w.settle(1)
	return own
}

// misbehave makes one write.
func (w *world) misbehave(index int) {
	o, other := w.objects[index], w.objects[w.rng.IntN(len(w.objects))].current.ID
	switch w.rng.IntN(8) {
	case 0, 1:
		if w.untouched(index) {
			w.giveKey(index, hostileKeys[w.rng.IntN(len(hostileKeys))], w.oneIn(2))
		}
	case 2:
		w.logf("%s aims at a system namespace, and depends on %s", o.current.ID, other)
		w.respec(index, func(r *document) {
			r.target = []string{systemNamespace, fluxNamespace, other.Namespace}[w.rng.IntN(3)]
			r.dependsOn = []object.ID{other}
			r.healthChecks = []object.ID{other}
		})
	case 3:
		w.mend(index)
	case 4:
		w.setLabel(index, []string{tierLabel, sizeLabel}[w.rng.IntN(2)], w.anyValue())
	case 5:
		w.logf("%s gets a URL as the name of its source", o.current.ID)
		o.misnamed = w.until(2*time.Minute, "its source is not found")
		w.respec(index, func(r *document) {
			r.source = kinds.SourceRef{Kind: "OCIRepository", Name: "http://source-controller/app"}
		})
	case 6:
		o.unfetchable = w.until(2*time.Minute, "its own artifact server is down")
		o.slowUntil = o.unfetchable
		o.download = w.upTo(time.Minute)
		w.respec(index, func(r *document) { r.source = kinds.SourceRef{Kind: "ExternalArtifact", Name: "mine"} })
	default:
		o.takes = w.upTo(2 * time.Minute)
		w.respec(index, func(*document) {})
	}
}

// mend gives an object a plain spec again.
func (w *world) mend(index int) {
	w.respec(index, func(r *document) {
		r.target = ""
		r.dependsOn = nil
		r.healthChecks = nil
	})
}

// checkBystander is called with each move while only the tenant makes trouble.
func (w *world) checkBystander(move handover.Move, visited map[string]bool) {
	from := move.Object.Key
	switch {
	case move.Object.Namespace == hostileNamespace, move.Reason == handover.PutBack:
	case move.Reason != handover.Isolation:
		w.failf("%s is moved for the reason %s because of another tenant", move.Object.ID, move.Reason)
	case !visited[from] && w.now.Sub(w.fled) > time.Minute:
		w.failf("%s flees from %s, where that tenant never was", move.Object.ID, from)
	default:
		// Those that flee can crowd the next shard for a while.
		w.fled = w.now
	}
}

func TestTenantMovesNoOtherTenantsObjectExceptOutOfItsWay(t *testing.T) {
	simulate(t, 10, func(w *world) {
		// Evening out the load is a reason of its own, which any new object gives.
		w.settings.Policy.Threshold = math.Inf(1)
		w.quickReruns = true
		w.noDeletions = true
		w.populate(2 + w.rng.IntN(2))
		w.divide()
		own := w.addHostile()
		others := slices.DeleteFunc(slices.Clone(w.objects), func(o *item) bool { return o.current.Namespace == hostileNamespace })
		pods, visited := w.podNames(w.shards), map[string]bool{}
		w.eachMove = func(move handover.Move) { w.checkBystander(move, visited) }
		w.run(5*time.Minute, func() {
			w.misbehave(own[w.rng.IntN(len(own))])
			for _, index := range own {
				visited[w.objects[index].current.Key] = true
			}
			// The others are reconciled as ever, which shows that their controllers can download.
			w.wake(slices.Index(w.objects, others[w.rng.IntN(len(others))]))
		})
		if w.blamed != "" {
			w.failf("%s was found unable to download", w.blamed)
		}
		if after := w.podNames(w.shards); !slices.Equal(pods, after) {
			w.failf("the pods %q have become %q", pods, after)
		}
	})
}
