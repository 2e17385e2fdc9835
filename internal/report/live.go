package report

import (
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/sources"
)

// Live is what a command has read beside the snapshots, to say why a change is slow. Its zero value has read nothing.
type Live struct {
	// Workers are what some of the controllers said of theirs.
	Workers map[ControllerID]object.Workers
	Sources sources.Look
	// Strays are about the objects of kinds that are not sharded, whose key no controller watches.
	Strays []events.Event
	// Items are the objects and the sources on one object's way. A nil one does not exist.
	Items  map[object.Reference]*snapshot.Item
	Unread []Unread
}

// ControllerID names the controller of one kind that has a key, which is "" for the main one.
type ControllerID struct{ Kind, Key string }

// Doubtful returns the keys under which a change has waited so long that their controllers should be asked about their workers.
func Doubtful(d *fleet.Decision) []string {
	var keys []string
	for _, o := range newView(d, &Live{}).overdue() {
		keys = append(keys, o.Key)
	}
	return keys
}

// overdue returns, for each live controller, the first object whose change has waited
// for as long as a shard takes to be found dead.
func (v view) overdue() []*object.Object {
	var first []*object.Object
	for _, o := range v.Snapshot.Objects.List() {
		found := slices.ContainsFunc(first, func(other *object.Object) bool { return other.Key == o.Key })
		if !found && o.HasWork && v.isOverdue(o) {
			first = append(first, o)
		}
	}
	return first
}

func (v view) isOverdue(o *object.Object) bool {
	controller := v.Inventory.ControllerOf(o.Key)
	if controller == nil || o.Edited == 0 || !survey.AwaitsWorker(o, v.verdict(o)) {
		return false
	}
	if v.Placement.Scope.OfOtherInstall(o) || !v.Inventory.AtWork(o.Key) {
		return false
	}
	since := max(o.Edited, o.KeyWritten, v.Inventory.LeaderOf(o.Key).Started().Unix())
	return v.Now.Sub(time.Unix(since, 0)) >= controller.Timing.DeadAfter()
}

// workers returns how many workers a controller has, and what they are doing.
// That comes from its metrics if they were read, and else from its objects.
func (v view) workers(key string) (int, object.Workers) {
	count := 0
	if controller := v.Inventory.ControllerOf(key); controller != nil {
		count = controller.Workers
	}
	if said, asked := v.live.Workers[ControllerID{Kind: v.say.Kind, Key: key}]; asked {
		return count, said
	}
	return count, object.Workers{Active: v.Survey.On(key).Busy}
}

// full reports whether all the workers of a controller are held.
func (v view) full(key string) bool {
	count, doing := v.workers(key)
	return count > 0 && doing.Active >= count && v.Inventory.AtWork(key)
}

// idles reports whether a controller has said that it has a worker to spare.
func (v view) idles(key string) bool {
	count, _ := v.workers(key)
	said, asked := v.live.Workers[ControllerID{Kind: v.say.Kind, Key: key}]
	return asked && said.Idles(count)
}

// lacks reports whether the command was forbidden to read a part of the snapshot.
func (v view) lacks(part string) bool {
	return slices.ContainsFunc(v.Snapshot.Unread, func(u Unread) bool { return u.What == part })
}

// knowsPlacement reports whether all was read that says where an object belongs.
func (v view) knowsPlacement() bool {
	return !v.lacks(snapshot.UnreadNamespaces) && !v.lacks(snapshot.UnreadRecord)
}

func joinUnread(lists ...[]Unread) []Unread {
	var all []Unread
	for _, u := range slices.Concat(lists...) {
		if !slices.Contains(all, u) {
			all = append(all, u)
		}
	}
	return all
}
