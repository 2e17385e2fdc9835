package operator

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// A lane is a queue with writes in flight of its own, so that bulk work delays nothing urgent.
type lane int

const (
	urgent lane = iota
	bulk
	paced // optional moves, at the pace of the kind: the new shard reconciles each one again
	slow  // whatever is in a namespace whose last write took long, as behind a webhook that hangs
	lanes
)

var mostInFlight = [lanes]int{urgent: 4, bulk: 8, paced: 2, slow: 8}

const (
	// share is how many writes a namespace may have in flight while another waits.
	share = 2
	// slowWrite is after how long a write gives up its place, and mostSlow how many may have.
	slowWrite = time.Second
	mostSlow  = 64
)

// queue holds jobs in order, and those of one namespace together.
type queue struct {
	order []string
	jobs  map[string][]*job
}

func (q *queue) push(j *job) {
	namespace := j.Object.Namespace
	if q.jobs == nil {
		q.jobs = map[string][]*job{}
	}
	if len(q.jobs[namespace]) == 0 {
		q.order = append(q.order, namespace)
	}
	q.jobs[namespace] = append(q.jobs[namespace], j)
}

// pushFront puts a job, and its namespace, ahead of all others.
func (q *queue) pushFront(j *job) {
	namespace := j.Object.Namespace
	q.push(j)
	jobs := q.jobs[namespace]
	copy(jobs[1:], jobs)
	jobs[0] = j
	q.order = slices.Insert(q.without(namespace), 0, namespace)
}

// yield puts a namespace that has more jobs behind all others.
func (q *queue) yield(namespace string) {
	if len(q.jobs[namespace]) > 0 {
		q.order = append(q.without(namespace), namespace)
	}
}

func (q *queue) without(namespace string) []string {
	return slices.DeleteFunc(q.order, func(other string) bool { return other == namespace })
}

// pop takes the first job of the namespace at an index of order.
func (q *queue) pop(i int) *job {
	namespace := q.order[i]
	jobs := q.jobs[namespace]
	j := jobs[0]
	if jobs[0], q.jobs[namespace] = nil, jobs[1:]; len(jobs) == 1 {
		delete(q.jobs, namespace)
		q.order = slices.Delete(q.order, i, i+1)
	}
	return j
}

// flight is one write that has not been answered.
type flight struct {
	lane      lane
	namespace string
	began     time.Time
}

// traffic shares the writes in flight between the lanes and the namespaces.
type traffic struct {
	queues   [lanes]queue
	flights  []*flight
	inFlight [lanes]int
	// slow holds the namespaces that go through the slow lane.
	slow map[string]bool
	pace *rate.Limiter
	// limit is how many writes the API server takes at once: a refusal halves it and stops all
	// writes until pausedUntil, and each hundred successes raise it by one.
	limit, successes int
	pausedUntil      time.Time
}

// next takes the job whose turn it is in a lane, or returns nil.
func (t *traffic) next(l lane, now time.Time) *job {
	for q := &t.queues[l]; len(q.order) > 0 && t.hasRoom(l, now); {
		i := slices.IndexFunc(q.order, func(namespace string) bool { return t.flying(namespace) < share || t.slow[namespace] != (l == slow) })
		if i < 0 && l == slow {
			break
		}
		switch j := q.pop(max(i, 0)); {
		case t.slow[j.Object.Namespace] == (l == slow):
			// Slow namespaces take turns, as one that hangs never gets to the end of its jobs.
			if l == slow {
				q.yield(j.Object.Namespace)
			}
			return j
		case l == slow:
			t.queues[j.lane].push(j)
		case l == urgent:
			t.queues[slow].pushFront(j)
		default:
			t.queues[slow].push(j)
		}
	}
	return nil
}

func (t *traffic) flying(namespace string) (n int) {
	for _, f := range t.flights {
		if f.namespace == namespace {
			n++
		}
	}
	return n
}

// hasRoom reports whether a write may start. An urgent one waits only for the pause that the server asked for.
func (t *traffic) hasRoom(l lane, now time.Time) bool {
	if now.Before(t.pausedUntil) || t.inFlight[l] >= mostInFlight[l] {
		return false
	}
	if l == slow {
		return t.inFlight[slow] < t.limit
	}
	return l == urgent || t.inFlight[urgent]+t.inFlight[bulk]+t.inFlight[paced] < t.limit && (l != paced || t.pace.TokensAt(now) >= 1)
}

func (t *traffic) takeOff(l lane, namespace string, now time.Time) *flight {
	if l == paced {
		t.pace.AllowN(now, 1)
	}
	f := &flight{l, namespace, now}
	t.flights, t.inFlight[l] = append(t.flights, f), t.inFlight[l]+1
	return f
}

// sideline frees the places of the writes that are taking long.
func (t *traffic) sideline(now time.Time) {
	for _, f := range t.flights {
		if f.lane != slow && now.Sub(f.began) >= slowWrite && t.inFlight[slow] < mostSlow {
			t.inFlight[f.lane]--
			t.inFlight[slow]++
			f.lane, t.slow[f.namespace] = slow, true
		}
	}
}

func (t *traffic) land(f *flight, now time.Time) {
	t.flights, t.inFlight[f.lane] = slices.DeleteFunc(t.flights, func(other *flight) bool { return other == f }), t.inFlight[f.lane]-1
	if t.slow[f.namespace] = true; now.Sub(f.began) < slowWrite {
		delete(t.slow, f.namespace)
	}
}

func (t *traffic) succeeded() {
	if t.successes++; t.successes%100 == 0 {
		t.limit = min(t.limit+1, mostInFlight[bulk])
	}
}

// overloaded stops all writes for as long as the API server has asked. The refusals of one burst count once.
func (t *traffic) overloaded(seconds int, now time.Time) {
	if t.successes = 0; !now.Before(t.pausedUntil) {
		t.limit = max(t.limit/2, 1)
	}
	if until := now.Add(min(time.Duration(max(seconds, 1))*time.Second, longestRetry)); until.After(t.pausedUntil) {
		t.pausedUntil = until
	}
}
