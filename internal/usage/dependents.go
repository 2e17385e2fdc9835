package usage

import (
	"flux-sharder/internal/object"
)

// Holdup is what a chain of dependencies waits for in the end.
type Holdup uint8

// These are the holdups.
const (
	// NextLook means that every dependency is Ready, and that the controller has yet to look again.
	NextLook Holdup = iota
	// Work means that the last of the chain is being reconciled, or waits for that.
	Work
	// Fault means that the last of the chain fails, is suspended or does not exist, or that the chain is a cycle.
	Fault
)

// Dependent is an object that waits for a dependency.
type Dependent struct {
	// Controller is the name of its Load.
	Controller string
	// Chain starts with the object, and ends with the one that holds it up.
	Chain  []object.ID
	Holdup Holdup
}

func (s *Summary) findDependents(store *object.Store) {
	for _, o := range store.List() {
		if !o.WaitsForDependency() {
			continue
		}
		load := s.loadOf(o)
		if load == nil {
			continue
		}
		chain := store.FollowDependencies(o, object.Blocks)
		dependent := Dependent{Controller: load.Name, Chain: chain}
		switch last := store.Get(chain[len(chain)-1]); {
		case last == nil || last.Suspended || failing(last) || object.IsCycle(chain):
			dependent.Holdup = Fault
		case !last.WaitsForDependency():
			dependent.Holdup = Work
		case len(last.DependsOn()) > 0:
			// The last link is the one that has just become Ready.
			dependent.Chain = append(dependent.Chain, last.DependsOn()[0])
		}
		s.Dependents = append(s.Dependents, dependent)
	}
}
