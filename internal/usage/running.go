package usage

import (
	"cmp"
	"slices"

	"flux-sharder/internal/object"
)

// slack is by how much a status may seem older than its reconcile: its time is in whole seconds, and by another clock.
const slack = 3

// runner is an object whose status says that a reconcile runs, and for how long at least.
type runner struct {
	*object.Object
	age float64
	// doubtful means that the controller has no reconcile of that age, so the status may be left over from an earlier one.
	doubtful bool
}

// running returns the age of each reconcile that has not ended. The metrics say how many there are and how
// old they are together, and the statuses whose they are. known has the ages that earlier samples give.
func (s *Sample) running(known map[object.ID]float64) map[object.ID]float64 {
	oldest := s.Workers.Oldest.Seconds()
	left := unfinished(s.Workers)
	runners := s.runners(known)
	runners = runners[:min(len(runners), s.Workers.Active)]
	ages := make(map[object.ID]float64, len(runners))
	for _, r := range runners {
		age := min(r.age, oldest)
		if r.doubtful {
			age = min(age, left)
		}
		ages[r.ID] = age
		left = max(left-age, 0)
	}
	// A status dates only the latest step of a reconcile. If every worker is accounted for, the time that is left is theirs.
	if len(runners) == s.Workers.Active {
		slices.SortFunc(runners, func(a, b runner) int { return cmp.Compare(ages[b.ID], ages[a.ID]) })
		for i, r := range runners {
			more := min(left/float64(len(runners)-i), oldest-ages[r.ID])
			ages[r.ID] += more
			left -= more
		}
	}
	return ages
}

// runners returns the objects that may be running, the likeliest first.
func (s *Sample) runners(known map[object.ID]float64) []runner {
	var all []runner
	for _, o := range s.Objects {
		if o.Activity == object.AtRest || o.Activity == object.Waiting || !s.Watches(o.Key) {
			continue
		}
		r := runner{Object: o}
		if since := max(o.Reconciling, o.Deleted); since != 0 {
			now := float64(s.At.Add(s.Skew).UnixMilli()) / 1000
			r.age = max(now-float64(since)-0.5, 0)
		}
		r.age = max(r.age, known[o.ID])
		r.doubtful = r.age > s.Workers.Oldest.Seconds()+slack
		all = append(all, r)
	}
	slices.SortStableFunc(all, likelierFirst)
	return all
}

func likelierFirst(a, b runner) int {
	switch {
	case a.doubtful == b.doubtful:
		return cmp.Or(cmp.Compare(a.Activity, b.Activity), cmp.Compare(a.age, b.age))
	case a.doubtful:
		return 1
	default:
		return -1
	}
}
