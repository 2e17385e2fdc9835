package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// whereabouts says who runs the releases after a drain of all shards.
func whereabouts(view *fleet.Decision) string {
	if view.Inventory.MainMissing {
		return "flux-sharder's shards are gone; there is no main controller, " +
			"so nothing reconciles the {object}s until Flux is installed again"
	}
	return "flux-sharder's shards are gone, and their {object}s are with the main controller"
}

// adviseOnSelector names the last step of leaving. No object shows a manifest that declares the key which it had
// anyway, so that key can return at any later apply.
func (d *drain) adviseOnSelector(view *fleet.Decision) {
	inv := view.Inventory
	if inv.MainMissing || inv.Main == nil || inv.MainWatches(object.DefaultPool.Key(0)) {
		return
	}
	const advice = "A manifest that declares a key writes it back at its next apply, " +
		"and the main {program} then ignores that {object}.\n" +
		"If you remove flux-sharder, take %s out of that controller's --watch-label-selector afterwards, " +
		"or check after a full sync that this lists nothing:\n" +
		"  kubectl get {resource} --all-namespaces --selector=%[1]s"
	d.sayf("%s", d.kind.Say.Sprintf(advice, object.KeyLabel))
}

const keptAlive = "these {object}s keep their shards alive: " +
	"to end a pin, remove the label " + object.KeyLabel + " where its manager declares it"

// keepShardsAlive reports whether any of the objects has a shard, or would have no controller without one.
func keepShardsAlive(view *fleet.Decision, fixed []*object.Object) bool {
	return !view.Inventory.MainMissing && slices.ContainsFunc(fixed, func(o *object.Object) bool {
		sh := view.Inventory.Shard(o.Key)
		return sh != nil && sh.Deployment != nil || !view.Inventory.MainWatches(o.Key)
	})
}

// sayFixed names the releases that no drain moves.
func (d *drain) sayFixed(view *fleet.Decision, fixed []*object.Object) {
	for _, r := range fixed {
		if view.Placement.Scope.Pinned(r) {
			d.sayf("%s is pinned to %s by the field manager %q%s", r.ID, r.Key, r.DeclaredBy, lacksController(view, r))
		} else {
			d.sayf("%s is quarantined on %s: it would crash the main controller too, so change its spec or suspend it", r.ID, r.Key)
		}
	}
}

func lacksController(view *fleet.Decision, o *object.Object) string {
	if sh := view.Inventory.Shard(o.Key); sh != nil && sh.Deployment != nil || view.Inventory.MainWatches(o.Key) {
		return ""
	}
	return ", and has no controller"
}

// unclaimed reports whether a record has no claims. Without them an undo could not bring those releases back.
func unclaimed(r snapshot.Record) bool { return len(fleet.Recall(r).Claimed) == 0 }

// warnOfForeignKeys names the releases that a drain has left with someone else's shards.
func (d *drain) warnOfForeignKeys(view *fleet.Decision) {
	for _, key := range slices.Sorted(maps.Keys(view.Survey.Activity)) {
		if view.Inventory.Main != nil && view.Placement.Scope.Disowns(key) && !view.Inventory.Main.Watches(key) {
			d.sayf("warning: %ss with the key %q, which is not ours, were left alone and still need their own controller: %d",
				d.kind.Say.Object, key, view.Survey.On(key).Objects)
		}
	}
}

// warnOfAdoptedKeys prints a selector under which the main controller also runs the
// releases with a placeholder key, and none that another controller does.
func (d *drain) warnOfAdoptedKeys(view *fleet.Decision) {
	keys := view.Placement.Scope.AdoptKeys
	if view.Inventory.Main == nil || !slices.ContainsFunc(keys, func(key string) bool { return !view.Inventory.Main.Watches(key) }) {
		return
	}
	others := map[string]bool{object.DefaultPool.Key(0): true}
	for _, sh := range view.Inventory.Shards {
		others[sh.Key] = true
	}
	for key := range view.Survey.Activity {
		others[key] = true
	}
	maps.DeleteFunc(others, func(key string, _ bool) bool {
		return key == object.MainKey || key == object.EmptyKey || view.Placement.Scope.Adopts(key)
	})
	selector := fmt.Sprintf("%s notin (%s)", object.KeyLabel, strings.Join(slices.Sorted(maps.Keys(others)), ","))
	if rest := view.Placement.Scope.Main.String(); rest != "" {
		selector += "," + rest
	}
	d.sayf("warning: Git or charts will set the key %s again, and without flux-sharder nothing reconciles those %ss.\n"+
		"Give the main controller this flag, which covers them:\n  --watch-label-selector=%s",
		strings.Join(keys, " or "), d.kind.Say.Object, selector)
}
