package controller

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"flux-sharder/internal/timing"
)

// A lane has writes in flight of its own, so that bulk work delays nothing urgent.
type lane uint8

const (
	urgent lane = iota
	bulk
	paced // This has the optional moves, at the pace of the kind, as the new shard reconciles each object again.
	slow  // This has whatever is in a namespace whose last write took long, as behind a webhook that hangs.
	laneCount
)

var mostInFlight = [laneCount]int{urgent: 4, bulk: 8, paced: 2, slow: 8}

const (
	// share is how many writes a namespace may have in flight while another waits.
	share = 2
	// mostSidelined is how many writes may have given up their places for taking long.
	mostSidelined = 64
	// longestBacklog is the backlog at which a lane is given no more first placements. It is more than an
	// API server takes between two plans, and keeps a new install from holding a job for every object at once.
	longestBacklog = 10_000
	// defaultPace is in moves a second.
	defaultPace = 20
	// successesPerStep is after how many successes the limit of writes rises by one.
	successesPerStep = 100
)

// flight is one write that has not been answered.
type flight struct {
	lane      lane
	namespace string
	began     time.Time
}

// lanes is the order of the Mover's work queue. It shares the writes in flight between the lanes and the namespaces.
// As a workqueue.Queue it shows a job only when there is room for its write, so that the work queue hands out no other.
type lanes struct {
	clock  clock.PassiveClock
	queues [laneCount]namespaceQueue
	// next is the job whose turn it is, or nil. nextLane is the lane that it has come from.
	next     *job
	nextLane lane

	flights  []*flight
	inFlight [laneCount]int
	// slow holds the namespaces that go through the slow lane.
	slow map[string]bool
	pace *rate.Limiter
	// limit is how many writes the API server takes at once. A refusal halves it, and stops all writes until pausedUntil.
	limit, successes int
	pausedUntil      time.Time
}

func newLanes(clk clock.PassiveClock) *lanes {
	l := &lanes{clock: clk, slow: map[string]bool{}, limit: mostInFlight[bulk]}
	l.setPace(defaultPace)
	return l
}

func (l *lanes) setPace(perSecond int) {
	l.pace = rate.NewLimiter(rate.Limit(perSecond), mostInFlight[paced])
}

// backlog returns how many jobs wait for their first turn in a lane. Those that are
// tried again do not count, or enough of them would keep all others out for ever.
func (l *lanes) backlog(in lane) int { return l.queues[in].unjudged }

// Push implements workqueue.Queue.
func (l *lanes) Push(j *job) { l.queues[j.lane].push(j) }

// Touch leaves a job that is queued again in its place.
func (*lanes) Touch(*job) {}

// Len is 1 if a job may start now, and else 0.
func (l *lanes) Len() int {
	// The slow lane hands back what is no longer slow, and is handed what has become so.
	for _, from := range []lane{slow, urgent, bulk, paced, slow} {
		if l.next != nil {
			break
		}
		l.next = l.take(from)
		l.nextLane = from
	}
	if l.next == nil {
		return 0
	}
	return 1
}

// Pop returns the job that Len has found.
func (l *lanes) Pop() *job {
	j := l.next
	l.next = nil
	return j
}

// take removes the job whose turn it is in a lane, or returns nil. It passes on those that belong in another lane by now.
func (l *lanes) take(from lane) *job {
	queue := &l.queues[from]
	belongs := func(namespace string) bool { return l.slow[namespace] == (from == slow) }
	for len(queue.order) > 0 && l.hasRoom(from) {
		i := slices.IndexFunc(queue.order, func(namespace string) bool { return l.flying(namespace) < share || !belongs(namespace) })
		if i < 0 && from == slow {
			return nil
		}
		j := queue.pop(max(i, 0))
		if belongs(j.Object.Namespace) {
			l.takeTurns(from, j.Object.Namespace)
			return j
		}
		l.passOn(from, j)
	}
	return nil
}

// takeTurns lets the other slow namespaces go first, as one that hangs never gets to the end of its jobs.
func (l *lanes) takeTurns(from lane, namespace string) {
	if from == slow {
		l.queues[slow].moveToBack(namespace)
	}
}

func (l *lanes) passOn(from lane, j *job) {
	switch from {
	case slow:
		l.Push(j)
	case urgent:
		l.queues[slow].pushFront(j)
	default:
		l.queues[slow].push(j)
	}
}

func (l *lanes) flying(namespace string) int {
	count := 0
	for _, f := range l.flights {
		if f.namespace == namespace {
			count++
		}
	}
	return count
}

// hasRoom reports whether a write may start. An urgent one waits only for the pause that the server asked for.
func (l *lanes) hasRoom(in lane) bool {
	now := l.clock.Now()
	belowLimit := l.inFlight[urgent]+l.inFlight[bulk]+l.inFlight[paced] < l.limit
	switch {
	case now.Before(l.pausedUntil) || l.inFlight[in] >= mostInFlight[in]:
		return false
	case in == urgent:
		return true
	case in == slow:
		return l.inFlight[slow] < l.limit
	case in == paced:
		return belowLimit && l.pace.TokensAt(now) >= 1
	default:
		return belowLimit
	}
}

// takeOff counts the write of the job that was popped last.
func (l *lanes) takeOff(j *job) *flight {
	f := &flight{lane: l.nextLane, namespace: j.Object.Namespace, began: l.clock.Now()}
	if f.lane == paced {
		l.pace.AllowN(f.began, 1)
	}
	l.flights = append(l.flights, f)
	l.inFlight[f.lane]++
	return f
}

func (l *lanes) takesLong(f *flight) bool { return l.clock.Since(f.began) >= timing.Recheck }

// sideline frees the places of the writes that are taking long.
func (l *lanes) sideline() {
	for _, f := range l.flights {
		if f.lane != slow && l.takesLong(f) && l.inFlight[slow] < mostSidelined {
			l.inFlight[f.lane]--
			l.inFlight[slow]++
			f.lane = slow
			l.slow[f.namespace] = true
		}
	}
}

func (l *lanes) land(f *flight) {
	l.flights = slices.DeleteFunc(l.flights, func(other *flight) bool { return other == f })
	l.inFlight[f.lane]--
	if l.takesLong(f) {
		l.slow[f.namespace] = true
	} else {
		delete(l.slow, f.namespace)
	}
}

func (l *lanes) succeeded() {
	l.successes++
	if l.successes%successesPerStep == 0 {
		l.limit = min(l.limit+1, mostInFlight[bulk])
	}
}

// overloaded stops all writes for as long as the API server has asked. The refusals of one burst count once.
func (l *lanes) overloaded(asked time.Duration) {
	now := l.clock.Now()
	l.successes = 0
	if !now.Before(l.pausedUntil) {
		l.limit = max(l.limit/2, 1)
	}
	if until := now.Add(min(max(asked, timing.Recheck), timing.MoveRetry)); until.After(l.pausedUntil) {
		l.pausedUntil = until
	}
}
