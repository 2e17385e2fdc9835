package handover

import (
	"slices"
	"time"

	"flux-sharder/internal/object"
)

// Answer is what a controller has said of its workers. Its zero value says nothing. Its times are by our own clock.
type Answer struct {
	// Quiet is a time such that every reconcile which began before it has ended.
	Quiet time.Time
	// Accounted is a time at which the objects in Running held all the workers that were busy.
	Accounted time.Time
	Running   []object.ID
	// Heard is when the controller last answered.
	Heard time.Time
	// Worked is a time after which the controller is not known to have finished any reconcile.
	// Until its second answer, that is the time of the first.
	Worked time.Time
	// Fresh means that Workers is how things are now.
	Fresh   bool
	Workers object.Workers
	// Refusal is why the controller cannot be asked, or "".
	Refusal string
	// Started is when the controller's process started, by its node's clock, or zero.
	Started time.Time
}

// LetGo returns a time since which the controller has let go of an object: every reconcile
// of the object that began before that time has ended. It is zero if nothing is known.
func (a Answer) LetGo(o *object.Object) time.Time {
	if a.Accounted.After(a.Quiet) && !slices.Contains(a.Running, o.ID) {
		return a.Accounted
	}
	return a.Quiet
}
