package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"flux-sharder/test/fixture"
)

// strayKey names a shard that does not exist.
var strayKey = shardKey(scaleShards)

// floorAndBulk measures the bare patches. They write strayKey, which leaves a bulk move for the
// next operator.
func (s *scaleRun) floorAndBulk(ctx context.Context) error {
	s.stopOperator()
	// The first placement had a watch open too. This one is new, as a relist ends the old one.
	s.keys.stop()
	keys, err := watchKeys(ctx, s.cluster.Config)
	if err != nil {
		return err
	}
	s.keys = keys
	sample := s.names
	if n := s.scale.floorSample; n > 0 && n < len(sample) {
		sample = sample[:n]
	}
	took, err := s.barePatches(ctx, sample)
	if err != nil {
		return err
	}
	placement, floor := s.placement.Seconds(), took.Seconds()*float64(s.size)/float64(len(sample))
	s.report.add(row{
		Measure: "first placement", Target: "at most 1.3× bare patches + 2 s", Verdict: holdsIf(placement <= 1.3*floor+2),
		Figure: fmt.Sprintf("%.1f s, %.2f× bare patches (%.1f s, measured on %s)", placement, placement/floor, floor, thousands(len(sample))),
		Bars: []bar{
			{Panel: placementPanel, Label: s.label, Value: placement},
			{Panel: placementPanel, Label: thousands(s.size) + " bare patches", Value: floor, Baseline: true},
		},
	})
	return s.duringBulk(ctx, len(sample))
}

// barePatches sets the key label with 16 patches in flight, and asks for metadata only in reply.
func (s *scaleRun) barePatches(ctx context.Context, names []string) (time.Duration, error) {
	api, err := metadata.NewForConfig(s.cluster.Config)
	if err != nil {
		return 0, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, fixture.KeyLabel, strayKey)
	options := metav1.PatchOptions{FieldManager: "flux-sharder", FieldValidation: metav1.FieldValidationIgnore}
	var group errgroup.Group
	group.SetLimit(16)
	start := time.Now()
	for _, name := range names {
		key := fixture.ObjectKey(name)
		group.Go(func() error {
			_, err := api.Resource(helmReleases).Namespace(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch, options)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	err = s.await(ctx, "the watch shows the patches", time.Millisecond, patience, func() (bool, error) {
		return s.keys.count(strayKey) == len(names), nil
	})
	return time.Since(start), err
}

// duringBulk creates releases, one after another, in the first third of a bulk move. One that
// queued behind the bulk would be labelled when next to nothing of it is left.
func (s *scaleRun) duringBulk(ctx context.Context, bulk int) error {
	const tenant, most = "latecomer", 20
	if err := fixture.CreateNamespace(ctx, s.api, tenant); err != nil {
		return err
	}
	if err := s.startScaleOperator(); err != nil {
		return err
	}
	err := s.await(ctx, "the bulk move begins", time.Millisecond, time.Minute, func() (bool, error) { return s.keys.count(strayKey) < bulk, nil })
	if err != nil {
		return err
	}
	var slowest time.Duration
	created, left := 0, bulk
	for ; created < most && left > bulk*2/3; created++ {
		delay, err := s.timeToLabel(ctx, fmt.Sprintf("%s/app-%d", tenant, created))
		if err != nil {
			return err
		}
		slowest, left = max(slowest, delay), s.keys.count(strayKey)
	}
	s.report.add(row{
		Measure: "a new release during a bulk move", Target: "labelled ahead of the bulk", Verdict: holdsIf(left > bulk/3),
		Figure: fmt.Sprintf("slowest of %d: %.0f ms; %s of %s moves were still to come after the last",
			created, ms(slowest), thousands(left), thousands(bulk)),
	})
	return nil
}
