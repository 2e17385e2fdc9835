package placement

import (
	"math"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
)

// Scope returns what is to be sharded now.
func (m *Memory) Scope(policy Policy, inv *inventory.Inventory, snap *snapshot.Snapshot) *Scope {
	scope := &Scope{
		Policy:        policy,
		FluxNamespace: inv.Settings.Namespace,
		Pools:         inv.Named,
		Main:          labels.NewSelector(),
		Others:        inv.Others(),
		Namespaces:    snap.Namespaces,
		Lockdown:      inv.Main == nil || inv.Main.Impersonates,
		ShardedSince:  shardedSince(inv),
		Foreign:       map[string]bool{},
		Unsure:        inv.Unsure(),
		Retiring:      map[string]bool{},
		Kind:          inv.Say.Kind,
		Owners:        owners(snap, inv.Settings.Namespace),
		Claimed:       m.claimed,
	}
	scope.Ties = m.ties.get(scope, snap, confinementOf(inv))

	var controllers []*clone.Controller
	if inv.Main != nil {
		controllers = append(controllers, &inv.Main.Controller)
	}
	for _, sh := range inv.Shards {
		scope.Foreign[sh.Key] = !sh.Ours()
		scope.Retiring[sh.Key] = sh.Ownership == shards.Retiring
		// Until a shard has rolled, it would not run what the main controller has only just come to select.
		if sh.Ownership == shards.Owned && !sh.Current && !sh.Drifted && sh.Controller != nil {
			controllers = append(controllers, sh.Controller)
		}
	}
	scope.narrowTo(controllers)
	return scope
}

// narrowTo leaves in scope only what all of some controllers select, the key aside.
func (s *Scope) narrowTo(controllers []*clone.Controller) {
	s.NoController = len(controllers) == 0
	added := map[string]bool{}
	for _, c := range controllers {
		if terms := c.ShardSelector(""); !added[terms] {
			added[terms] = true
			s.Main = s.Main.Add(c.OtherRequirements()...)
		}
		s.OwnNamespaceOnly = s.OwnNamespaceOnly || !c.AllNamespaces
	}
}

func shardedSince(inv *inventory.Inventory) int64 {
	since := int64(math.MaxInt64)
	for _, sh := range inv.Shards {
		if sh.Managed() {
			since = min(since, sh.Deployment.CreationTimestamp.Unix())
		}
	}
	return since
}

func confinementOf(inv *inventory.Inventory) confinement {
	switch {
	case inv.Main == nil || !inv.Main.Confined():
		return unconfined
	case inv.Settings.Program.KeepsEveryLink:
		return everyLink
	default:
		return linksOfEssential
	}
}
