package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// tasks makes the requests other than for a key. Each has a name, and backs off by itself.
type tasks struct {
	clock    clock.PassiveClock
	reporter *reporter
	spawn    func(func(context.Context))

	mu sync.Mutex
	// running holds each from its start until a reconcile begins after its end, as no earlier snapshot need show what it did.
	running map[string]*task
	failed  map[string]*failedTask
	// unansweredRoll is the key of the last roll that got no reply, and may yet take effect until unansweredUntil.
	unansweredRoll  string
	unansweredUntil time.Time
}

type task struct {
	// change is set if it writes a Deployment.
	change *provision.Change
	// writes means that the cache will have to catch up with it.
	writes bool
	ended  bool
}

type failedTask struct {
	backoff
	message string
	at      time.Time
}

// errNotNow ends a task that has found nothing to do yet.
var errNotNow = errors.New("not now")

func newTasks(clk clock.PassiveClock, reporter *reporter) *tasks {
	return &tasks{clock: clk, reporter: reporter, running: map[string]*task{}, failed: map[string]*failedTask{}}
}

// attempt does a task unless it is backing off, and reports whether it succeeded.
// Losing to another writer is no failure: the next decision judges the newer version.
func (t *tasks) attempt(ctx context.Context, name string, do func(context.Context) error) bool {
	if t.backingOff(name) {
		return false
	}
	err := do(ctx)
	if lostRace(err) || errors.Is(err, errNotNow) || errors.Is(ctx.Err(), context.Canceled) {
		return false
	}
	t.reporter.trouble(ctx, name, err)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		delete(t.failed, name)
		return true
	}
	failure := cmp.Or(t.failed[name], &failedTask{})
	failure.message = err.Error()
	failure.at = t.clock.Now()
	failure.fail(failure.at, timing.Step, timing.TaskRetry)
	t.failed[name] = failure
	return false
}

func lostRace(err error) bool {
	return (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)) && !deniedByWebhook(err)
}

// deniedByWebhook goes by the words that the API server puts first, as a webhook can deny with any code.
func deniedByWebhook(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && strings.HasPrefix(status.Status().Message, "admission webhook")
}

func (t *tasks) backingOff(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	failure := t.failed[name]
	return failure != nil && failure.waiting(t.clock.Now())
}

// start attempts a task beside the reconciles, unless the last one of that name is still running.
func (t *tasks) start(name string, what task, do func(context.Context) error) {
	if t.backingOff(name) || !t.register(name, &what) {
		return
	}
	t.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, timing.Request)
		defer cancel()
		t.attempt(ctx, name, do)
		t.mu.Lock()
		defer t.mu.Unlock()
		what.ended = true
	})
}

func (t *tasks) register(name string, what *task) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running[name] != nil {
		return false
	}
	t.running[name] = what
	return true
}

// write is start for a write to Flux's namespace. doing begins the message of its error.
func (t *tasks) write(name, doing string, do func(context.Context) error) {
	t.start(name, task{writes: true}, func(ctx context.Context) error { return wrap(doing, do(ctx)) })
}

// collect forgets the tasks that have ended, and reports whether one of them wrote. It returns those that keep failing.
func (t *tasks) collect() (refusals []snapshot.Refusal, wrote bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, what := range t.running {
		if what.ended {
			wrote = wrote || what.writes
			delete(t.running, name)
		}
	}
	now := t.clock.Now()
	for _, name := range slices.Sorted(maps.Keys(t.failed)) {
		failure := t.failed[name]
		// A task that is no longer tried is no longer needed.
		if t.running[name] == nil && now.Sub(failure.at) > 3*timing.TaskRetry {
			delete(t.failed, name)
			continue
		}
		refusals = append(refusals, snapshot.Refusal{Task: name, Error: failure.message, Waiting: failure.waiting(now)})
	}
	return refusals, wrote
}

// changes returns those to Deployments that are under way.
func (t *tasks) changes() []provision.Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	var changes []provision.Change
	for _, what := range t.running {
		if what.change != nil {
			changes = append(changes, *what.change)
		}
	}
	return changes
}

// rollFailed notes a roll that the API server has not itself rejected.
func (t *tasks) rollFailed(key string, err error) {
	if apierrors.ReasonForError(err) != metav1.StatusReasonUnknown && !apierrors.IsTimeout(err) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unansweredRoll = key
	t.unansweredUntil = t.clock.Now().Add(timing.KeyWrite)
}

// noOtherRollPending reports whether no other shard's roll can still take effect.
func (t *tasks) noOtherRollPending(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unansweredRoll == key || t.clock.Now().After(t.unansweredUntil)
}

// wrap adds to an error, if there is one, what was being done.
func wrap(doing string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
