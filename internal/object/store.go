package object

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Store holds the latest known version of every object. It is safe for
// concurrent use, and its zero value is empty.
type Store struct {
	mu sync.RWMutex
	// objects are sorted by ID, which lets a plan walk them group by group.
	objects []*Object
	version uint64
}

// Get returns an object, or nil.
func (s *Store) Get(id ID) *Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, o := s.find(id)
	return o
}

// find returns where an object is or would be, and the object or nil.
func (s *Store) find(id ID) (int, *Object) {
	i, found := slices.BinarySearchFunc(s.objects, id, func(o *Object, id ID) int { return Compare(o.ID, id) })
	if !found {
		return i, nil
	}
	return i, s.objects[i]
}

// List returns all objects, sorted by ID.
func (s *Store) List() []*Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.objects)
}

// Len returns how many objects there are.
func (s *Store) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.objects)
}

// Version changes whenever a fact of any object does. An update that changes
// nothing but the resourceVersion leaves it as it is.
func (s *Store) Version() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.version
}

// Put stores o, fills in o.Seen, and returns the version that it replaces, or nil
// for an object that is new.
func (s *Store) Put(o *Object, now time.Time) *Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.put(o, now)
}

func (s *Store) put(o *Object, now time.Time) *Object {
	i, old := s.find(o.ID)
	if old == nil {
		s.objects = slices.Insert(s.objects, i, o)
	} else if s.objects[i] = o; old.UID != o.UID {
		old = nil
	}
	// A condition's time is cut to whole seconds.
	o.Seen = Seen{First: now, Changed: now, Reported: now, Began: time.Unix(cmp.Or(o.FirstStep, o.Reconciling)+1, 0)}
	if old != nil {
		// The first version's names lie together in memory, and so stay quick to compare.
		o.ID, o.Seen = old.ID, old.Seen
		o.followStatus(old, now)
		o.followKey(old, now)
		// It may have been put back and have left again between two versions that we saw.
		if o.InTransit && (!old.InTransit || old.Key != o.Key || old.KeyWritten != o.KeyWritten) {
			o.Departed = now
		}
	}
	if old == nil || old.Status != o.Status || old.InTransit != o.InTransit || old.Undone != o.Undone || old.Install != o.Install || !old.SamePlacement(o) {
		s.version++
	}
	return old
}

// followStatus notes the times at which the status changes.
func (o *Object) followStatus(old *Object, now time.Time) {
	if old.Status != o.Status {
		o.Changed = now
	}
	if old.reported() != o.reported() {
		o.Reported = now
	}
	if o.beginsReconcile(old) {
		o.Began = now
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

// lately is after how long a key that was taken off is tried again, as nothing shows that the cause has gone.
const lately = time.Hour

// followKey notes a change of the key, and takes one that keeps coming back as declared.
func (o *Object) followKey(old *Object, now time.Time) {
	if now.Sub(old.Moved) >= lately && (old.Key == "" || !old.Contested()) {
		o.Undone = 0
	}
	switch {
	case o.undoes(old):
		o.Undone, o.Moved = o.Undone+1, now
	case old.Key != o.Key && o.KeyWritten == 0:
		o.Undone = 0
	}
	if old.Key != o.Key {
		o.Moved = now
		o.Left = old.Key
	}
	if old.Key != o.Key && old.unfinished() {
		// Earlier versions share the list, so it is copied.
		o.Unfinished = slices.DeleteFunc(slices.Clone(o.Unfinished), func(d Departure) bool { return d.Key == old.Key })
		o.Unfinished = append(o.Unfinished, Departure{Key: old.Key, At: now})
	}
	if o.Contested() && o.Key != "" {
		o.DeclaredBy = cmp.Or(o.DeclaredBy, o.Writer, "unknown")
	}
}

// undoes reports whether someone else has taken back our last write of the key.
func (o *Object) undoes(old *Object) bool {
	switch {
	case o.Key == "":
		return old.Key != "" && old.KeyWritten != 0 && o.Writer != Manager
	case o.KeyWritten != 0:
		return false
	case o.Key == old.Key:
		return old.InTransit && !o.InTransit // before the move had got further than the transit key
	default:
		return old.KeyWritten != 0 && o.Key == old.Left && o.DeclaredBy == ""
	}
}

// Relabelled records our own write of key over o before the watch shows it, so
// that a stale cache never causes a second move.
func (s *Store) Relabelled(o *Object, key, resourceVersion string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, current := s.find(o.ID)
	if current != nil && current.ResourceVersion == resourceVersion && key == "" && current.Undone > 0 {
		// The watch was faster, and a key that is gone does not show who took it off.
		next := *current
		next.Undone, s.objects[i] = 0, &next
	}
	if current == nil || current.ResourceVersion != o.ResourceVersion {
		return
	}
	next := *o
	next.ResourceVersion, next.Key, next.DeclaredBy, next.KeyWritten, next.InTransit = resourceVersion, key, "", 0, false
	if from, ok := transitFrom(key); ok {
		next.Key, next.InTransit = from, true
	}
	if next.Writer = Manager; key != "" {
		next.KeyWritten = now.Unix()
	}
	s.put(&next, now)
}

// Contest takes over what another process has seen: that someone keeps giving an object this key.
func (s *Store) Contest(id ID, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, o := s.find(id); o != nil && o.Key == key && o.KeyWritten == 0 && !o.Contested() {
		next := *o
		next.Undone, next.Moved = contestedAt, o.Changed
		next.followKey(&next, next.Changed)
		s.objects[i], s.version = &next, s.version+1
	}
}

// Forgive forgets that keys were taken off, as they are in a drain.
func (s *Store) Forgive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, o := range s.objects {
		if o.Key == "" && o.Undone > 0 {
			next := *o
			next.Undone, s.objects[i] = 0, &next
		}
	}
}

// Expire forgets that keys were taken off long ago, also where the object has not changed since.
func (s *Store) Expire(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, o := range s.objects {
		if o.Undone > 0 && o.Key == "" && now.Sub(o.Moved) >= lately {
			next := *o
			next.Undone, s.objects[i], s.version = 0, &next, s.version+1
		}
	}
}

// Delete forgets an object.
func (s *Store) Delete(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, o := s.find(id); o != nil {
		s.objects = slices.Delete(s.objects, i, i+1)
	}
	s.version++
}

// Retain forgets every object that is not in listed.
func (s *Store) Retain(listed map[ID]struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects = slices.DeleteFunc(s.objects, func(o *Object) bool {
		_, ok := listed[o.ID]
		return !ok
	})
	s.version++
}
