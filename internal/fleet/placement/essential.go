package placement

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// essentials remembers which objects the cluster needs to repair itself, for one version of the store.
type essentials struct {
	version uint64
	parents map[object.ID]object.ID
}

// find returns the objects that apply one which must stay with the main controller, however far down, each with that child.
func (e *essentials) find(scope *Scope, store *object.Store) map[object.ID]object.ID {
	version := store.Version()
	if e.parents != nil && version == e.version {
		return e.parents
	}
	parents, appliedBy := map[object.ID]object.ID{}, map[object.ID][]object.ID{}
	var needed []object.ID
	for _, o := range store.List() {
		if o.Applied != nil {
			for _, child := range o.Applied.Children {
				appliedBy[child] = append(appliedBy[child], o.ID)
			}
		}
		if scope.essential(o) != "" {
			needed = append(needed, o.ID)
		}
	}
	for i := 0; i < len(needed); i++ {
		for _, parent := range appliedBy[needed[i]] {
			if _, known := parents[parent]; !known {
				parents[parent], needed = needed[i], append(needed, parent)
			}
		}
	}
	*e = essentials{version, parents}
	return parents
}

// essential says why the cluster could not repair itself without an object. The main controller
// may be the only one that works without the pod network, and a bad shard must not block its own fix.
func (s *Scope) essential(o *object.Object) Exclusion {
	switch {
	case o.Target == metav1.NamespaceSystem || o.Target == s.FluxNamespace || o.Applied != nil && slices.Contains(o.Applied.Workloads, s.FluxNamespace):
		return System
	case o.Sharder:
		return OwnRelease
	default:
		return ""
	}
}

// Needed reports whether an object is kept with the main controller for the sake of the cluster's repair.
func (s *Scope) Needed(o *object.Object) bool {
	return slices.Contains([]Exclusion{System, OwnRelease, Ancestor}, s.Exclusion(o))
}
