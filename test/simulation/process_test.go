package simulation

import (
	"slices"
	"time"

	"flux-sharder/internal/object"
)

// process is one run of a simulated controller.
type process struct {
	*slot
	identity string

	leading bool
	renewed time.Time
	// seen is the version of another holder's Lease, and seenAt when it first showed.
	seen   string
	seenAt time.Time

	// cache holds the objects with its key, by index, as of position in the events.
	cache    map[int]*version
	position int
	queue    []queued
	jobs     []*job
	// failures counts, by index, the actions that have failed since the object was new to it.
	failures map[int]int
	// saidIdle is when it last answered that no worker is active.
	saidIdle time.Time
}

// queued is an object that is to be reconciled, from a time on.
type queued struct {
	index int
	due   time.Time
}

func (p *process) turn() {
	if p.reaches() && p.elect() {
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
		if len(p.jobs) == workers || p.process() != p {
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
		if p.during(p.mute) && !p.leading || p.pod.image == muteImage {
			return false
		}
		if p.seen != p.lease.version {
			p.seen, p.seenAt = p.lease.version, p.now
		}
		if holder := p.lease.holder; holder != "" && holder != p.identity && p.now.Sub(p.seenAt) < p.lease.duration {
			return p.leading
		}
	}
	p.lease = lease{version: p.nextVersion(), holder: p.identity, renewed: p.clock(), duration: leaseDuration}
	if p.renewed = p.now; !p.leading {
		p.logf("%s leads", object.Where(p.key))
		p.leading, p.cache, p.failures, p.position = true, map[int]*version{}, map[int]int{}, len(p.events)
		for index, o := range p.objects {
			p.see(index, o.current)
		}
	}
	return true
}

func (p *process) watch() {
	for ; p.position < len(p.events) && !p.during(p.stalled); p.position++ {
		p.see(p.events[p.position].index, p.events[p.position].version)
	}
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
	g, lag := object.Workers{Active: len(p.jobs)}, time.Duration(p.rng.IntN(2))*time.Second/2
	for _, j := range p.jobs {
		age := max(p.now.Sub(j.began)-lag, 0)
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

// running reports whether the process has an action under way on an object.
func (p *process) running(index int) bool {
	j := p.job(index)
	return j != nil && j.action != "" && p.frozen.IsZero()
}
