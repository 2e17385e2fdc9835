package integration_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/lab"
)

const (
	plansMetric = "flux_sharder_plans_total"
	// periodicPlan is how often the operator plans although nothing has changed.
	periodicPlan = 30 * time.Second
)

// awaitQuiet waits until the operator has neither planned nor written for a while.
func awaitQuiet(l *lab.Lab, operator *lab.Operator) {
	var plans float64
	var writes map[string]int
	var since time.Time
	l.Eventually("the operator is quiet", func() bool {
		if p, w := operator.Metrics()[plansMetric], l.Writes(); since.IsZero() || p != plans || !maps.Equal(w, writes) {
			plans, writes, since = p, w, time.Now()
		}
		return time.Since(since) > severalPlans
	})
}

// expectQuietWhile repeats do for long enough that plans caused by it cannot pass for the periodic one.
func expectQuietWhile(t *testing.T, l *lab.Lab, operator *lab.Operator, what string, do func()) {
	t.Helper()
	start, plans, writes := time.Now(), operator.Metrics()[plansMetric], l.Writes()
	l.Consistently(2*severalPlans, "the operator runs", func() bool { do(); return !operator.Exited() })
	made := int(operator.Metrics()[plansMetric] - plans)
	if periodic := 1 + int(time.Since(start)/periodicPlan); made > periodic {
		t.Errorf("%d plans were made %s, want at most %d", made, what, periodic)
	}
	lab.ExpectEqual(t, "the writes "+what, writes, l.Writes())
}

func TestServerDefaultsAndNewResourceVersionsCauseNoWriteAndNoPlan(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	operator := l.StartShards(2)
	names := l.Fleet(4, 2)
	l.WaitPlaced()
	l.WaitReady()
	awaitQuiet(l, operator)

	updates := 0
	expectQuietWhile(t, l, operator, "during status updates", func() {
		updates++
		l.SetStatus(names[updates%len(names)], func(r *helmv2.HelmRelease) {
			r.Status.LastAttemptedConfigDigest = fmt.Sprintf("sha256:%d", updates)
			r.Status.Conditions[0].Message = fmt.Sprintf("reworded %d times", updates)
		})
	})
}
