package shards

import (
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Actions is a set of the things that the operator does. Its zero value has none.
type Actions uint16

// The actions on objects.
const (
	// Admit gives a shard to an object that has never been installed, or has only a placeholder key.
	Admit Actions = 1 << iota
	// Place takes an object from the main controller.
	Place
	// Move takes an object from one key to a shard.
	Move
	// Rescue gives an object back to the main controller because no shard works, or because the cluster needs it there.
	Rescue
	// HandBack gives an object back to the main controller for any other reason.
	HandBack

	// Fence takes or frees the Lease of a shard that has died. It is the first of the actions on shards.
	Fence
	// Start scales up a shard that we have stopped.
	Start
	// Stop scales a shard to zero, or deletes a pod of it.
	Stop
	// Create makes a shard's Deployment, or writes its Service.
	Create
	// Roll replaces a shard's pod template.
	Roll
	// Amend changes anything else of its Deployment, or a namespace's label.
	Amend
	// Delete removes a shard's Deployment, Service or Lease.
	Delete

	// Everything has all actions.
	Everything = Delete<<1 - 1
)

// Has reports whether the set has an action.
func (a Actions) Has(action Actions) bool { return a&action != 0 }

// Permissions says what may be done in a pool. Package inventory works it out once. Its zero value allows nothing.
type Permissions struct {
	// Possible is what the state of the install leaves room for. The rules plan with that, so that status can show what waits.
	Possible Actions
	// Allowed is what a pause and a drain leave of Possible. Nothing else is carried out.
	Allowed Actions
	// Only is the key of the one shard that a drain may touch, or "".
	Only string
}

// Allows reports whether an action on the shard with a key, or on an object that has the key, may be carried out.
func (p Permissions) Allows(action Actions, key string) bool {
	return p.Allowed.Has(action) && (p.Only == "" || p.Only == key)
}

// AllowsMove reports whether a move may be carried out. essential means that the cluster needs its object to repair itself.
func (p Permissions) AllowsMove(m handover.Move, essential bool) bool {
	o := m.Object
	isNew := m.Reason == handover.Place && (!o.HasHistory || o.Key != object.MainKey)
	switch {
	case isNew && p.Allows(Admit, o.Key):
		return true
	case m.To == object.MainKey && (m.Reason == handover.Fallback || essential):
		return p.Allows(Rescue, o.Key)
	case m.To == object.MainKey:
		return p.Allows(HandBack, o.Key)
	case o.Key == object.MainKey:
		return p.Allows(Place, o.Key)
	default:
		return p.Allows(Move, o.Key)
	}
}
