package controller

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// backoff spaces out the attempts at each task that keeps failing.
type backoff struct {
	mu    sync.Mutex
	tasks map[string]retry
}

type retry struct {
	wait time.Duration
	at   time.Time
}

func (b *backoff) due(task string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !time.Now().Before(b.tasks[task].at)
}

func (b *backoff) record(task string, failed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !failed {
		delete(b.tasks, task)
		return
	}
	if b.tasks == nil {
		b.tasks = map[string]retry{}
	}
	wait := min(max(2*b.tasks[task].wait, tick), 10*time.Second)
	b.tasks[task] = retry{wait: wait, at: time.Now().Add(wait)}
}

// attempt does a task unless it is backing off, and reports whether it succeeded.
// Losing to another writer is no failure: the next step judges the newer version.
func (e *Engine) attempt(ctx context.Context, task string, do func() error) bool {
	if !e.retries.due(task) {
		return false
	}
	err := do()
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return false
	}
	e.retries.record(task, err != nil)
	e.reporter.trouble(ctx, task, err)
	return err == nil
}
