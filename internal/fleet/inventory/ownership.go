package inventory

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// ownKey returns the key in a pool that we run a Deployment for, if we do.
func (s *Settings) ownKey(pool object.Pool, d *appsv1.Deployment) (string, bool) {
	manager, labelled := d.Labels[clone.ManagedByLabel]
	_, stored := d.Annotations[shards.StoredAnnotation]
	if manager != object.Manager && (labelled || !stored) {
		return "", false
	}
	if key, ok := strings.CutPrefix(d.Annotations[shards.AdoptedAnnotation], d.Name+"="); ok && pool.Has(key) {
		return key, true
	}
	return s.Program.KeyOfName(pool, d.Name)
}

// ownPool returns the pool in which a Deployment is a shard of ours, if it is one.
func (s *Settings) ownPool(d *appsv1.Deployment) (object.Pool, bool) {
	key, adopted := strings.CutPrefix(d.Annotations[shards.AdoptedAnnotation], d.Name+"=")
	if !adopted {
		key = strings.TrimPrefix(d.Name, s.Program.ShardName(""))
	}
	pool := object.PoolOf(key)
	_, ours := s.ownKey(pool, d)
	return pool, ours
}

// StandingPools returns those in which one of the Deployments is a shard of ours.
func (s *Settings) StandingPools(deployments []appsv1.Deployment) object.Pools {
	var pools object.Pools
	for i := range deployments {
		if pool, ours := s.ownPool(&deployments[i]); ours && !slices.Contains(pools, pool) {
			pools = append(pools, pool)
		}
	}
	return pools
}

// ServedPools returns those that have a Service of ours. A pool gets that before its first shard.
func (s *Settings) ServedPools(services []corev1.Service) object.Pools {
	var pools object.Pools
	for i := range services {
		prefix, named := strings.CutSuffix(services[i].Name, s.Program.ServiceName(object.DefaultPool))
		if named && strings.HasSuffix(prefix, "-") && services[i].Labels[clone.ManagedByLabel] == object.Manager {
			pools = append(pools, object.Pool(prefix))
		}
	}
	return pools
}

// StandingCount returns the count that the Deployments of a pool's shards show.
func (s *Settings) StandingCount(pool object.Pool, deployments []appsv1.Deployment) int {
	count := 0
	for i := range deployments {
		d := &deployments[i]
		key, ours := s.ownKey(pool, d)
		if !ours {
			key, _ = s.Program.KeyOfName(pool, d.Name)
		}
		index, numbered := pool.Index(key)
		_, surplus := d.Annotations[shards.SurplusAnnotation]
		if numbered && !surplus && index < clone.Max {
			count = max(count, index+1)
		}
	}
	return count
}

// ownershipOf says whose a Deployment is, and for which keys of a pool it stands.
func (inv *Inventory) ownershipOf(pool *shards.Pool, w workload) (shards.Ownership, []string) {
	declared := clone.DeclaredBy(w.Deployment) != ""
	if key, ok := inv.Settings.ownKey(pool.Name, w.Deployment); ok && !declared {
		return shards.Owned, []string{key}
	}
	switch {
	case w.unknown(), inv.Main == nil && len(w.keys) == 0:
		return shards.NotOurs, nil
	case declared || !inv.mayTakeOver(pool, w):
		return shards.NotOurs, keysBlockedBy(pool, w)
	case len(w.keys) == 1 && pool.Name.Has(w.keys[0]):
		return shards.Adopting, w.keys
	case pool.Name != object.DefaultPool:
		return shards.NotOurs, keysBlockedBy(pool, w)
	default:
		return shards.Retiring, w.keys
	}
}

// mayTakeOver reports whether someone else's Deployment is one that we were asked to take, and that a pool can.
func (inv *Inventory) mayTakeOver(pool *shards.Pool, w workload) bool {
	asked := inv.Settings.AdoptShards || w.Name == inv.Settings.LegacyShard
	if !asked || len(w.keys) == 0 || inv.Main == nil || w.unreadable != "" {
		return false
	}
	ofAnotherPool := func(key string) bool { return inv.Named.Has(key) && !pool.Name.Has(key) }
	return !slices.ContainsFunc(w.keys, ofAnotherPool)
}

// keysBlockedBy returns the keys of a pool that someone else's Deployment selects.
func keysBlockedBy(pool *shards.Pool, w workload) []string {
	if len(w.keys) > 0 {
		return slices.DeleteFunc(slices.Clone(w.keys), func(key string) bool { return !pool.Name.Has(key) })
	}
	var keys []string
	for i := range pool.Count {
		if key := pool.Name.Key(i); w.watches(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// reportForeign names each controller that we leave alone and might not have to.
func (inv *Inventory) reportForeign(pool *shards.Pool) {
	if pool.Count == 0 {
		return
	}
	for _, w := range inv.workloads.deployments {
		if w.overrides != "" {
			inv.report(inv.Say.KeyOverridden(w.Deployment, w.overrides))
		}
		if inv.Main != nil && w.UID != inv.Main.Deployment.UID {
			inv.reportController(pool, w)
		}
	}
}

func (inv *Inventory) reportController(pool *shards.Pool, w workload) {
	blocks := pool.Has(func(sh *shards.Shard) bool { return !sh.Ours() && sh.Wanted && sh.Deployment == w.Deployment })
	by := clone.DeclaredBy(w.Deployment)
	isShard := len(w.keys) > 0
	switch {
	case w.unreadable != "":
		inv.report(inv.Say.UnreadableController(w.Deployment, w.unreadable, w.selects()))
	case blocks && !isShard && w.controller != nil:
		inv.report(inv.Say.OverlappingController(w.Deployment, w.controller.SelectorText))
	case by != "" && (blocks || isShard && inv.Settings.AdoptShards):
		inv.report(inv.Say.ShardDeclared(w.Deployment, by))
	case blocks:
		inv.report(inv.Say.ForeignShard(w.Deployment, isShard && !inv.Settings.AdoptShards))
	}
}

// selects says which objects a controller runs, or is "" if that is unknown.
func (r reading) selects() string {
	if r.controller == nil || r.unknown() {
		return ""
	}
	return cmp.Or(r.controller.SelectorText, "everything")
}
