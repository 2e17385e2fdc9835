package object

import (
	"cmp"
	"slices"
	"time"

	"flux-sharder/internal/timing"
)

// hasNews reports whether o differs from an earlier version in a fact that a decision rests on.
func (o *Object) hasNews(old *Object) bool {
	if old.Status != o.Status || old.InTransit != o.InTransit || old.Undone != o.Undone || old.Install != o.Install {
		return true
	}
	return !old.SamePlacement(o)
}

// followStatus notes the times at which the status changes.
func (o *Object) followStatus(old *Object, now time.Time) {
	if old.Status != o.Status {
		o.Changed = At(now)
	}
	if old.reported() != o.reported() {
		o.Reported = At(now)
	}
	if o.beginsReconcile(old) {
		o.Began = At(now)
	}
}

// beginsReconcile reports whether o is the first version that shows a new reconcile.
func (o *Object) beginsReconcile(old *Object) bool {
	switch {
	case !o.showsReconcile():
		return false
	case old.Action != "":
		// One action follows another within a reconcile, and a new reconcile starts with none.
		return o.Action == ""
	default:
		return !old.showsReconcile()
	}
}

// followKey notes a change of the key, and takes one that keeps coming back as declared.
func (o *Object) followKey(old *Object, now time.Time) {
	if now.Sub(old.Moved.Time()) >= timing.ContestedRetry && (old.Key == MainKey || !old.Contested()) {
		o.Undone = 0
	}
	switch {
	case o.undoes(old):
		o.Undone++
		o.Moved = At(now)
	case old.Key != o.Key && o.KeyWritten == 0:
		o.Undone = 0
	}
	if old.Key != o.Key {
		o.Moved = At(now)
		o.Left = old.Key
	}
	if old.Key != o.Key && old.unfinished() {
		// Earlier versions share the list, so it is copied.
		o.Unfinished = slices.DeleteFunc(slices.Clone(o.Unfinished), func(d Departure) bool { return d.Key == old.Key })
		o.Unfinished = append(o.Unfinished, Departure{Key: old.Key, At: now})
	}
	if o.Contested() && o.Key != MainKey {
		o.DeclaredBy = cmp.Or(o.DeclaredBy, o.Writer, "unknown")
	}
}

// undoes reports whether someone else has taken back our last write of the key.
func (o *Object) undoes(old *Object) bool {
	switch {
	case o.Key == MainKey:
		return old.Key != MainKey && old.KeyWritten != 0 && o.Writer != Manager
	case o.KeyWritten != 0:
		return false
	case o.Key == old.Key:
		// The key was written back before the move had got further than the transit key.
		return old.InTransit && !o.InTransit
	default:
		return old.KeyWritten != 0 && o.Key == old.Left && o.DeclaredBy == ""
	}
}
