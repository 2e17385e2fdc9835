package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
)

// Row is what a group or an object took.
type Row struct {
	Name string
	// Seconds, Queued and Reconciles are as in a Use.
	Seconds, Queued      float64
	Reconciles, Failures int
	// Running counts the reconciles that had not ended, and Longest is the age of the oldest.
	Running int
	Longest float64
	// On is its Seconds by controller.
	On map[string]float64
	// Objects counts all that it has, Movable those that may be sharded, and Pool is theirs.
	Objects, Movable int
	Pool             object.Pool
}

// Summary is a Window by group and by object, the heaviest first. Both leave out what took nothing.
type Summary struct {
	Loads           []*Load
	Groups, Objects []*Row
	// Seconds is the longest that any controller was measured. Busy is the time of all workers, and
	// Unnamed the part of it that no object is known for.
	Seconds, Busy, Unnamed float64
	// Tenants counts the groups that each controller has, by its name.
	Tenants map[string]int
	// Dependents are the objects that waited for a dependency at the end.
	Dependents []Dependent
}

// GroupOf names an object's group. One that is gone counts as its namespace's.
func GroupOf(scope *placement.Scope, store *object.Store, id object.ID) string {
	if o := store.Get(id); o != nil {
		return scope.Group(o)
	}
	return scope.Group(&object.Object{ID: id})
}

// Summarize ends the Window.
func (w *Window) Summarize(scope *placement.Scope, store *object.Store) *Summary {
	s := &Summary{Loads: w.Loads}
	groups := rows{}
	objects := rows{}
	for _, l := range w.Loads {
		named := l.fit()
		for id, use := range l.Uses {
			objects.get(id.String()).add(l.Name, use)
			groups.get(GroupOf(scope, store, id)).add(l.Name, use)
		}
		s.Seconds = max(s.Seconds, l.Seconds)
		s.Busy += l.Busy
		s.Unnamed = s.Unnamed + l.Busy - named
	}
	for name, row := range objects {
		id := object.ParseID(name)
		row.Failures = w.failed(id, store.Get(id), row.Reconciles)
		groups.get(GroupOf(scope, store, id)).Failures += row.Failures
	}
	s.count(scope, store.List(), groups)
	s.findDependents(store)
	s.Groups = groups.ranked()
	s.Objects = objects.ranked()
	return s
}

// fit keeps the times within what the workers had, which lagging gauges can pass by a little.
// It returns the time of all objects together.
func (l *Load) fit() float64 {
	var named float64
	for _, use := range l.Uses {
		named += use.Seconds
	}
	l.Busy = min(max(l.Busy, named), float64(l.Workers)*l.Seconds)
	if named > l.Busy {
		for id, use := range l.Uses {
			use.Seconds *= l.Busy / named
			l.Uses[id] = use
		}
	}
	return min(named, l.Busy)
}

// count adds what is known of the groups from all of their objects, the idle ones too.
func (s *Summary) count(scope *placement.Scope, all []*object.Object, groups rows) {
	type place struct{ group, controller string }
	s.Tenants = map[string]int{}
	seen := map[place]bool{}
	for _, o := range all {
		group := scope.Group(o)
		if row := groups[group]; row != nil {
			row.Objects++
			row.Pool = scope.PoolOf(o)
			if scope.Exclusion(o) == "" {
				row.Movable++
			}
		}
		load := s.loadOf(o)
		if load == nil {
			continue
		}
		if at := (place{group: group, controller: load.Name}); !seen[at] {
			seen[at] = true
			s.Tenants[load.Name]++
		}
	}
}

// loadOf returns the Load of the controller that watches an object, or nil.
func (s *Summary) loadOf(o *object.Object) *Load {
	for _, load := range s.Loads {
		if load.Watches(o.Key) {
			return load
		}
	}
	return nil
}

// Share returns the part of all worker time that some seconds are.
func (s *Summary) Share(seconds float64) float64 {
	if s.Busy == 0 {
		return 0
	}
	return seconds / s.Busy
}

type rows map[string]*Row

func (all rows) get(name string) *Row {
	if all[name] == nil {
		all[name] = &Row{Name: name, On: map[string]float64{}}
	}
	return all[name]
}

func (all rows) ranked() []*Row {
	return slices.SortedFunc(maps.Values(all), func(a, b *Row) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(b.Queued, a.Queued), strings.Compare(a.Name, b.Name))
	})
}

func (r *Row) add(controller string, use Use) {
	r.Seconds += use.Seconds
	r.Queued += use.Queued
	r.Reconciles += use.Reconciles
	r.Longest = max(r.Longest, use.Running)
	r.On[controller] += use.Seconds
	if use.Running > 0 {
		r.Running++
	}
}
