package lab

import (
	"slices"
	"time"
)

// Patience is how long Eventually and the Wait methods wait. It only ends a test that would hang,
// so it outlasts several Leases on a busy machine. How soon the operator acts is tested on a fake clock.
const Patience = 3 * time.Minute

const pollPeriod = 150 * time.Millisecond

// Eventually waits until check holds. what completes "timed out waiting until…".
func (l *Lab) Eventually(what string, check func() bool) {
	l.t.Helper()
	l.Within(Patience, what, check)
}

// Within is Eventually for what can take longer than Patience.
func (l *Lab) Within(limit time.Duration, what string, check func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(limit); !check(); time.Sleep(pollPeriod) {
		if time.Now().After(deadline) {
			l.t.Fatalf("timed out after %s waiting until %s%s", limit, what, l.describe())
		}
	}
}

// Consistently fails the test unless check holds for the whole period, and until the running
// operators have made a step for each second of it. So a test cannot pass merely because a busy
// machine gave the operator no turn.
func (l *Lab) Consistently(period time.Duration, what string, check func() bool) {
	l.t.Helper()
	running := slices.DeleteFunc(slices.Clone(l.operators), (*Operator).Exited)
	enough := totalSteps(running) + int(period/time.Second)
	l.Throughout(period, what, check)
	l.Eventually("the operator has had its turn", func() bool {
		stepped := len(running) == 0 || totalSteps(running) >= enough
		if !check() {
			l.t.Fatalf("it no longer holds that %s%s", what, l.describe())
		}
		return stepped
	})
}

func totalSteps(operators []*Operator) int {
	total := 0
	for _, operator := range operators {
		total += operator.steps()
	}
	return total
}

// Throughout fails the test unless check holds for the whole period. It is for an operator
// that cannot make a step; any other is watched with Consistently.
func (l *Lab) Throughout(period time.Duration, what string, check func() bool) {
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
