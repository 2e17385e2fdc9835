package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/timing"
	"flux-sharder/test/fixture"
)

const (
	// aftermath is long enough for the plan and the events that follow a change.
	aftermath = 2 * time.Second
	// periodicPlan is how often the operator plans although nothing has changed.
	periodicPlan = 30 * time.Second
)

// newReleases adds releases to the tenants in turn, ten a second. The CPU time is all that the
// operator uses meanwhile, with the plans that they cause.
func (s *scaleRun) newReleases(ctx context.Context) error {
	const gap = 100 * time.Millisecond
	// A larger fleet is planned less often, and the step must last for several plans.
	count := max(100, int(3*timing.PlanEvery(s.size)/gap))
	var delays []time.Duration
	used, err := s.costOf(ctx, func() error {
		for i := range count {
			next := time.Now().Add(gap)
			delay, err := s.timeToLabel(ctx, fmt.Sprintf("tenant-%d/new-%d", i%(s.size/perTenant), i))
			if err != nil {
				return err
			}
			delays = append(delays, delay)
			time.Sleep(time.Until(next))
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.Sort(delays)
	p99, cpu := delays[count*99/100-1], used.cpu/time.Duration(count)
	s.report.add(row{
		Measure: "a new release, creation to label", Target: "p99 at most 100 ms", Verdict: holdsIf(p99 <= 100*time.Millisecond),
		Figure: fmt.Sprintf("p99 %.0f ms (median %.0f, slowest %.0f, of %d)", ms(p99), ms(delays[count/2]), ms(delays[count-1]), count),
	})
	s.report.add(row{
		Measure: "a new release, CPU", Target: "at most 5 ms", Verdict: holdsIf(cpu <= 5*time.Millisecond),
		Figure: fmt.Sprintf("%.1f ms, with %d plans in %.0f s", ms(cpu), used.plans, used.elapsed.Seconds()),
	})
	if err := sleep(ctx, aftermath); err != nil {
		return err
	}
	return s.reportPeak("peak resident memory, up to the last new release", false)
}

// timeToLabel creates a release, and times it from the request until the watch shows its key.
func (s *scaleRun) timeToLabel(ctx context.Context, name string) (time.Duration, error) {
	start := time.Now()
	if err := s.api.Create(ctx, fixture.Release(name, s.values)); err != nil {
		return 0, err
	}
	var seen sighting
	err := s.await(ctx, name+" is labelled", 2*time.Millisecond, patience, func() (bool, error) {
		seen = s.keys.sighting(name)
		return seen.key != "", nil
	})
	return seen.at.Sub(start), err
}

// statusUpdates lasts for several of the operator's planning periods, so that plans caused by the
// updates cannot pass for the periodic one.
func (s *scaleRun) statusUpdates(ctx context.Context) error {
	const count, gap = 100, 40 * time.Millisecond
	// The releases of the step before keep the operator planning for their first three seconds.
	if err := sleep(ctx, 5*time.Second); err != nil {
		return err
	}
	used, err := s.costOf(ctx, func() error {
		for i := range count {
			next := time.Now().Add(gap)
			patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"lastAttemptedConfigDigest":"sha256:%d"}}`, i))
			if err := s.api.Status().Patch(ctx, fixture.Release(s.names[i%s.size]), patch); err != nil {
				return err
			}
			time.Sleep(time.Until(next))
		}
		return nil
	})
	if err != nil {
		return err
	}
	periodic := 1 + int(used.elapsed/periodicPlan)
	s.report.add(row{
		Measure: "a status update that changes nothing we use", Target: "no write, no plan but the one every 30 s",
		Figure:  fmt.Sprintf("%d updates in %.0f s: %d writes, %d plans", count, used.elapsed.Seconds(), used.writes, used.plans),
		Verdict: holdsIf(used.writes == 0 && used.plans <= periodic),
	})
	return nil
}

func (s *scaleRun) idle(ctx context.Context) error {
	used, err := s.costOf(ctx, func() error { return sleep(ctx, s.scale.idleFor) })
	if err != nil {
		return err
	}
	percent := 100 * used.cpu.Seconds() / used.elapsed.Seconds()
	s.report.add(row{
		Measure: "idle", Target: "no write but the leader Lease, under 1% of a core",
		Figure: fmt.Sprintf("%.2f%% of a core over %.0f s; %d Lease writes, %d others",
			percent, used.elapsed.Seconds(), used.leaseWrites, used.writes),
		Verdict: holdsIf(used.writes == 0 && percent < 1),
	})
	return nil
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }
