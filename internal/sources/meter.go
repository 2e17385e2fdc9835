package sources

import (
	"slices"
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Load is what the workers of one process for one kind did over some time. Amounts of time are in seconds.
type Load struct {
	Process string
	Kind    string
	object.Interval
	// Busy is the time of all the workers.
	Busy float64
	// Queued is the time of all the sources that waited while every worker was busy.
	Queued float64
	// Ended has the reconciles that ended meanwhile, each with all of its time.
	Ended map[object.ID]snapshot.Total
}

// Meter adds up what happened between readings. Its zero value has seen none.
type Meter struct {
	loads []*Load
	last  map[string]reading
}

type reading struct {
	Process
	at time.Time
}

// Add takes in one reading. The first of each process only sets the mark.
func (m *Meter) Add(at time.Time, p Process) {
	if p.Queues == nil {
		return
	}
	if m.last == nil {
		m.last = map[string]reading{}
	}
	last, known := m.last[p.Name]
	m.last[p.Name] = reading{Process: p, at: at}
	if !known || last.Target != p.Target {
		return
	}
	seconds := at.Sub(last.at).Seconds()
	for _, kind := range Kinds() {
		before := last.Queues[kind]
		now := p.Queues[kind]
		if before.Started != now.Started {
			return
		}
		load := m.load(p.Name, kind)
		load.Seconds += seconds
		load.Busy += min(max(busy(now)-busy(before), 0), float64(p.Workers)*seconds)
		if p.Backlogged(kind) {
			load.Queued += float64(now.Workers.Queued) * seconds
		}
		load.addEnded(before.Totals, now.Totals)
	}
}

// Take returns what has been added since it was last called.
func (m *Meter) Take() []*Load {
	loads := m.loads
	m.loads = nil
	return loads
}

func (m *Meter) load(process, kind string) *Load {
	i := slices.IndexFunc(m.loads, func(l *Load) bool { return l.Process == process && l.Kind == kind })
	if i >= 0 {
		return m.loads[i]
	}
	load := &Load{Process: process, Kind: kind, Ended: map[object.ID]snapshot.Total{}}
	m.loads = append(m.loads, load)
	return load
}

// busy is the time of all reconciles so far. The age of the running ones lags, and stays for a moment after their end.
func busy(u snapshot.Usage) float64 {
	if u.Workers.Active == 0 {
		return u.Worked
	}
	return u.Worked + u.Workers.Total.Seconds()
}

func (l *Load) addEnded(before, now []snapshot.Total) {
	earlier := make(map[object.ID]snapshot.Total, len(before))
	for _, total := range before {
		earlier[total.ID] = total
	}
	for _, total := range now {
		if old := earlier[total.ID]; total.Count > old.Count {
			sum := l.Ended[total.ID]
			sum.Count += total.Count - old.Count
			sum.Seconds += max(total.Seconds-old.Seconds, 0)
			l.Ended[total.ID] = sum
		}
	}
}
