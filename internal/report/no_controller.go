package report

import (
	"fmt"
	"slices"
	"strings"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// allPinned reports whether every release with a shard's key is pinned to it.
func (v view) allPinned(key string) bool {
	pins := 0
	for _, r := range v.Placement.Pins {
		if r.Key == key {
			pins++
		}
	}
	return pins == v.Survey.On(key).Objects
}

// noController says why nothing reconciles releases with a key, and what to do.
func (v view) noController(key string, pinned bool) (what, fix string) {
	move := v.wayOut(key, pinned)
	switch sh := v.Inventory.Shard(key); {
	case slices.ContainsFunc(v.Survey.InTransit, func(o *object.Object) bool { return object.TransitKey(o.Key) == key }):
		return fmt.Sprintf("a move has got no further than the key %q", key),
			"a running operator ends it within two Lease durations; " +
				"without one, run flux-sharder drain --all, or drain the shard that it left and undo that"
	case key == object.MainKey && v.Inventory.Main == nil:
		return "there is no main controller", "install Flux, or pass --flux-namespace"
	case key == object.MainKey:
		return v.mainTrouble()
	case sh != nil && (!sh.Ours() || sh.Deployment != nil):
		return v.whyShardIsSilent(sh, move)
	case v.Placement.Scope.Owns(key) || v.Placement.Scope.Adopts(key):
		return fmt.Sprintf("nothing watches the key %q", key), move
	default:
		return fmt.Sprintf("nothing watches the key %q", key),
			"remove their label " + object.KeyLabel + ", or name that key in --" + v.say.Flag("adopt-keys")
	}
}

// mainTrouble gives the answer of noController for a main controller that exists.
func (v view) mainTrouble() (what, fix string) {
	main := v.Inventory.Main
	switch {
	case shards.ScaledToZero(main.Deployment):
		return "the main controller is scaled to zero", "scale it up again"
	case main.Deployment.Status.ReadyReplicas == 0:
		return strings.TrimSuffix("the main controller is not Ready: "+v.Inventory.MainTrouble, ": "),
			"see " + events.DescribePods(main.Deployment)
	default:
		return strings.TrimSuffix("the main controller does not lead: "+v.Inventory.MainTrouble, ": "),
			"see " + events.Logs(main.Deployment, main.Container)
	}
}

// whyShardIsSilent gives the answer of noController for a shard that has a Deployment, or is someone else's.
func (v view) whyShardIsSilent(sh *shards.Shard, move string) (what, fix string) {
	switch key := sh.Key; {
	case !sh.Ours() && sh.Deployment == nil:
		return key + " is run by a pod that is not ours, and shows no sign of life", "see the pods in namespace " + v.Settings.Namespace
	case !sh.Ours():
		return key + " is not ours, and shows no sign of life", "see " + events.Describe(sh.Deployment)
	case sh.Reason == shards.ReasonQuarantine:
		return v.say.Sprintf("%s holds a quarantined {object}, and shows no sign of life", key),
			v.say.Sprintf("that {object} stays until its spec changes; see %s", events.Describe(sh.Deployment))
	case sh.Holder() == snapshot.FenceHolder:
		return key + " was found dead, and is fenced until it has been emptied", move + "; " + sh.Diagnosis(v.Now, v.say)
	default:
		return key + " shows no sign of life", move + "; " + sh.Diagnosis(v.Now, v.say)
	}
}

// wayOut says how releases leave a key that nothing reconciles.
func (v view) wayOut(key string, pinned bool) string {
	switch {
	case pinned:
		return "a pin never moves: remove the label " + object.KeyLabel + " where it is declared, or bring the shard back"
	case v.Inventory.Paused && !v.Placement.Scope.Adopts(key):
		return "nothing moves until you run flux-sharder resume"
	case v.abandoned():
		return "no operator is left to move them: " + v.handBack()
	default:
		return "they are moved by a running operator once a live shard can take them"
	}
}
