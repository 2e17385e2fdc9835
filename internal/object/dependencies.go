package object

import "slices"

// reasonDependency is the reason that both controllers give to Ready while a dependency is not.
const reasonDependency = "DependencyNotReady"

// WaitsForDependency reports whether the object's last reconcile ended at a dependency.
func (o *Object) WaitsForDependency() bool {
	return o.Ready == "False" && o.ReadyReason == reasonDependency && !o.Suspended
}

// DependsOn returns the objects that must be Ready before this one applies anything.
func (o *Object) DependsOn() []ID {
	if o.Applied == nil {
		return nil
	}
	return o.Applied.DependsOn
}

// Blocks reports whether a dependency, which may be nil, holds up an object that waits for it.
func Blocks(o, dependency *Object) bool {
	if dependency == nil || dependency.Ready != "True" || !dependency.Observed {
		return true
	}
	// A Kustomization also waits until a dependency with the same source has applied the same revision.
	return dependency.Suspended && o.Source.Name != "" && dependency.Source == o.Source
}

// FollowDependencies follows the first dependency that blocks, for as long as that waits for a dependency too.
// The result starts with o. Its last object may not exist, and in a cycle is one that it has named before.
func (s *Store) FollowDependencies(o *Object, blocks func(o, dependency *Object) bool) []ID {
	chain := []ID{o.ID}
	for o != nil && o.WaitsForDependency() {
		i := slices.IndexFunc(o.DependsOn(), func(id ID) bool { return blocks(o, s.Get(id)) })
		if i < 0 {
			break
		}
		next := o.DependsOn()[i]
		if slices.Contains(chain, next) {
			return append(chain, next)
		}
		chain = append(chain, next)
		o = s.Get(next)
	}
	return chain
}

// IsCycle reports whether a result of FollowDependencies ends in a cycle.
func IsCycle(chain []ID) bool { return slices.Index(chain, chain[len(chain)-1]) < len(chain)-1 }
