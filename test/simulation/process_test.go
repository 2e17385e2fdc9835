package simulation

import (
	"slices"
	"time"

	"flux-sharder/internal/object"
)

// process is one run of a simulated controller.
type process struct {
	*slot
	pod      *pod
	identity string

	// A leader exits at its deadline, which each renewal puts off. It is superseded once another has taken the Lease.
	leading, superseded bool
	renewed, deadline   time.Time
	// seen is the version of another holder's Lease, and seenAt when it first showed.
	seen   string
	seenAt time.Time

	// cache holds the objects with its key, by index, as of position in the events.
	cache    map[int]*version
	position int
	queue    []queued
	jobs     []*job
	// failures counts, by index, the downloads and actions that have failed since the object was new to it or last succeeded.
	failures map[int]int
	// behind holds, by index, a version that the next reconcile reads because it follows the last one within milliseconds.
	behind map[int]*version
	// gaugeLag is how long before each beat the ages of its workers are refreshed.
	gaugeLag time.Duration
	// lastGauges is nil until SIGTERM, after which the ages are not refreshed. It then stays at least until lingers.
	lastGauges *object.Workers
	lingers    time.Time
}

// queued is an object that is to be reconciled, from a time on.
type queued struct {
	index int
	due   time.Time
}

// alive reports whether the process has not ended.
func (p *process) alive() bool { return p.pod.process == p }

// canWrite reports whether a request that the process makes now is served.
func (p *process) canWrite() bool { return p.reaches() && p.pod.frozen.IsZero() && p.authorized() }

func (p *process) turn() {
	if p.canWrite() && p.elect() {
		p.reconcile()
	}
}

// reconcile takes each job as far as it goes now, and gives the free workers what is due.
func (p *process) reconcile() {
	p.watch()
	for _, j := range slices.Clone(p.jobs) {
		j.advance()
	}
	for _, q := range slices.Clone(p.queue) {
		if len(p.jobs) == workers || !p.alive() || p.lastGauges != nil {
			return
		}
		if p.during(q.due) || p.job(q.index) != nil {
			continue
		}
		p.queue = slices.DeleteFunc(p.queue, func(other queued) bool { return other.index == q.index })
		if j := p.newJob(q.index); j != nil {
			p.jobs = append(p.jobs, j)
			j.advance()
		}
	}
}

// elect is client-go's leader election. It reports whether the process works, which
// a leader does until its deadline even if the Lease has been taken from it.
func (p *process) elect() bool {
	if p.key != "" {
		if p.during(p.mute) && !p.leading || p.pod.image == muteImage || p.lastGauges != nil && !p.leading {
			return false
		}
		l := p.lease()
		if p.seen != l.version {
			p.seen = l.version
			p.seenAt = p.now
		}
		if l.holder != "" && l.holder != p.identity && p.now.Sub(p.seenAt) < l.duration {
			return p.leading
		}
	}
	p.writeLease(p.identity, p.pod.clock(), leaseDuration)
	p.renewed = p.now
	p.deadline = p.now.Add(leaseDuration)
	if !p.leading {
		p.lead()
	}
	return true
}

func (p *process) lead() {
	p.logf("%s leads", object.Where(p.key))
	for other := range p.processes {
		other.superseded = other.leading
	}
	p.leading = true
	p.gaugeLag = time.Duration(p.rng.IntN(2)) * time.Second / 2
	p.cache = map[int]*version{}
	p.behind = map[int]*version{}
	p.failures = map[int]int{}
	p.position = len(p.events)
	for index, o := range p.objects {
		p.see(index, o.current)
	}
}

// watch brings the cache as far as the faults allow. They never keep it a whole Lease duration behind.
func (p *process) watch() {
	var lag time.Duration
	switch {
	case p.during(p.stalled):
		lag = longestLag
	case p.during(p.lagging):
		lag = p.lag
	}
	for p.position < len(p.events) && p.now.Sub(p.events[p.position].at) >= lag {
		p.seeNext()
	}
}

func (p *process) seeNext() {
	e := p.events[p.position]
	p.position++
	p.see(e.index, e.version)
}

func (p *process) see(index int, r *version) {
	if r == nil || r.label() != p.key {
		delete(p.cache, index)
		return
	}
	if old := p.cache[index]; old == nil || old.Generation != r.Generation {
		p.enqueue(index, 0)
		delete(p.failures, index)
	}
	p.cache[index] = r
}

func (p *process) enqueue(index int, after time.Duration) {
	due := p.now.Add(after)
	if i := slices.IndexFunc(p.queue, func(q queued) bool { return q.index == index }); i < 0 {
		p.queue = append(p.queue, queued{index, due})
	} else if due.Before(p.queue[i].due) {
		p.queue[i].due = due
	}
}

// gauges are its metrics. The ages are refreshed twice a second, so they may be that far behind.
func (p *process) gauges() object.Workers {
	if p.lastGauges != nil {
		g := *p.lastGauges
		g.Active = len(p.jobs)
		return g
	}
	g := object.Workers{Active: len(p.jobs)}
	for _, j := range p.jobs {
		age := max(p.now.Sub(j.began)-p.gaugeLag, 0)
		g.Oldest, g.Total = max(g.Oldest, age), g.Total+age
	}
	for _, q := range p.queue {
		if !p.during(q.due) && p.job(q.index) == nil {
			g.Queued++
		}
	}
	return g
}

// job returns the reconcile of an object that holds a worker, or nil.
func (p *process) job(index int) *job {
	if p != nil {
		for _, j := range p.jobs {
			if j.index == index {
				return j
			}
		}
	}
	return nil
}

// running reports whether the process has an action under way on an object. That of a frozen one is judged if it thaws.
func (p *process) running(index int) bool {
	j := p.job(index)
	return j != nil && j.action != "" && p.pod.frozen.IsZero() && p.authorized()
}
