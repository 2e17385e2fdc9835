package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

// KeyWriter changes an object's key, if it still has a resourceVersion, and returns the new one.
type KeyWriter interface {
	WriteKey(ctx context.Context, id object.ID, version, key string) (string, error)
}

// Reporter is told what becomes of each move.
type Reporter interface {
	// Moved follows the write over o that ends a move. One that is put back has no proof, and needs none.
	Moved(move handover.Move, o *object.Object, proof handover.Proof)
	// Deferred is called once for a move that must wait.
	Deferred(move handover.Move, o *object.Object, verdict handover.Verdict)
	// Failed follows each write that the API server rejected. It will be retried.
	Failed(move handover.Move, err error, attempt int)
}

// job is one move that is to be made.
type job struct {
	handover.Move
	lane lane
	// judged means that it has had its first turn.
	judged bool
	// plan is the last plan that asked for it.
	plan  int
	since time.Time
	// past is nil until the job has had to wait, or has failed.
	past *jobHistory
}

// jobHistory is what has kept a job from being done.
type jobHistory struct {
	// reported means that its wait has been.
	reported bool
	// retries follows the failed writes. transits follows the answers that did not come, and puts off only the next transit.
	retries, transits backoff
	// rests counts the times that the object came to rest without moving, and lastRest is when it last did.
	rests    int
	lastRest time.Time
	// putOff is when the move was first safe and better made later, or zero.
	putOff time.Time
	// rejections counts the failed writes in a row over the version rejectedVersion.
	rejections      int
	rejectedVersion string
}

func (j *job) history() *jobHistory {
	if j.past == nil {
		j.past = &jobHistory{}
	}
	return j.past
}

// Mover carries out moves, each as soon as the guard allows it. It has no goroutine of its own.
type Mover struct {
	api      KeyWriter
	clock    clock.PassiveClock
	store    *object.Store
	reporter Reporter
	spawn    func(func(context.Context))

	mu   sync.Mutex
	view *handover.View
	jobs map[object.ID]*job
	// queue has the jobs that are to be judged or are being written, and takes its order from lanes.
	queue workqueue.TypedInterface[*job]
	lanes *lanes
	// waiting has the other jobs, and when each is judged again if its object does not change before.
	waiting map[*job]time.Time
	// plan counts the calls of SetMoves, and rushed are the jobs that have been rushed since BeginPlan.
	plan            int
	rushed          []*job
	pacesPlacements bool
}

// NewMover returns a Mover that makes each write through spawn. It moves nothing until it has a View.
func NewMover(
	api KeyWriter, clk clock.PassiveClock, store *object.Store, reporter Reporter, spawn func(func(context.Context)),
) *Mover {
	lanes := newLanes(clk)
	return &Mover{
		api:      api,
		clock:    clk,
		store:    store,
		reporter: reporter,
		spawn:    spawn,
		view:     &handover.View{},
		jobs:     map[object.ID]*job{},
		queue:    workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[*job]{Queue: lanes}),
		lanes:    lanes,
		waiting:  map[*job]time.Time{},
	}
}

// update makes a change under the lock, and then starts every write that can be made.
func (m *Mover) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	for m.queue.Len() > 0 {
		j, _ := m.queue.Get() // The queue is never shut down.
		j.judged = true
		if !m.attempt(j) {
			m.queue.Done(j)
		}
	}
}

func (m *Mover) enqueue(j *job) {
	delete(m.waiting, j)
	m.queue.Add(j)
}

// wake queues the waiting jobs that pass a test. It keeps them in order, so that a group is split for as short a time as can be.
func (m *Mover) wake(test func(j *job, due time.Time) bool) {
	var woken []*job
	for j, due := range m.waiting {
		if test(j, due) {
			woken = append(woken, j)
		}
	}
	slices.SortFunc(woken, func(a, b *job) int { return object.Compare(a.Object.ID, b.Object.ID) })
	for _, j := range woken {
		m.enqueue(j)
	}
}

// Sweep takes up the moves that have waited long enough.
func (m *Mover) Sweep() {
	m.update(func() {
		now := m.clock.Now()
		m.lanes.sideline()
		m.wake(func(_ *job, due time.Time) bool { return !now.Before(due) })
	})
}

// SetView replaces what the guard knows of the controllers, and takes up the moves that it frees.
func (m *Mover) SetView(view *handover.View) {
	m.update(func() { m.setView(view) })
}

func (m *Mover) setView(view *handover.View) {
	old := m.view
	now := m.clock.Now()
	m.view = view
	m.wake(func(j *job, _ time.Time) bool {
		o := j.Object
		_, fenced := view.Fenced[o.Key]
		answered := view.Answers[o.Key].LetGo(o) != old.Answers[o.Key].LetGo(o)
		return view.Accepts(j.To, now) && (fenced || answered || !old.Accepts(j.To, now))
	})
}

// BeginPlan says that a plan may now be made. It cannot know the moves that are rushed from here on, so SetMoves keeps those.
func (m *Mover) BeginPlan() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rushed = nil
}

// SetMoves replaces the planned moves together with the view, as neither may be judged by an
// older one of the other. A move that is no longer planned is not made.
func (m *Mover) SetMoves(view *handover.View, moves []handover.Move) {
	m.update(func() {
		m.plan++
		for _, j := range m.rushed {
			j.plan = m.plan
		}
		m.rushed = nil
		for _, move := range moves {
			m.planMove(move)
		}
		maps.DeleteFunc(m.jobs, func(_ object.ID, j *job) bool { return j.Reason != handover.Restore && j.plan != m.plan })
		m.setView(view)
	})
}

// planMove keeps the job that an object has, if that is for the same move.
func (m *Mover) planMove(move handover.Move) {
	old := m.jobs[move.Object.ID]
	switch {
	case old == nil && move.Reason == handover.Place && m.lanes.backlog(m.laneOf(move)) >= longestBacklog:
		// A later plan asks for this move again.
	case old == nil:
		m.add(move, m.laneOf(move))
	case old.Reason == handover.Restore || old.plan == m.plan:
	case old.To == move.To && m.laneOf(old.Move) == m.laneOf(move) && old.Object.SamePlacement(move.Object):
		old.Object = move.Object
		old.Unhurried = move.Unhurried
		old.plan = m.plan
	default:
		j := m.add(move, m.laneOf(move))
		if old.past != nil && old.past.reported {
			j.history().reported = true
		}
	}
}

// SetPace says which moves are made slowly, and how slowly.
func (m *Mover) SetPace(pace kinds.Pace) {
	m.update(func() {
		m.pacesPlacements = pace.Placements
		if pace.PerSecond > 0 {
			m.lanes.setPace(pace.PerSecond)
		}
	})
}

func (m *Mover) laneOf(move handover.Move) lane {
	switch move.Reason {
	case handover.Rebalance:
		return paced
	case handover.Shrink, handover.Repool, handover.Regroup:
		// These leave a controller that works.
		if m.pacesPlacements {
			return paced
		}
	case handover.Place:
		if m.pacesPlacements && move.Object.Key == object.MainKey && move.Object.HasHistory {
			return paced
		}
	}
	return bulk
}

// Rush makes one move ahead of all planned ones.
func (m *Mover) Rush(move handover.Move) {
	m.update(func() {
		m.rushed = append(m.rushed, m.add(move, urgent))
	})
}

func (m *Mover) add(move handover.Move, l lane) *job {
	j := &job{Move: move, lane: l, plan: m.plan, since: m.clock.Now()}
	m.jobs[move.Object.ID] = j
	m.enqueue(j)
	return j
}

// Changed tells the Mover that the store has a new version of an object.
func (m *Mover) Changed(id object.ID) {
	m.update(func() {
		if j := m.jobs[id]; j != nil {
			m.enqueue(j)
		}
	})
}

// Busy reports whether a move is planned or under way.
func (m *Mover) Busy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.jobs) > 0 || len(m.lanes.flights) > 0
}
