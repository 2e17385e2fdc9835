package inventory

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// Watchers returns the Deployments that select a key.
func (inv *Inventory) Watchers(key string) []*appsv1.Deployment {
	var found []*appsv1.Deployment
	for _, w := range inv.workloads.deployments {
		if w.watches(key) {
			found = append(found, w.Deployment)
		}
	}
	return found
}

// Others returns the selectors by which other controllers than the main one pick objects that have no key.
func (inv *Inventory) Others() []labels.Selector {
	var all []labels.Selector
	for _, w := range inv.workloads.deployments {
		if inv.Main == nil || !w.watches(object.MainKey) {
			continue
		}
		terms := w.controller.OtherRequirements()
		if len(terms) > 0 && w.controller.ShardSelector("") != inv.Main.ShardSelector("") {
			all = append(all, labels.NewSelector().Add(terms...))
		}
	}
	return all
}

// stranger returns a Deployment that is not ours, and that may run any key.
func (inv *Inventory) stranger() (workload, bool) {
	for _, w := range inv.workloads.deployments {
		if !w.unknown() || shards.ScaledToZero(w.Deployment) && w.Status.Replicas == 0 {
			continue
		}
		if _, ours := inv.Settings.ownPool(w.Deployment); !ours {
			return w, true
		}
	}
	return workload{}, false
}

// Unsure reports whether a key that has no shard of ours may have another controller.
func (inv *Inventory) Unsure() bool {
	_, found := inv.stranger()
	return found
}

// OnlyWatcher reports whether no Deployment but the shard's own selects its key.
func (inv *Inventory) OnlyWatcher(sh *shards.Shard) bool {
	other := func(d *appsv1.Deployment) bool { return d != sh.Deployment }
	return !inv.MainWatches(sh.Key) && !slices.ContainsFunc(inv.Watchers(sh.Key), other)
}

// Unwatched reports whether no controller, nor what is left of one, selects a key.
func (inv *Inventory) Unwatched(key string) bool {
	// A wanted shard's Deployment may exist before our cache shows it.
	if sh := inv.Shard(key); sh != nil && !scaledAway(sh) && (sh.Deployment != nil || sh.Wanted && sh.Pool.InOrder()) {
		return false
	}
	if slices.ContainsFunc(inv.workloads.pods, func(p process) bool { return p.watches(key) }) {
		return false
	}
	for _, d := range inv.Watchers(key) {
		if !slices.ContainsFunc(inv.Shards, func(sh *shards.Shard) bool { return sh.Deployment == d && scaledAway(sh) }) {
			return false
		}
	}
	return true
}

// scaledAway reports whether a shard's Deployment has carried out a stop. One that we
// retire cannot be fenced, so whoever scales it to zero frees what it left marked.
func scaledAway(sh *shards.Shard) bool {
	d := sh.Deployment
	stopped := sh.Stopped() || sh.Ownership == shards.Retiring && shards.ScaledToZero(d)
	return stopped && d.Status.ObservedGeneration >= d.Generation && d.Status.Replicas == 0
}

// AtWork reports whether a live controller watches a key at this moment. It needs the shards' Health.
func (inv *Inventory) AtWork(key string) bool {
	if inv.MainReady && inv.MainWatches(key) {
		return true
	}
	if sh := inv.Shard(key); sh != nil {
		return sh.Health.Alive
	}
	return slices.ContainsFunc(inv.Watchers(key), func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas > 0 })
}

// Controlled reports whether a live controller watches a key, or is only being replaced in a rollout.
func (inv *Inventory) Controlled(now time.Time, key string) bool {
	sh := inv.Shard(key)
	return sh != nil && sh.BetweenPods(now) || inv.AtWork(key)
}
