package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// This file is the pools, and the labels by which they select.

const (
	// tierLabel is on namespaces, and sizeLabel on objects.
	tierLabel, sizeLabel = "tier", "size"
	maxPoolShards        = 2
)

var (
	poolNames   = []object.Pool{object.NamedPool("data"), object.NamedPool("prod")}
	labelValues = []string{"", "a", "b"}
)

// pool is an entry in the file of pools. An empty tier or size selects any, and an empty image patches nothing.
type pool struct {
	name              object.Pool
	shards            int
	tier, size, image string
	auto, fallsBack   bool
}

// layout is all that says where an object belongs, its own labels aside. It is replaced on each change.
type layout struct {
	pools []pool
	// tiers is by namespace.
	tiers map[string]string
}

// poolOf returns the first pool that takes an object. Of the default one only the name counts.
func (l layout) poolOf(r *version) pool {
	for _, p := range l.pools {
		if (p.tier == "" || p.tier == l.tiers[r.Namespace]) && (p.size == "" || p.size == r.document.Metadata.Labels[sizeLabel]) {
			return p
		}
	}
	return pool{name: object.DefaultPool, fallsBack: true}
}

// pool returns the entry for the shard with a key.
func (l layout) pool(key string) (_ pool, listed bool) {
	if i := slices.IndexFunc(l.pools, func(p pool) bool { return p.name.Has(key) }); i >= 0 {
		return l.pools[i], true
	}
	return pool{}, false
}

func (w *world) setLayout(next layout) {
	w.former, w.layout, w.rearranged = append(w.former, w.layout), next, w.now
}

func (w *world) setTier(namespace, tier string) {
	w.server.StoreNamespace(namespace, snapshot.Namespace{Labels: object.NewLabels(map[string]string{tierLabel: tier})})
	for _, kind := range w.worlds {
		tiers := map[string]string{}
		maps.Copy(tiers, kind.layout.tiers)
		tiers[namespace] = tier
		kind.setLayout(layout{kind.layout.pools, tiers})
	}
}

func selector(name, value string) labels.Selector {
	if value == "" {
		return nil
	}
	return labels.SelectorFromSet(labels.Set{name: value})
}

// setPools writes the file, and restarts the operator as a new one does.
func (w *world) setPools(pools ...pool) {
	w.logf("the pools are %+v", pools)
	w.setLayout(layout{pools, w.layout.tiers})
	s := &w.settings
	s.Named, s.Pools, s.Policy.Rules = nil, nil, nil
	for _, p := range pools {
		if w.slot(p.name.Key(0)) == w.main {
			w.addShards(p.name, maxPoolShards)
		}
		s.Named, s.Pools = append(s.Named, w.settingsOf(p)), append(s.Pools, p.name)
		s.Policy.Rules = append(s.Policy.Rules, placement.Rule{
			Pool: p.name, Namespaces: selector(tierLabel, p.tier), Objects: selector(sizeLabel, p.size), GroupBy: s.Policy.GroupBy,
		})
	}
	w.restartOperator()
}

func (w *world) settingsOf(p pool) fleet.Pool {
	named := fleet.Pool{Shards: p.shards}
	if named.Clone.Pool = p.name; p.image != "" {
		named.Clone.PodPatch = fmt.Appendf(nil, `{"spec":{"containers":[{"name":"manager","image":%q}]}}`, w.fullImage(p.image))
	}
	if p.auto {
		named.Auto = &autoscale.Limits{Min: 1, Max: maxPoolShards, PerShard: 2, ShrinkAfter: time.Minute}
	}
	if p.fallsBack {
		named.FallbackAfter = time.Minute
	}
	return named
}

func (c *cluster) anyValue() string { return labelValues[c.rng.IntN(len(labelValues))] }

// vary changes one thing about a pool.
func (w *world) vary(p pool) pool {
	switch w.rng.IntN(5) {
	case 0, 1:
		p.shards = w.rng.IntN(maxPoolShards + 1)
		p.auto = p.shards > 0 && w.oneIn(4)
	case 2:
		if p.tier, p.size = w.anyValue(), w.anyValue(); p.size == "" && p.tier == "" {
			p.tier = "a"
		}
	case 3:
		p.image = []string{"", goodImage + w.nextVersion(), muteImage}[w.rng.IntN(3)]
	default:
		p.fallsBack = !p.fallsBack
	}
	return p
}

// changePools adds, removes or changes a pool.
func (w *world) changePools() {
	pools, name := slices.Clone(w.layout.pools), poolNames[w.rng.IntN(len(poolNames))]
	switch i := slices.IndexFunc(pools, func(p pool) bool { return p.name == name }); {
	case i < 0:
		added := pool{name: name, shards: 1 + w.rng.IntN(maxPoolShards), tier: labelValues[1+w.rng.IntN(2)]}
		pools = slices.Insert(pools, w.rng.IntN(len(pools)+1), w.vary(added))
	case w.oneIn(2):
		pools = slices.Delete(pools, i, i+1)
	default:
		pools[i] = w.vary(pools[i])
	}
	w.setPools(pools...)
}

// repairPools corrects the bad patches.
func (w *world) repairPools() {
	pools := slices.Clone(w.layout.pools)
	for i, p := range pools {
		if p.image != "" && !good(p.image) {
			pools[i].image = goodImage + w.nextVersion()
		}
	}
	if !slices.Equal(pools, w.layout.pools) {
		w.setPools(pools...)
	}
}

// changeLabels changes the label of an object, or of its namespace.
func (w *world) changeLabels() {
	switch index, value := w.anyObject(), w.anyValue(); {
	case index < 0 || w.during(w.outage):
	case w.oneIn(2):
		w.logf("user gives %s the size %q", w.objects[index].current.ID, value)
		w.setLabel(index, sizeLabel, value)
	default:
		w.logf("user gives namespace %s the tier %q", w.objects[index].current.Namespace, value)
		w.setTier(w.objects[index].current.Namespace, value)
	}
}

func (w *world) stallNamespaces() {
	if o := w.operator; o != nil {
		o.staleNamespaces = w.until(time.Minute, "operator's namespaces are stale")
	}
}
