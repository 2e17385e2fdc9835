package operator

import (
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
	"k8s.io/client-go/util/flowcontrol"

	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/snapshot"
)

// longestBackoff is the most that a task which keeps failing waits.
const longestBackoff = 10 * time.Second

// tasks are the loop's requests other than for a key. Each has a name, and backs off by itself.
type tasks struct {
	retries *flowcontrol.Backoff

	mu sync.Mutex
	// running holds each from its start until a step begins after its end, as no earlier snapshot need show what it did.
	running map[string]*task
	failed  map[string]failure
	// unanswered is the last roll that got no reply, and may yet take effect until that time.
	unanswered struct {
		key   string
		until time.Time
	}
}

type task struct {
	// change is set if it writes a Deployment.
	change        *provision.Change
	writes, ended bool
}

type failure struct {
	text string
	at   time.Time
}

// attempt does a task unless it is backing off, and reports whether it succeeded.
// Losing to another writer is no failure: the next step judges the newer version.
func (l *Loop) attempt(ctx context.Context, name string, do func(context.Context) error) bool {
	if l.backingOff(name) {
		return false
	}
	err := do(ctx)
	if lostRace(err) || errors.Is(err, errNotNow) || errors.Is(ctx.Err(), context.Canceled) {
		return false
	}
	l.reporter.trouble(ctx, name, err)
	l.tasks.mu.Lock()
	defer l.tasks.mu.Unlock()
	if now := l.opts.Clock.Now(); err != nil {
		l.tasks.retries.Next(name, now)
		l.tasks.failed[name] = failure{err.Error(), now}
		return false
	}
	l.tasks.retries.Reset(name)
	delete(l.tasks.failed, name)
	return true
}

// errNotNow ends a task that has found nothing to do yet.
var errNotNow = errors.New("not now")

func lostRace(err error) bool {
	return (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)) && !deniedByWebhook(err)
}

// deniedByWebhook goes by the words that the API server puts first, as a webhook can deny with any code.
func deniedByWebhook(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && strings.HasPrefix(status.Status().Message, "admission webhook")
}

func (l *Loop) backingOff(name string) bool {
	return l.tasks.retries.IsInBackOffSinceUpdate(name, l.opts.Clock.Now())
}

// beside attempts a task off the loop, unless the last one of that name is still running.
func (l *Loop) beside(name string, t task, do func(context.Context) error) {
	l.tasks.mu.Lock()
	start := l.tasks.running[name] == nil && !l.backingOff(name)
	if start {
		l.tasks.running[name] = &t
	}
	if l.tasks.mu.Unlock(); !start {
		return
	}
	l.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		l.attempt(ctx, name, do)
		l.tasks.mu.Lock()
		defer l.tasks.mu.Unlock()
		t.ended = true
	})
}

// write is beside for something that the cache will have to catch up with.
func (l *Loop) write(name, what string, do func(context.Context) error) {
	l.beside(name, task{writes: true}, func(ctx context.Context) error { return doing(what, do(ctx)) })
}

// collect forgets the tasks that have ended, and returns those that keep failing. One that is no longer tried is no longer needed.
func (l *Loop) collect() (refusals []snapshot.Refusal) {
	l.tasks.mu.Lock()
	defer l.tasks.mu.Unlock()
	maps.DeleteFunc(l.tasks.running, func(_ string, t *task) bool {
		l.ahead = l.ahead || t.ended && t.writes
		return t.ended
	})
	for _, name := range slices.Sorted(maps.Keys(l.tasks.failed)) {
		if f := l.tasks.failed[name]; l.tasks.running[name] == nil && l.opts.Clock.Since(f.at) > 3*longestBackoff {
			delete(l.tasks.failed, name)
		} else {
			refusals = append(refusals, snapshot.Refusal{Task: name, Error: f.text, Waiting: l.backingOff(name)})
		}
	}
	return refusals
}

// changing returns the changes to Deployments that are under way.
func (l *Loop) changing() (changes []provision.Change) {
	l.tasks.mu.Lock()
	defer l.tasks.mu.Unlock()
	for _, t := range l.tasks.running {
		if t.change != nil {
			changes = append(changes, *t.change)
		}
	}
	return changes
}

// rollFailed notes a roll that the API server has not itself rejected.
func (l *Loop) rollFailed(key string, err error) {
	if apierrors.ReasonForError(err) == metav1.StatusReasonUnknown || apierrors.IsTimeout(err) {
		l.tasks.mu.Lock()
		defer l.tasks.mu.Unlock()
		l.tasks.unanswered.key, l.tasks.unanswered.until = key, l.opts.Clock.Now().Add(WriteTimeout)
	}
}

// mayRoll reports whether no other shard's roll can still take effect.
func (l *Loop) mayRoll(key string) bool {
	l.tasks.mu.Lock()
	defer l.tasks.mu.Unlock()
	return l.tasks.unanswered.key == key || l.opts.Clock.Now().After(l.tasks.unanswered.until)
}

// doing adds to an error, if there is one, what failed.
func doing(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
