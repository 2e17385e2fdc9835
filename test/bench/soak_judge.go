package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

const (
	shardsMetric     = "flux_sharder_shards_wanted"
	residentMetric   = "process_resident_memory_bytes"
	heapMetric       = "go_memstats_next_gc_bytes"
	goroutinesMetric = "go_goroutines"
	mib              = 1 << 20
)

func (s *soakRun) judge(ctx context.Context, report *report) error {
	report.add(s.activity())
	report.add(s.flatness("resident memory, MiB", residentMetric, mib, 2))
	report.add(s.flatness("heap at which the collector starts, MiB", heapMetric, mib, 1))
	report.add(s.flatness("goroutines", goroutinesMetric, 1, 0))

	var behind []string
	start := time.Now()
	err := s.await(ctx, "the fleet is at rest", 2*time.Second, 3*time.Minute, func() (_ bool, err error) {
		behind, err = s.leftBehind(ctx)
		progress("%d releases are not at rest%s", len(behind), examples(behind))
		return len(behind) == 0, err
	})
	if err != nil && !errors.Is(err, errTimeout) {
		return err
	}
	report.add(row{
		Measure: "releases left behind", Target: "none", Verdict: holdsIf(len(behind) == 0),
		Figure: fmt.Sprintf("%d, %.0f s after the churn%s", len(behind), time.Since(start).Seconds(), examples(behind)),
	})

	var harmed []string
	harms := s.kubelet.Harms()
	for _, harm := range harms {
		actions := s.kubelet.Storage.Actions(harm.Release)
		if !slices.ContainsFunc(s.kills, func(k kill) bool { return k.explains(harm, actions) }) {
			harmed = append(harmed, harm.String())
			progress("%s; its actions: %v", harm, actions)
		}
	}
	report.add(row{
		Measure: "harm to releases", Target: "none", Verdict: holdsIf(len(harmed) == 0),
		Figure: fmt.Sprintf("%d in %s Helm actions, besides %d effects of the kills themselves%s",
			len(harmed), thousands(len(s.kubelet.Storage.Actions())), len(harms)-len(harmed), examples(harmed)),
	})
	return report.err
}

func examples(all []string) string {
	if len(all) == 0 {
		return ""
	}
	return ": " + strings.Join(all[:min(len(all), 3)], "; ")
}

// activity shows that the soak did what the other rows take for granted.
func (s *soakRun) activity() row {
	var grew, shrank, moves int
	for i := 1; i < len(s.samples); i++ {
		if change := s.samples[i][shardsMetric] - s.samples[i-1][shardsMetric]; change > 0 {
			grew++
		} else if change < 0 {
			shrank++
		}
	}
	last := s.samples[len(s.samples)-1]
	for name, value := range last {
		if strings.HasPrefix(name, "flux_sharder_moves_total{") {
			moves += int(value)
		}
	}
	return row{
		Measure: "what happened", Target: "resizes both ways, and kills", Verdict: holdsIf(min(grew, shrank, len(s.kills)) > 0),
		Figure: fmt.Sprintf("%d created, %d deleted, %d upgraded; %d resizes up, %d down; %d kills; %d moves, %.0f of them failovers",
			s.created, s.deleted, s.upgraded, grew, shrank, len(s.kills), moves, last[`flux_sharder_moves_total{reason="failover"}`]),
	}
}

// flatness compares a metric's median over the last fifth of the soak with that over the second.
// The first is for warming up, and in ten minutes each fifth holds two whole tides.
func (s *soakRun) flatness(measure, metric string, unit, slack float64) row {
	fifth := max(len(s.samples)/5, 1)
	median := func(from int) float64 {
		var values []float64
		for _, one := range s.samples[from:][:fifth] {
			values = append(values, one[metric]/unit)
		}
		slices.Sort(values)
		return values[fifth/2]
	}
	last := len(s.samples) - fifth
	early, late := median(min(fifth, last)), median(last)
	target := "grows by at most 10%"
	if slack > 0 {
		target += fmt.Sprintf(" + %g", slack)
	}
	return row{
		Measure: measure, Target: target, Figure: fmt.Sprintf("%.1f early, %.1f at the end", early, late),
		Verdict: holdsIf(early > 0 && late <= 1.1*early+slack),
	}
}

// leftBehind names the releases that should be gone, are on no live shard, or have work undone.
func (s *soakRun) leftBehind(ctx context.Context) (behind []string, err error) {
	keys, keysErr := s.liveShards(ctx)
	releases, err := s.releases(ctx)
	for _, release := range releases {
		name, key := release.Namespace+"/"+release.Name, release.Labels[fixture.KeyLabel]
		// An action that a kill cut off counts as failed, and Flux does not retry it by default.
		gaveUp := release.Status.ObservedGeneration == release.Generation && meta.IsStatusConditionTrue(release.Status.Conditions, "Stalled")
		switch {
		case release.DeletionTimestamp != nil:
			behind = append(behind, name+" is not deleted")
		case !slices.Contains(keys, key):
			behind = append(behind, fmt.Sprintf("%s has the key %q", name, key))
		case !fixture.Ready(&release) && !gaveUp:
			behind = append(behind, name+" is not Ready")
		}
	}
	return behind, errors.Join(keysErr, err)
}

// explains reports whether a harm is the kill's own doing: the action that it cut off, or the
// unlock and the lost history that follow, up to the release's next good action. actions are the
// release's, oldest first.
func (k kill) explains(harm fakeflux.Harm, actions []fakeflux.Action) bool {
	switch {
	case harm.Kind == fakeflux.Overlap || harm.Time.Before(k.from):
		return false
	case harm.Kind == fakeflux.Aborted:
		return harm.Controller == k.deployment && !harm.Time.After(k.to)
	}
	// An action's outcome reaches the status a moment after its end, and a kill can fall in between.
	const saving = time.Second
	hit := slices.ContainsFunc(actions, func(a fakeflux.Action) bool {
		return a.Controller == k.deployment && a.Start.Before(k.to) && a.End.After(k.from.Add(-saving))
	})
	mended := slices.ContainsFunc(actions, func(a fakeflux.Action) bool {
		return a.Name != "unlock" && !a.Failed && !a.Running() && a.Start.After(k.to) && a.End.Before(harm.Time)
	})
	return hit && !mended
}
