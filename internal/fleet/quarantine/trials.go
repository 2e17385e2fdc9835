package quarantine

import (
	"cmp"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Input is what decides where the suspects go, beside the shards' records.
type Input struct {
	Now       time.Time
	Inventory *inventory.Inventory
	Objects   *object.Store
	// Pinned reports whether an object's key is not ours to change, and
	// Essential whether the cluster could not repair itself without the object.
	Pinned, Essential func(*object.Object) bool
	PoolOf            func(*object.Object) object.Pool
}

// Holds says where the suspects must be, which takes them out of their groups.
type Holds struct {
	// Keys has the key that each suspect must have now.
	Keys map[object.ID]string
	// Leaving holds the keys of the failed shards with a suspect that may move, and that another shard would take.
	Leaving map[string]bool
	Events  []events.Event
}

// turn is the suspect that may move now, and where to.
type turn struct {
	id    object.ID
	to    string
	since time.Time
}

// Hold lets the suspects leave their failed shards one at a time. When the user asks for everything back, or the
// cluster needs an object, only a quarantined one stays. When the main controller runs our objects anyway, none does.
func (m *Memory) Hold(in Input) Holds {
	inv := in.Inventory
	if len(m.Suspects) == 0 || inv.FirstInUse().Overlapped {
		return Holds{}
	}
	h := Holds{Keys: map[object.ID]string{}, Leaving: map[string]bool{}}
	var queue, onTrial []*object.Object
	for o, s := range inOrder(m.Suspects, in.Objects) {
		if in.Pinned(o) || !s.quarantined() && in.goesToMain(o) {
			continue
		}
		h.Keys[o.ID] = o.Key
		switch sh := inv.Shard(o.Key); {
		case s.quarantined():
		case sh == nil || deadOrFlapping(sh):
			queue = append(queue, o)
			h.Leaving[o.Key] = h.Leaving[o.Key] || in.mayMove(o)
		case s.Killed != o.Key && runs(o, in.Now):
			onTrial = append(onTrial, o)
		}
	}
	if o := m.nextToMove(in, queue, onTrial); o != nil {
		h.Keys[o.ID] = m.turn.to
		if in.mayMove(o) {
			h.Events = append(h.Events, inv.Say.SuspectMoving(o, m.Suspects[o.ID].Killed, m.turn.to))
		}
	}
	return h
}

func deadOrFlapping(sh *shards.Shard) bool {
	return sh.Health.Liveness == shards.ReasonDead || sh.Health.Liveness == shards.ReasonFlapping
}

func (in Input) goesToMain(o *object.Object) bool {
	return in.Essential(o) || in.Inventory.Pool(in.PoolOf(o)).ToMain == handover.HandBack
}

// trialPool returns the pool in which a suspect is tried. That is the one
// that it belongs to, or the one that it is still in if its own takes no work.
func (in Input) trialPool(o *object.Object) *shards.Pool {
	own := in.Inventory.Pool(in.PoolOf(o))
	if current := object.PoolOf(o.Key); current.Has(o.Key) && own.Live() == 0 {
		return in.Inventory.Pool(current)
	}
	return own
}

func (in Input) mayMove(o *object.Object) bool {
	pool := in.trialPool(o)
	return pool.Live() > 0 && pool.Allows(shards.Move, o.Key)
}

// nextToMove returns the suspect whose turn it is, or nil. One that has not managed to move in time gives way to the next.
func (m *Memory) nextToMove(in Input, queue, onTrial []*object.Object) *object.Object {
	byID := func(o *object.Object, id object.ID) int { return object.Compare(o.ID, id) }
	i, found := slices.BinarySearchFunc(queue, m.turn.id, byID)
	if found {
		to := in.Inventory.Shard(m.turn.to)
		if to != nil && to.TakesWork() && in.Now.Sub(m.turn.since) < in.Inventory.Timing().Trial() {
			return queue[i]
		}
		i++
	}
	survived, ready := survivals(in.Inventory, onTrial)
	if !ready {
		return nil
	}
	for n := range queue {
		o := queue[(i+n)%len(queue)]
		if to := trialShard(in.trialPool(o), m.crashes[o.Key], survived, in.Inventory.Timing()); to != nil {
			m.turn = turn{id: o.ID, to: to.Key, since: in.Now}
			return o
		}
	}
	return nil
}

// survivals returns, by key, for how long each shard has outlived the arrival of its latest suspect.
// It also reports whether each has renewed its Lease since, without which it is too early for another trial.
func survivals(inv *inventory.Inventory, onTrial []*object.Object) (map[string]time.Duration, bool) {
	survived := map[string]time.Duration{}
	for _, o := range onTrial {
		lasted := heard(inv.Shard(o.Key)).Sub(cmp.Or(o.Moved, o.Changed).Time())
		if lasted < inv.Timing().Retry {
			return nil, false
		}
		survived[o.Key] = min(cmp.Or(survived[o.Key], lasted), lasted)
	}
	return survived, true
}

// trialShard returns the shard for the next trial, or nil. A shard gets a second suspect only once the first one's trial is over.
// Shards that die together are found dead one after the other, so only one that has been heard since the crash will do.
func trialShard(pool *shards.Pool, crash time.Time, survived map[string]time.Duration, lease timing.Lease) *shards.Shard {
	var candidates []*shards.Shard
	for _, sh := range pool.Shards {
		lasted, hasSuspect := survived[sh.Key]
		if sh.TakesWork() && !heard(sh).Before(crash) && (!hasSuspect || lasted >= lease.Trial()) {
			candidates = append(candidates, sh)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	// A free worker counts most, then having no other suspect, and then the load.
	drawbacks := func(sh *shards.Shard) int {
		count := 0
		if sh.Pressure.Full {
			count += 2
		}
		if survived[sh.Key] > 0 {
			count++
		}
		return count
	}
	return slices.MinFunc(candidates, func(a, b *shards.Shard) int {
		return cmp.Or(cmp.Compare(drawbacks(a), drawbacks(b)), cmp.Compare(a.Activity.Objects, b.Activity.Objects))
	})
}
