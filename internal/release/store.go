package release

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Store holds the latest known version of every release. It is safe for
// concurrent use, and its zero value is empty.
type Store struct {
	mu       sync.RWMutex
	releases map[ID]*Release
	version  uint64
}

// Get returns a release, or nil.
func (s *Store) Get(id ID) *Release {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.releases[id]
}

// List returns all releases in no order.
func (s *Store) List() []*Release {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.AppendSeq(make([]*Release, 0, len(s.releases)), maps.Values(s.releases))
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
	if s.releases == nil {
		s.releases = map[ID]*Release{}
	}
	old := s.releases[r.ID]
	if old != nil && old.UID != r.UID {
		old = nil
	}
	r.Seen = Seen{Changed: now}
	if old != nil {
		// The map keeps the first version's strings alive, so share them.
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
	s.releases[r.ID] = r
	return old
}

// Relabelled records our own write of key over r before the watch shows it, so
// that a stale cache never causes a second move.
func (s *Store) Relabelled(r *Release, key, resourceVersion string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if current := s.releases[r.ID]; current == nil || current.ResourceVersion != r.ResourceVersion {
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
	delete(s.releases, id)
	s.version++
}

// Retain forgets every release that is not in listed.
func (s *Store) Retain(listed map[ID]struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.releases, func(id ID, _ *Release) bool {
		_, ok := listed[id]
		return !ok
	})
	s.version++
}
