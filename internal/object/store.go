package object

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"flux-sharder/internal/timing"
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
	} else {
		s.objects[i] = o
	}
	if old != nil && old.UID != o.UID {
		// The object was deleted and made again.
		old = nil
	}
	// A condition's time is cut to whole seconds.
	began := time.Unix(cmp.Or(o.FirstStep, o.Reconciling)+1, 0)
	o.Seen = Seen{First: At(now), Changed: At(now), Reported: At(now), Began: At(began)}
	if old != nil {
		// The first version's names lie together in memory, and so stay quick to compare.
		o.ID = old.ID
		o.Seen = old.Seen
		o.followStatus(old, now)
		o.followKey(old, now)
		// It may have been put back and have left again between two versions that we saw.
		if o.InTransit && (!old.InTransit || old.Key != o.Key || old.KeyWritten != o.KeyWritten) {
			o.Departed = At(now)
		}
	}
	if old == nil || o.hasNews(old) {
		s.version++
	}
	return old
}

// Relabelled records our own write of key over o before the watch shows it, so
// that a stale cache never causes a second move.
func (s *Store) Relabelled(o *Object, key, resourceVersion string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, current := s.find(o.ID)
	if current != nil && current.ResourceVersion == resourceVersion && key == MainKey && current.Undone > 0 {
		// The watch was faster, and a key that is gone does not show who took it off.
		s.objects[i] = current.withoutUndone()
	}
	if current == nil || current.ResourceVersion != o.ResourceVersion {
		return
	}
	next := *o
	next.ResourceVersion = resourceVersion
	next.Key = key
	next.DeclaredBy = ""
	next.KeyWritten = 0
	next.InTransit = false
	if from, ok := transitFrom(key); ok {
		next.Key = from
		next.InTransit = true
	}
	next.Writer = Manager
	if key != MainKey {
		next.KeyWritten = now.Unix()
	}
	s.put(&next, now)
}

// withoutUndone returns a copy of o that has forgotten how often our writes of its key were undone.
func (o *Object) withoutUndone() *Object {
	next := *o
	next.Undone = 0
	return &next
}

// Contest takes over what another process has seen: that someone keeps giving an object this key.
func (s *Store) Contest(id ID, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, o := s.find(id); o != nil && o.Key == key && o.KeyWritten == 0 && !o.Contested() {
		next := *o
		next.Undone = contestedAt
		next.Moved = o.Changed
		next.followKey(&next, next.Changed.Time())
		s.objects[i] = &next
		s.version++
	}
}

// Forgive forgets that keys were taken off, as they are in a drain.
func (s *Store) Forgive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, o := range s.objects {
		if o.Key == MainKey && o.Undone > 0 {
			s.objects[i] = o.withoutUndone()
		}
	}
}

// Expire forgets that keys were taken off long ago, also where the object has not changed since.
func (s *Store) Expire(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, o := range s.objects {
		if o.Undone > 0 && o.Key == MainKey && now.Sub(o.Moved.Time()) >= timing.ContestedRetry {
			s.objects[i] = o.withoutUndone()
			s.version++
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
