// Package kinds says what the engine must be told of a kind of Flux object. Each package below it has one Kind.
package kinds

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/object"
)

// Kind is all that is known of one controller and the objects that it runs.
type Kind struct {
	// Program is how the controller is recognised and cloned, and has the kind's names.
	*clone.Program
	API schema.GroupVersion
	// New returns a value to decode one object's JSON into.
	New  func() Document
	Pace Pace
	// OwnGroups makes each object in Flux's namespace a group of its own.
	OwnGroups bool
	Serial    Serial
}

// Serial is work that a process does for one object at a time, however many workers it has. Its zero value is none.
type Serial struct {
	// Action is what the status of such an object shows. It covers other work too, which the workers do side by side.
	Action string
	// Function is the Go function that takes the lock, as the controller's goroutine profile names it.
	Function string
}

// Pace is how fast the moves that are not urgent are made. Those are the moves for an even load and,
// if Placements is set, the moves off the main controller.
type Pace struct {
	PerSecond  int
	Placements bool
}

// Document is the part of one object's JSON that its facts are made from.
type Document interface{ Object() *object.Object }
