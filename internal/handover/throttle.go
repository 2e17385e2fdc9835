package handover

import (
	"context"
	"sync"
	"time"
)

// throttle adapts the number of bulk writes in flight to what the API server
// takes: a refusal halves it and stops all writes for as long as the server asks,
// and each run of successes raises it by one.
type throttle struct {
	mu        sync.Mutex
	changed   chan struct{}
	limit     int
	inFlight  int
	successes int
	notBefore time.Time
}

// successesPerStep makes growth slow, because every refusal costs a second or more.
const successesPerStep = 100

func newThrottle() *throttle {
	return &throttle{limit: bulkWriters, changed: make(chan struct{})}
}

// acquire waits for a turn, and reports false if ctx ends first. An urgent write
// does not wait for a free place, only for the pause that the server asked for.
func (t *throttle) acquire(ctx context.Context, urgent bool) bool {
	for ctx.Err() == nil {
		t.mu.Lock()
		pause, changed := time.Until(t.notBefore), t.changed
		if pause <= 0 && (urgent || t.inFlight < t.limit) {
			t.inFlight++
			t.mu.Unlock()
			return true
		}
		t.mu.Unlock()
		var over <-chan time.Time
		if pause > 0 {
			over, changed = time.After(pause), nil
		}
		select {
		case <-ctx.Done():
		case <-over:
		case <-changed:
		}
	}
	return false
}

// release ends a turn.
func (t *throttle) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *throttle) succeeded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.successes++; t.successes >= successesPerStep {
		t.successes, t.limit = 0, min(t.limit+1, bulkWriters)
	}
}

func (t *throttle) refused(retryAfter time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	// The refusals of one burst count once.
	if !now.Before(t.notBefore) {
		t.limit = max(t.limit/2, 1)
	}
	if until := now.Add(retryAfter); until.After(t.notBefore) {
		t.notBefore = until
	}
	t.successes = 0
}
