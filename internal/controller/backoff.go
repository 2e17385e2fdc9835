package controller

import (
	"time"

	"k8s.io/client-go/util/workqueue"
)

// backoff is the wait after the failures of one thing, which doubles with each.
// It is client-go's rate limiter on our clock. Its zero value has seen no failure.
type backoff struct {
	limiter workqueue.TypedRateLimiter[struct{}]
	until   time.Time
}

// fail starts the next wait.
func (b *backoff) fail(now time.Time, first, longest time.Duration) {
	if b.limiter == nil {
		b.limiter = workqueue.NewTypedItemExponentialFailureRateLimiter[struct{}](first, longest)
	}
	b.until = now.Add(b.limiter.When(struct{}{}))
}

func (b *backoff) waiting(now time.Time) bool { return now.Before(b.until) }

func (b *backoff) failures() int {
	if b.limiter == nil {
		return 0
	}
	return b.limiter.NumRequeues(struct{}{})
}
