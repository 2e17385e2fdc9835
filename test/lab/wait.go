package lab

import "time"

// Patience is how long Eventually and the Wait methods wait. It allows for a busy machine; a test
// of speed uses Within.
const Patience = 45 * time.Second

const pollPeriod = 150 * time.Millisecond

// Eventually waits until check holds. what completes "timed out waiting until…".
func (l *Lab) Eventually(what string, check func() bool) {
	l.t.Helper()
	l.Within(Patience, what, check)
}

// Within is Eventually with a limit of the caller's.
func (l *Lab) Within(limit time.Duration, what string, check func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(limit); !check(); time.Sleep(pollPeriod) {
		if time.Now().After(deadline) {
			l.t.Fatalf("timed out after %s waiting until %s%s", limit, what, l.describe())
		}
	}
}

// Consistently fails the test unless check holds for the whole period.
func (l *Lab) Consistently(period time.Duration, what string, check func() bool) {
	l.t.Helper()
	for start := time.Now(); ; time.Sleep(pollPeriod) {
		elapsed := time.Since(start)
		if !check() {
			l.t.Fatalf("after %s it no longer holds that %s%s", elapsed.Round(time.Millisecond), what, l.describe())
		}
		if elapsed > period {
			return
		}
	}
}
