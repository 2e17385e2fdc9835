package simulation

import (
	"context"
	"iter"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/test/inmemory"
)

// sharder is one run of flux-sharder, as the operator or as a drain. It is the Counter of its Reconciler.
type sharder struct {
	*world
	name   string
	clock  skewedClock
	client *inmemory.Client
	loop   *controller.Reconciler
	last   *fleet.Decision
	// done means that it is a drain which has reached its goal.
	done bool
	// sent is when the write that is being served was handed to spawn.
	sent time.Time
	// pause lets time pass in the task that is being served. It is nil unless answers are late.
	pause func(time.Duration)

	// These are until when each watch delivers nothing.
	staleObjects, staleLeases, staleWorkload, staleNamespaces time.Time
}

// skewedClock follows the world. Its timers never fire: a Reconciler that is driven in turns waits for nothing.
type skewedClock struct {
	*clocktesting.FakeClock
	world *world
	skew  time.Duration
}

// Now is a nanosecond later at each call, so that what happens within one beat has an order, as it has on a real clock.
func (c skewedClock) Now() time.Time {
	c.world.drift += time.Nanosecond
	return c.world.now.Add(c.skew + c.world.drift)
}

func (c skewedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

func (w *world) start(name string, settings fleet.Settings, goal controller.Goal) *sharder {
	s := &sharder{world: w, name: name, clock: skewedClock{clocktesting.NewFakeClock(epoch), w, w.skew()}}
	w.logf("%s starts, its clock off by %s", name, s.clock.skew)
	log := logr.Discard()
	if w.trace != nil {
		log = funcr.New(func(_, line string) { w.logf("%s says %s", name, line) }, funcr.Options{})
	}
	s.client = &inmemory.Client{Kind: w.api, Now: s.clock.Now, Serve: s.serve, Scrape: s.scrape}
	s.loop = controller.New(controller.Options{API: s.client, Clock: s.clock, Settings: settings, Pace: w.kind.Pace, Goal: goal, Log: log, Counter: s})
	if err := s.loop.Start(context.Background(), s.spawn); err != nil {
		w.failf("%s does not start: %v", name, err)
	}
	return s
}

// spawn queues a write or a reading. A process that has ended begins no further one.
func (s *sharder) spawn(task func(context.Context)) {
	if s != s.operator && s != s.drain {
		return
	}
	sent, due := s.now, s.now
	if s.during(s.slow) {
		due = due.Add(s.upTo(longestDelay))
	}
	s.inFlight = append(s.inFlight, request{due: due, serve: func() {
		if s.sent = sent; !s.during(s.late) {
			task(context.Background())
			return
		}
		resume, _ := iter.Pull(func(yield func(time.Duration) bool) {
			s.pause = func(d time.Duration) { yield(d) }
			task(context.Background())
		})
		if d, paused := resume(); paused {
			s.inFlight = append(s.inFlight, request{due: s.now.Add(d), serve: func() { resume() }})
		}
		s.pause = nil
	}})
}

// awaitsAnswer reports whether it wants to hear soon from a controller that can be asked.
func (s *sharder) awaitsAnswer() bool {
	if s == nil || s.last == nil || s.during(s.unanswered) || s.during(s.outage) {
		return false
	}
	for key := range s.last.Answers.Targets {
		if s.last.WantsMetrics[key] {
			return true
		}
	}
	return false
}

func (s *sharder) reconcile() {
	s.deliver()
	if _, err := s.loop.Reconcile(context.Background(), reconcile.Request{}); err != nil {
		s.failf("%s cannot reconcile: %v", s.name, err)
	}
}

func (s *sharder) sweep() {
	if s == nil {
		return
	}
	s.deliverObjects()
	s.loop.Sweep()
	if s.oneIn(2) {
		s.land()
	}
}

// operate is the operator's turn.
func (w *world) operate() {
	if w.operator == nil {
		if w.during(w.operatorDown) || w.during(w.outage) {
			return
		}
		w.operator = w.start("operator", w.settings, controller.Sharding{Flags: "{}"})
	}
	w.operator.reconcile()
}

// stepDrain is the turn of a drain, if one runs.
func (w *world) stepDrain() {
	if w.drain == nil {
		return
	}
	w.drain.reconcile()
	if w.drain.done {
		w.logf("drain ends")
		w.drain.loop.Stop(context.Background())
		w.drain = nil
	}
}

func (s *sharder) Decided(d *fleet.Decision) {
	for _, sh := range d.Inventory.Shards {
		if s.trace != nil && (s.last == nil || s.last.Inventory.Shard(sh.Key) == nil || s.last.Inventory.Shard(sh.Key).Reason != sh.Reason) {
			s.logf("%s finds %s %s", s.name, sh.Key, sh.Reason)
		}
		if sh.Downloads.Blamed {
			s.blamed = sh.Key
		}
	}
	s.last = d
	s.checkDecision(d)
}

func (s *sharder) Moved(move handover.Move, proof handover.Proof, _ time.Time) {
	s.logf("%s has moved %s to %s by %q: %s", s.name, move.Object.ID, object.Where(move.To), proof, move.Reason)
	if s.eachMove != nil {
		s.eachMove(move)
	}
	if move.Reason == handover.Repool {
		s.tally.repooled++
	}
	switch proof {
	case handover.ByLock:
		s.tally.byLock++
	case handover.ByAnswer:
		s.tally.byAnswer++
	case handover.ByAbsence:
		s.tally.byAbsence++
	}
}

func (*sharder) Checked(int, bool) {}
func (*sharder) Deferred()         {}
func (*sharder) Failed()           {}
