package cli

import (
	"context"

	"k8s.io/utils/clock"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/report"
	"flux-sharder/internal/sources"
)

// sourceSampler measures source-controller, interval after interval.
type sourceSampler struct {
	client *kube.Client
	clock  clock.PassiveClock
	live   *liveReader
	meter  sources.Meter
}

func newSourceSampler(client *kube.Client, clk clock.PassiveClock) *sourceSampler {
	return &sourceSampler{client: client, clock: clk, live: newLiveReader(client)}
}

func (s *sourceSampler) sample(ctx context.Context, view *fleet.Decision) {
	s.live.readSourceMetrics(ctx, view)
	for _, p := range s.live.Sources.Processes {
		s.meter.Add(s.clock.Now(), p)
	}
}

// finish ends an interval and begins the next.
func (s *sourceSampler) finish(ctx context.Context, by string, limit int) (*sources.Sample, *report.SourceTop) {
	live := s.live
	s.live = newLiveReader(s.client)
	sample := sources.NewSample(live.Sources, s.meter.Take())
	live.listSources(ctx, sample.Suspicious())
	return sample, report.NewSourceTop(sample, by, limit, live.Unread)
}
