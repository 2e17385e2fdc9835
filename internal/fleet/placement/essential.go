package placement

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// Tie is why an object stays with the main controller for the sake of another one.
type Tie struct {
	Why Exclusion
	To  object.ID
}

// essentials remembers the ties for one version of the store.
type essentials struct {
	version  uint64
	confined bool
	ties     map[object.ID]Tie
}

// find returns the objects that apply one which must stay with the main controller, or that such a one
// depends on, however far away. A controller that is confined cannot follow dependsOn to another shard.
func (e *essentials) find(scope *Scope, store *object.Store, confined bool) map[object.ID]Tie {
	version := store.Version()
	if e.ties != nil && version == e.version && confined == e.confined {
		return e.ties
	}
	// keeps lists, by object, the others that stay if it does.
	ties, keeps := map[object.ID]Tie{}, map[object.ID][]Tie{}
	var needed []object.ID
	for _, o := range store.List() {
		if scope.essential(o) != "" {
			needed = append(needed, o.ID)
		}
		if o.Applied != nil {
			link(keeps, o)
		}
	}
	for i := 0; i < len(needed); i++ {
		for _, kept := range keeps[needed[i]] {
			if _, known := ties[kept.To]; !known {
				ties[kept.To], needed = Tie{kept.Why, needed[i]}, append(needed, kept.To)
			}
		}
	}
	if confined {
		tieDependents(ties, store)
	}
	*e = essentials{version, confined, ties}
	return ties
}

func link(keeps map[object.ID][]Tie, o *object.Object) {
	for _, child := range o.Applied.Children {
		keeps[child] = append(keeps[child], Tie{Ancestor, o.ID})
	}
	for _, dependency := range o.Applied.DependsOn {
		keeps[o.ID] = append(keeps[o.ID], Tie{Dependency, dependency})
	}
}

// tieDependents keeps both ends of every dependsOn.
func tieDependents(ties map[object.ID]Tie, store *object.Store) {
	for _, o := range store.List() {
		for i := 0; o.Applied != nil && i < len(o.Applied.DependsOn); i++ {
			other := o.Applied.DependsOn[i]
			ties[o.ID], ties[other] = cmp.Or(ties[o.ID], Tie{Linked, other}), cmp.Or(ties[other], Tie{Linked, o.ID})
		}
	}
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
	return slices.Contains([]Exclusion{System, OwnRelease, Ancestor, Dependency}, s.Exclusion(o))
}
