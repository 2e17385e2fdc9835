package config

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
)

// A file of pools has limits because it is stored with the operator's settings, and a pool's name is part of other names.
const (
	maxPoolsBytes = 128 << 10
	maxPools      = 32
	maxPoolName   = 24
)

// poolResources are the resources that a pool can set outside its podPatch.
var poolResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// checkPoolNames checks that the pools are few enough, and that each has a known kind and a name of its own.
func (v *validator) checkPoolNames() {
	if v.pools == nil {
		return
	}
	if n := len(v.pools.Pools); n > maxPools {
		v.reject("--pools has %d pools: keep to %d", n, maxPools)
	}
	for i, p := range v.pools.Pools {
		k := v.flags.kindOf(p)
		isNamesake := func(other poolEntry) bool { return other.Name == p.Name && v.flags.kindOf(other) == k }
		switch {
		case !isPoolName(p.Name):
			v.reject("pool %d has the name %q: use up to %d lowercase letters, digits and dashes, with a letter first, such as data",
				i+1, p.Name, maxPoolName)
		case k == nil:
			v.reject("pool %s has the kind %q: write HelmRelease or Kustomization", p.Name, p.Kind)
		case slices.ContainsFunc(v.pools.Pools[:i], isNamesake):
			v.reject("two pools of %ss have the name %q: give each its own", k.kind.Say.Kind, p.Name)
		}
	}
}

func isPoolName(name string) bool {
	// The keys of such a pool would look like those of objects in transit.
	if strings.HasPrefix(name+"-", "handover-from-") {
		return false
	}
	return len(name) <= maxPoolName && len(validation.IsDNS1035Label(name)) == 0
}

// addPools adds the kind's pools to its settings. Each pool starts from the kind's flags, and not from the entry named default.
func (k *kindValidator) addPools(into *Kind) {
	fromFlags := into.Settings
	s := &into.Settings
	for _, p := range k.poolsOf(k.kindFlags) {
		pool := k.readPool(p, &fromFlags)
		rule := k.readRule(p, &fromFlags)
		selects := rule.Namespaces != nil || rule.Objects != nil
		switch {
		case rule.Pool == object.DefaultPool && selects:
			k.reject("pool default has a selector, but takes whatever no other pool does: "+
				"leave it out, or narrow what is sharded with %s", k.flag("namespace-selector"))
		case rule.Pool == object.DefaultPool:
			s.Clone = pool.Clone
			s.Shards = pool.Shards
			s.Auto = pool.Auto
			s.FallbackAfter = pool.FallbackAfter
			s.Policy.GroupBy = rule.GroupBy
			into.Sharded = into.Sharded || p.Shards != ""
		case !selects:
			k.reject("pool %s selects nothing in particular: give it a namespaceSelector or a selector, or name it default", p.Name)
		case p.Shards == "":
			k.reject("pool %s has no count: give it shards: 2, or auto", p.Name)
		default:
			s.Named = append(s.Named, pool)
			s.Policy.Rules = append(s.Policy.Rules, rule)
			s.Pools = append(s.Pools, rule.Pool)
		}
	}
	if len(s.Named) > 0 && !into.Sharded {
		k.rejectOmission("there are pools of %ss, and no count for the rest: "+
			"give %s, or shards in a pool named default; 0 leaves the rest with the main controller",
			k.kind.Say.Kind, k.flag(shardsFlag))
	}
}

// poolField names a field of a pool for a message.
func poolField(p poolEntry, name string) string { return "pool " + p.Name + ": " + name }

func (v *validator) poolSetting(p poolEntry, name, text string) setting {
	return setting{name: poolField(p, name), text: text, stored: v.stored.Has(poolsFlag)}
}

// readPool returns how many shards a pool has, and what they look like.
func (k *kindValidator) readPool(p poolEntry, fromFlags *fleet.Settings) fleet.Pool {
	pool := fleet.Pool{Clone: fromFlags.Clone, Shards: fromFlags.Shards, Auto: fromFlags.Auto}
	pool.Clone.Pool = object.NamedPool(p.Name)
	if p.Shards != "" {
		pool.Shards, pool.Auto = k.readCount(k.poolSetting(p, "shards", string(p.Shards)))
	}
	pool.Auto = k.readPoolLimits(p, pool.Auto)
	pool.Clone.Concurrent = p.Concurrent.or(fromFlags.Clone.Concurrent)
	if p.Concurrent != nil && (*p.Concurrent < 1 || *p.Concurrent > math.MaxInt32) {
		k.reject("%s=%d is not a number of workers: give 1 or more, or leave it out to inherit",
			poolField(p, "concurrent"), *p.Concurrent)
	}
	if p.FallbackAfter != "" {
		pool.FallbackAfter = k.readFallback(k.poolSetting(p, "fallbackAfter", string(p.FallbackAfter)))
	} else if pool.Clone.Pool == object.DefaultPool {
		pool.FallbackAfter = fromFlags.FallbackAfter
	}
	pool.Clone.Resources = k.readPoolResources(p, fromFlags.Clone.Resources)
	if patch := string(p.PodPatch); patch != "" && patch != "null" {
		if err := k.kind.CheckPodPatch(p.PodPatch); err != nil {
			k.reject("%s %w", poolField(p, "podPatch"), err)
		}
		pool.Clone.PodPatch = p.PodPatch
	}
	return pool
}

// readRule returns which objects a pool takes, and how it groups them.
func (k *kindValidator) readRule(p poolEntry, fromFlags *fleet.Settings) placement.Rule {
	rule := placement.Rule{
		Pool:       object.NamedPool(p.Name),
		GroupBy:    fromFlags.Policy.GroupBy,
		Namespaces: k.readPoolSelector(p, "namespaceSelector", p.NamespaceSelector),
		Objects:    k.readPoolSelector(p, "selector", p.Selector),
	}
	if p.GroupBy != "" {
		rule.GroupBy = k.readGroupBy(k.poolSetting(p, "groupBy", p.GroupBy), fromFlags.Namespace)
	}
	return rule
}

func (v *validator) readPoolSelector(p poolEntry, field string, selector poolSelector) labels.Selector {
	s := v.poolSetting(p, field, selector.text)
	if selector.given && strings.TrimSpace(s.text) == "" {
		v.rejectSlip(s, "%s is empty, which would match everything: give it a value, or leave it out", s.name)
	}
	return v.readSelector(s)
}

// readPoolLimits lays a pool's own limits over those of the flags, which are nil unless its count is auto.
func (v *validator) readPoolLimits(p poolEntry, fromFlags *autoscale.Limits) *autoscale.Limits {
	const notAuto = "pool %s has minShards, maxShards or objectsPerShard, which go with shards: auto: leave them out, or write that"
	switch {
	case p.MinShards == nil && p.MaxShards == nil && p.ObjectsPerShard == nil:
		return fromFlags
	case fromFlags == nil && p.Shards == "":
		v.rejectOmission(notAuto, p.Name)
		return nil
	case fromFlags == nil:
		v.reject(notAuto, p.Name)
		return nil
	}
	// A bound that the pool leaves out gives way to the one that it sets.
	auto := *fromFlags
	auto.Min = p.MinShards.or(min(auto.Min, p.MaxShards.or(auto.Min)))
	auto.Max = p.MaxShards.or(max(auto.Max, auto.Min))
	auto.PerShard = p.ObjectsPerShard.or(auto.PerShard)
	v.checkRange(auto, poolField(p, "minShards"), "maxShards")
	v.checkPerShard(auto, poolField(p, "objectsPerShard"))
	return &auto
}

func (v *validator) readPoolResources(p poolEntry, fromFlags corev1.ResourceRequirements) corev1.ResourceRequirements {
	resources := fromFlags.DeepCopy()
	names := sets.KeySet(p.Resources.Requests).Union(sets.KeySet(p.Resources.Limits))
	for _, name := range sets.List(names) {
		if !slices.Contains(poolResources, name) {
			v.reject("pool %s has the resource %q: write cpu, memory or ephemeral-storage, or set any other in podPatch", p.Name, name)
		}
		request := v.poolSetting(p, "resources.requests."+string(name), string(p.Resources.Requests[name]))
		limit := v.poolSetting(p, "resources.limits."+string(name), string(p.Resources.Limits[name]))
		v.readResource(resources, name, request, limit)
	}
	return *resources
}
