package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/test/inmemory"
)

const (
	// round is the clock's step, and the shards' retry period. In each round every
	// actor has one turn, in random order. While an answer is awaited they get one each beat.
	round = 5 * time.Second
	beat  = time.Second
	// uninstallTimeout is that of every object.
	uninstallTimeout = 2 * time.Minute
	leaseDuration    = 20 * time.Second
	// longestLag is how far a controller's cache or status write can be behind. The operator assumes less than a Lease.
	longestLag    = leaseDuration - beat
	workers       = 2
	maxShards     = 4
	fluxNamespace = inmemory.Namespace
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	never = epoch.AddDate(1, 0, 0)
)

// cluster is one history, and what its kinds share: the time, the API server's faults and Flux's namespace.
type cluster struct {
	rng *rand.Rand
	now time.Time
	// drift is what the readings of the operator's clocks have added to them.
	drift time.Duration
	// trace is nil unless the history is being replayed.
	trace func(string)
	// broken is the first promise that was broken, and harm its message without the particulars.
	broken, harm string

	server *inmemory.Server
	// bundled means that the main controller's pod serves the artifacts, so that shards need services.
	bundled bool
	// refused holds until when the operator cannot write the Deployment or the Service of a name.
	refused map[string]time.Time
	// unfinished are the reconciles whose coroutines have yet to end.
	unfinished map[*job]bool

	// outage, slow and flaky are when the API server is back, quick again, and done with failing writes.
	outage, slow, flaky time.Time
	inFlight            []request

	// unanswered and late are until when no controller can be asked, and its answers are slow.
	unanswered, late time.Time
	// chartOutage is until when every download fails.
	chartOutage time.Time
	// operatorDown is when a killed operator starts again.
	operatorDown time.Time
	clocksAgree  bool

	worlds []*world
	// controllers are those of all kinds.
	controllers   []*slot
	actors, quick []func()
	// eachTurn may be set to be called after each actor's turn.
	eachTurn func()
	tally    tally
}

func newCluster(seed uint64, trace func(string)) *cluster {
	c := &cluster{
		rng:        rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // a history must be repeatable
		now:        epoch,
		trace:      trace,
		bundled:    seed%2 == 1,
		refused:    map[string]time.Time{},
		unfinished: map[*job]bool{},
	}
	c.server = inmemory.NewServer(func() time.Time { return c.now })
	return c
}

// close ends the reconciles that are left at the end of a history.
func (c *cluster) close() {
	for j := range c.unfinished {
		j.halt()
	}
}

// step runs one round.
func (c *cluster) step() {
	for range round/beat - 1 {
		c.tick()
		if slices.ContainsFunc(c.worlds, func(w *world) bool { return w.operator.awaitsAnswer() || w.drain.awaitsAnswer() }) {
			c.turns(c.quick)
		}
	}
	c.tick()
	c.tally.rounds++
	for _, s := range c.controllers {
		if s.key != "" {
			s.enforceDeadline()
		}
	}
	c.turns(c.actors)
	for _, w := range c.worlds {
		w.checkTransit()
		w.forgetLayouts()
		w.noteEssentials()
	}
}

// tick lets a beat pass, and the controllers' slow writes land on time.
func (c *cluster) tick() {
	c.now = c.now.Add(beat)
	for _, s := range c.controllers {
		for p := range s.processes {
			for _, j := range p.jobs {
				j.land()
			}
		}
	}
}

func (c *cluster) turns(actors []func()) {
	c.rng.Shuffle(len(actors), func(i, j int) { actors[i], actors[j] = actors[j], actors[i] })
	for _, act := range actors {
		if act(); c.eachTurn != nil {
			c.eachTurn()
		}
	}
}

// run steps for a period, and calls before ahead of each round.
func (c *cluster) run(period time.Duration, before func()) {
	for end := c.now.Add(period); c.now.Before(end) && c.broken == ""; {
		before()
		c.step()
	}
}

func (c *cluster) oneIn(n int) bool { return c.rng.IntN(n) == 0 }

// upTo returns a whole number of rounds, at least one.
func (c *cluster) upTo(limit time.Duration) time.Duration {
	return round * time.Duration(1+c.rng.IntN(int(limit/round)))
}

// belowLease returns a whole number of beats, at least one, that is less than a Lease duration.
func (c *cluster) belowLease() time.Duration {
	return beat * time.Duration(1+c.rng.IntN(int(longestLag/beat)))
}

// skew is how far a new process's clock is off.
func (c *cluster) skew() time.Duration {
	if !c.oneIn(3) || c.clocksAgree {
		return 0
	}
	limit := []time.Duration{time.Minute, time.Hour}[c.rng.IntN(2)]
	return c.upTo(2*limit) - limit
}

func (c *cluster) during(end time.Time) bool { return c.now.Before(end) }

func (c *cluster) nextVersion() string { return c.server.NextVersion() }

func (c *cluster) deployment(name string) *appsv1.Deployment { return c.server.Deployments.Get(name) }

// putDeployment stores a Deployment whose status has caught up with it.
func (c *cluster) putDeployment(d *appsv1.Deployment) {
	next := *d
	next.Status = statusOf(d)
	c.server.Deployments.Store(&next)
}
