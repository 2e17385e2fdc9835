package release

import (
	"slices"
	"sync"
	"time"
)

// Store holds the latest known version of every release. It is safe for
// concurrent use, and its zero value is empty.
type Store struct {
	mu sync.RWMutex
	// releases are sorted by ID, which lets a plan walk them group by group.
	releases []*Release
	version  uint64
}

// Get returns a release, or nil.
func (s *Store) Get(id ID) *Release {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, r := s.find(id)
	return r
}

// find returns where a release is or would be, and the release or nil.
func (s *Store) find(id ID) (int, *Release) {
	i, found := slices.BinarySearchFunc(s.releases, id, func(r *Release, id ID) int { return Compare(r.ID, id) })
	if !found {
		return i, nil
	}
	return i, s.releases[i]
}

// List returns all releases, sorted by ID.
func (s *Store) List() []*Release {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.releases)
}

// Version changes whenever a fact of any release does. An update that changes
// nothing but the resourceVersion leaves it as it is.
func (s *Store) Version() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.version
}

// Put stores r, fills in r.Seen, and returns the version that it replaces, or nil
// for a release that is new.
func (s *Store) Put(r *Release, now time.Time) *Release {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.put(r, now)
}

func (s *Store) put(r *Release, now time.Time) *Release {
	i, old := s.find(r.ID)
	if old == nil {
		s.releases = slices.Insert(s.releases, i, r)
	} else if s.releases[i] = r; old.UID != r.UID {
		old = nil
	}
	r.Seen = Seen{Changed: now}
	if old != nil {
		// The first version's names lie together in memory, and so stay quick to compare.
		r.ID, r.Seen = old.ID, old.Seen
		if old.Status != r.Status {
			r.Changed = now
		}
		if old.Key != r.Key {
			r.Moved, r.Left = now, old.Key
		}
	}
	if old == nil || old.Status != r.Status || !old.SamePlacement(r) {
		s.version++
	}
	return old
}

// Relabelled records our own write of key over r before the watch shows it, so
// that a stale cache never causes a second move.
func (s *Store) Relabelled(r *Release, key, resourceVersion string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, current := s.find(r.ID); current == nil || current.ResourceVersion != r.ResourceVersion {
		return
	}
	next := *r
	next.ResourceVersion, next.Key, next.DeclaredBy, next.KeyWritten = resourceVersion, key, "", 0
	if key != "" {
		next.KeyWritten = now.Unix()
	}
	s.put(&next, now)
}

// Delete forgets a release.
func (s *Store) Delete(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, r := s.find(id); r != nil {
		s.releases = slices.Delete(s.releases, i, i+1)
	}
	s.version++
}

// Retain forgets every release that is not in listed.
func (s *Store) Retain(listed map[ID]struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases = slices.DeleteFunc(s.releases, func(r *Release) bool {
		_, ok := listed[r.ID]
		return !ok
	})
	s.version++
}
