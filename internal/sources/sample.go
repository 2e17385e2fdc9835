package sources

import (
	"slices"
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Sample is source-controller over an interval, and how it stood at the end.
type Sample struct {
	Look
	Loads []*Load
}

// Use is what one source took in a Sample.
type Use struct {
	object.Reference
	// Seconds is no more than the length of the Sample, as a source has one worker at a time.
	Seconds    float64
	Reconciles int
	// Running is the age of a reconcile that its status shows, or 0.
	Running  time.Duration
	TimedOut bool
}

// Uses returns the sources that took worker time, or whose status shows that they are slow.
func (s *Sample) Uses(load *Load) []Use {
	uses := map[object.ID]Use{}
	for id, total := range load.Ended {
		uses[id] = Use{Seconds: total.Seconds, Reconciles: total.Count}
	}
	for _, source := range s.Slow(s.Process(load), load.Kind) {
		use := uses[source.ID]
		use.Running = s.Running(source)
		use.TimedOut = TimedOut(source)
		use.Seconds += use.Running.Seconds()
		uses[source.ID] = use
	}
	var all []Use
	var named float64
	for id, use := range uses {
		use.Reference = object.Reference{Kind: load.Kind, ID: id}
		use.Seconds = min(use.Seconds, load.Seconds)
		all = append(all, use)
		named += use.Seconds
	}
	// A reconcile may have begun before the Sample, and the metrics do not say by how much.
	if named > load.Busy {
		for i := range all {
			all[i].Seconds *= load.Busy / named
		}
	}
	slices.SortFunc(all, func(a, b Use) int { return object.Compare(a.ID, b.ID) })
	return all
}

// CountSlow returns how many sources were slow, by the reconciles that ended or by their status at the end.
func (s *Sample) CountSlow(load *Load) int {
	found := map[object.ID]bool{}
	for id, total := range load.Ended {
		if total.Seconds >= float64(total.Count)*slow.Seconds() {
			found[id] = true
		}
	}
	for _, source := range s.Slow(s.Process(load), load.Kind) {
		found[source.ID] = true
	}
	return len(found)
}

// Process returns the process that a load was measured on. Every load of a Sample has one.
func (s *Sample) Process(load *Load) Process {
	return s.Processes[slices.IndexFunc(s.Processes, func(p Process) bool { return p.Name == load.Process })]
}

// NewSample joins the loads of an interval with the look at its end. It leaves out those of a process that is gone.
func NewSample(look Look, loads []*Load) *Sample {
	gone := func(load *Load) bool {
		return !slices.ContainsFunc(look.Processes, func(p Process) bool { return p.Name == load.Process })
	}
	return &Sample{Look: look, Loads: slices.DeleteFunc(loads, gone)}
}

// Suspicious returns the resources whose objects could explain the interval, or its end.
func (s *Sample) Suspicious() []snapshot.Resource {
	return resourcesFor(func(kind string) bool {
		busy := slices.ContainsFunc(s.Loads, func(l *Load) bool { return l.Kind == kind && l.Mean(l.Busy) >= 0.5 })
		return busy || s.showsTrouble(kind)
	})
}
