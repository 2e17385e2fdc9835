package handover

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

const (
	urgentWriters = 4
	bulkWriters   = 8
	// pacedPerSecond limits optional moves: the new shard reconciles each one again.
	pacedPerSecond = 20
	// WriteTimeout bounds one label write. A fence must outlast it.
	WriteTimeout = 15 * time.Second
	// recheck is the wait when no event is sure to bring a release up again.
	recheck      = time.Second
	longestRetry = time.Minute
)

// A lane is a queue with writers of its own, so that bulk work delays nothing urgent.
type lane int

const (
	urgent lane = iota
	bulk
	paced
	lanes
)

// Reporter is told what becomes of each move. It is called concurrently.
type Reporter interface {
	// Moved follows a successful write over r.
	Moved(move placement.Move, r *release.Release)
	// Deferred is called once for a move that must wait.
	Deferred(move placement.Move, r *release.Release, verdict Verdict)
	// Failed follows each write that the API server rejected. It will be retried.
	Failed(move placement.Move, err error, attempt int)
}

type job struct {
	placement.Move
	lane     lane
	deferred bool
	failures int
	retryAt  time.Time
	// rebuffs counts the conflicts and refusals in a row of writes over the version rebuffed.
	rebuffs  int
	rebuffed string
}

// Mover carries out moves, each as soon as the guard allows it.
type Mover struct {
	client   rest.Interface
	store    *release.Store
	reporter Reporter
	view     atomic.Pointer[View]
	queues   [lanes]workqueue.TypedDelayingInterface[release.ID]
	throttle *throttle
	pace     *rate.Limiter

	mu   sync.Mutex
	jobs map[release.ID]*job
}

// NewMover returns a Mover that writes through a client for the HelmRelease API.
// It moves nothing until it runs and has a View.
func NewMover(client rest.Interface, store *release.Store, reporter Reporter) *Mover {
	m := &Mover{
		client: client, store: store, reporter: reporter,
		throttle: newThrottle(), pace: rate.NewLimiter(pacedPerSecond, 1), jobs: map[release.ID]*job{},
	}
	for l := range lanes {
		m.queues[l] = workqueue.NewTypedDelayingQueue[release.ID]()
	}
	m.view.Store(&View{})
	return m
}

// Run writes until ctx ends.
func (m *Mover) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for l, writers := range [lanes]int{urgent: urgentWriters, bulk: bulkWriters, paced: 2} {
		for range writers {
			wg.Go(func() { m.work(ctx, lane(l)) })
		}
	}
	<-ctx.Done()
	for _, q := range m.queues {
		q.ShutDown()
	}
	wg.Wait()
}

// SetView replaces what the guard knows of the controllers, and takes up the moves that it frees.
func (m *Mover) SetView(view *View) {
	old := m.view.Swap(view)
	expired := time.Now().After(old.Until)
	if !expired && maps.Equal(old.Accepting, view.Accepting) && len(old.Fenced) == len(view.Fenced) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var freed []*job
	for _, j := range m.jobs {
		_, fenced := view.Fenced[j.Release.Key]
		if view.Accepting[j.To] && (expired || fenced || !old.Accepting[j.To]) {
			freed = append(freed, j)
		}
	}
	// In order, so that a group is split for as short a time as can be.
	slices.SortFunc(freed, func(a, b *job) int { return release.Compare(a.Release.ID, b.Release.ID) })
	for _, j := range freed {
		m.queues[j.lane].Add(j.Release.ID)
	}
}

// SetMoves replaces the planned moves. One that is no longer planned is not made.
func (m *Mover) SetMoves(moves []placement.Move) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.jobs
	m.jobs = make(map[release.ID]*job, len(moves))
	for id, j := range old {
		if j.Reason == placement.Restore {
			m.jobs[id] = j
		}
	}
	for _, move := range moves {
		id := move.Release.ID
		j := old[id]
		switch {
		case m.jobs[id] != nil:
		case j != nil && j.To == move.To && laneOf(j.Reason) == laneOf(move.Reason) && j.Release.SamePlacement(move.Release):
			j.Release = move.Release
			m.jobs[id] = j
		default:
			m.add(&job{Move: move, lane: laneOf(move.Reason)}, j)
		}
	}
}

func laneOf(reason placement.Reason) lane {
	if reason == placement.Rebalance {
		return paced
	}
	return bulk
}

// Rush makes one move ahead of all planned ones.
func (m *Mover) Rush(move placement.Move) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.add(&job{Move: move, lane: urgent}, nil)
}

func (m *Mover) add(j, replaced *job) {
	if replaced != nil {
		j.deferred = replaced.deferred
	}
	m.jobs[j.Release.ID] = j
	m.queues[j.lane].Add(j.Release.ID)
}

// Changed tells the Mover that the store has a new version of a release.
func (m *Mover) Changed(id release.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if j := m.jobs[id]; j != nil {
		m.queues[j.lane].Add(id)
	}
}

func (m *Mover) work(ctx context.Context, l lane) {
	q := m.queues[l]
	for {
		id, closed := q.Get()
		if closed || !m.throttle.acquire(ctx, l == urgent) {
			return
		}
		wrote, wait := m.attempt(ctx, id, l)
		m.throttle.release()
		q.Done(id)
		if wait > 0 {
			q.AddAfter(id, wait)
		}
		if wrote && l == paced {
			_ = m.pace.Wait(ctx) // only a cancelled ctx fails it, which acquire sees
		}
	}
}

// attempt judges the latest version of a release and, if it may move, writes over
// that very version. It returns how long to wait before the next attempt, or 0.
func (m *Mover) attempt(ctx context.Context, id release.ID, l lane) (wrote bool, wait time.Duration) {
	j, state, r := m.current(id, l)
	if j == nil {
		return false, 0
	}
	now, view := time.Now(), m.view.Load()
	if now.Before(state.retryAt) {
		return false, state.retryAt.Sub(now)
	}
	if state.Reason != placement.Restore {
		if !view.Accepting[state.To] || now.After(view.Until) {
			return false, 0 // the view that changes this queues it again
		}
		if verdict := view.Check(r, state.To, now); !verdict.Movable() {
			m.deferMove(j, r, verdict, now)
			if !verdict.Until.IsZero() {
				return false, min(verdict.Until.Sub(now), recheck)
			}
			// A fence frees a busy release without changing it.
			return false, recheck
		}
	}
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	version, err := writeKey(ctx, m.client, r, state.To)
	if err != nil {
		return false, m.failed(j, r, err)
	}
	m.throttle.succeeded()
	m.store.Relabelled(r, state.To, version, time.Now())
	m.finish(j)
	m.reporter.Moved(state.Move, r)
	return true, 0
}

// current returns a release's job, a copy of it, and the release. It drops a job
// that the release has outgrown.
func (m *Mover) current(id release.ID, l lane) (*job, job, *release.Release) {
	m.mu.Lock()
	defer m.mu.Unlock()
	j, r := m.jobs[id], m.store.Get(id)
	if j == nil || j.lane != l {
		return nil, job{}, nil
	}
	if r == nil || !r.SamePlacement(j.Release) || j.Reason == placement.Restore && j.tooLate(r) {
		delete(m.jobs, id)
		return nil, job{}, nil
	}
	return j, *j, r
}

// tooLate reports whether a key is better not put back any more: it has failed a few
// times, or the controller of the other key has begun an action of its own.
func (j *job) tooLate(r *release.Release) bool {
	seen := j.Release
	return j.failures >= 3 || r.Phase == release.Running && (r.PhaseSince != seen.PhaseSince || r.Action != seen.Action)
}

func (m *Mover) finish(j *job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.jobs[j.Release.ID] == j {
		delete(m.jobs, j.Release.ID)
	}
}

// deferMove reports a wait once, unless it is only a moment.
func (m *Mover) deferMove(j *job, r *release.Release, verdict Verdict, now time.Time) {
	const moment = 3 * time.Second
	if !verdict.Busy() || verdict.State == Reconciling && now.Sub(r.Changed) < moment {
		return
	}
	m.mu.Lock()
	first, move := !j.deferred, j.Move
	j.deferred = true
	m.mu.Unlock()
	if first {
		m.reporter.Deferred(move, r, verdict)
	}
}

// failed returns how long to wait after a write over r that did not succeed.
func (m *Mover) failed(j *job, r *release.Release, err error) time.Duration {
	m.mu.Lock()
	if j.rebuffed != r.ResourceVersion {
		j.rebuffed, j.rebuffs = r.ResourceVersion, 0
	}
	j.rebuffs++
	// A webhook can deny with any code. An overloaded server says when to come back,
	// and a real conflict is followed by a newer version.
	seconds, overloaded := apierrors.SuggestsClientDelay(err)
	switch {
	case (apierrors.IsConflict(err) || apierrors.IsNotFound(err)) && j.rebuffs <= 10:
		m.mu.Unlock()
		return recheck
	case apierrors.IsTooManyRequests(err) && (overloaded || j.rebuffs <= 2):
		m.mu.Unlock()
		m.throttle.refused(min(time.Duration(max(seconds, 1))*time.Second, longestRetry))
		return time.Millisecond
	}
	j.failures++
	wait := min(time.Second<<min(j.failures-1, 10)/2, longestRetry)
	j.retryAt = time.Now().Add(wait)
	// A slow webhook must not tie up the writers that new releases need.
	if j.lane == urgent && j.Reason != placement.Restore {
		j.lane = bulk
		m.queues[bulk].AddAfter(j.Release.ID, wait)
	}
	move, attempt := j.Move, j.failures
	m.mu.Unlock()
	m.reporter.Failed(move, err, attempt)
	return wait
}
