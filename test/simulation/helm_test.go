package simulation

import (
	"slices"
	"time"

	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

// process is one run of helm-controller.
type process struct {
	*slot
	identity string
	skew     time.Duration

	leading bool
	renewed time.Time
	// seen is the version of another holder's Lease, and seenAt when it first showed.
	seen   string
	seenAt time.Time

	// cache holds the releases with its key, by index, as of position in the events.
	cache    map[int]*version
	position int
	queue    []int
	jobs     []*job
}

// job is a reconcile that holds a worker.
type job struct {
	index      int
	prepared   bool
	generation int64
	// acting means that a Helm action runs, until ends.
	acting, uninstall bool
	ends              time.Time
}

func (p *process) clock() time.Time { return p.now.Add(p.skew) }

func (p *process) turn() {
	if !p.reaches() || !p.elect() {
		return
	}
	p.watch()
	p.jobs = slices.DeleteFunc(p.jobs, p.advance)
	for _, index := range slices.Clone(p.queue) {
		if len(p.jobs) == workers || p.process() != p {
			return
		}
		if slices.ContainsFunc(p.jobs, func(j *job) bool { return j.index == index }) {
			continue
		}
		p.queue = slices.DeleteFunc(p.queue, func(i int) bool { return i == index })
		if j := (&job{index: index}); !p.advance(j) {
			p.jobs = append(p.jobs, j)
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
		p.lease = lease{version: p.nextVersion(), holder: p.identity, renewed: p.clock(), duration: leaseDuration}
		p.renewed = p.now
	}
	if !p.leading {
		p.logf("%s leads", object.Where(p.key))
		p.leading, p.cache, p.position = true, map[int]*version{}, len(p.events)
		for index, o := range p.objects {
			p.see(index, o.current)
		}
	}
	return true
}

func (p *process) watch() {
	for ; p.position < len(p.events) && !p.during(p.stalled); p.position++ {
		p.see(p.events[p.position].index, p.events[p.position].release)
	}
}

func (p *process) see(index int, r *version) {
	if r == nil || r.Key != p.key {
		delete(p.cache, index)
		return
	}
	if old := p.cache[index]; old == nil || old.Generation != r.Generation {
		p.enqueue(index)
	}
	p.cache[index] = r
}

func (p *process) enqueue(index int) {
	if !slices.Contains(p.queue, index) {
		p.queue = append(p.queue, index)
	}
}

// patch writes conditions under an optimistic lock, with the version in the cache.
func (p *process) patch(j *job, change func(status)) bool {
	cached, current := p.cache[j.index], p.objects[j.index].current
	if cached == nil || current == nil || cached.ResourceVersion != current.ResourceVersion {
		return false
	}
	p.update(j.index, func(r *helm.Release) { change(status{r, j.generation, p.clock()}) })
	p.watch()
	return true
}

// advance takes a reconcile as far as it goes in this round, and reports whether it is over.
func (p *process) advance(j *job) bool {
	switch r := p.cache[j.index]; {
	case p.process() != p:
		return false
	case j.acting:
		return p.act(j)
	case r == nil:
		return true
	case r.Terminating() && !j.prepared:
		// An uninstall sets no marker.
		j.uninstall = true
		p.begin(j)
		return false
	case !j.prepared && !p.prepare(j), !p.decide(j):
		p.enqueue(j.index)
		return true
	default:
		return !j.acting && !j.prepared
	}
}

func (p *process) prepare(j *job) bool {
	j.generation = p.cache[j.index].Generation
	j.prepared = p.patch(j, status.preparing)
	return j.prepared
}

// decide fetches the chart, and starts an action if one is due. It reports false for a retry.
func (p *process) decide(j *job) bool {
	switch o := p.objects[j.index]; {
	case p.pod.image == blindImage:
		p.patch(j, status.cannotFetch)
		return false
	case o.applied >= j.generation:
		j.prepared = false
		return p.conclude(j)
	case p.oneIn(3):
		return true // the download takes a round
	}
	marked := p.patch(j, status.running)
	if marked {
		p.begin(j)
	}
	return marked
}

func (p *process) begin(j *job) {
	p.logf("%s begins an action on %s", object.Where(p.key), p.cache[j.index].ID)
	p.checkAlone(j.index, p)
	j.acting, j.ends = true, p.now.Add(p.objects[j.index].takes)
	p.tally.actions++
}

// act goes on with an action. It does so whatever has become of the release's key.
func (p *process) act(j *job) bool {
	o := p.objects[j.index]
	switch {
	case p.during(j.ends):
		return false
	case o.current == nil:
	case j.uninstall:
		p.remove(j.index)
	case o.poison:
		if !slices.Contains(o.killed, p.key) {
			o.killed = append(o.killed, p.key)
		}
		p.crash("poison " + o.current.String())
		return false
	default:
		if o.applied = j.generation; !p.conclude(j) {
			p.enqueue(j.index)
		}
	}
	return true
}

func (p *process) conclude(j *job) bool {
	if p.objects[j.index].fails {
		return p.patch(j, status.failed)
	}
	return p.patch(j, status.succeeded)
}

// running reports whether the process has a Helm action under way on a release.
func (p *process) running(index int) bool {
	return p != nil && !p.during(p.frozen) && p.frozen.IsZero() &&
		slices.ContainsFunc(p.jobs, func(j *job) bool { return j.acting && j.index == index })
}
