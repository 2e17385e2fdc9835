package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// The fleet swells and ebbs between two sizes, which takes --shards=auto up and down.
const (
	soakTenants       = 24
	lowTide, highTide = 30, 120
	releasesPerShard  = 20
	fewestShards      = 2
	shortestSoak      = 20 * time.Second
)

// soakRun is a soak of simulated controllers under one operator process.
type soakRun struct {
	*rig
	start time.Time
	// tide is the time from one low tide to the next.
	tide time.Duration

	// Each group of fields belongs to one goroutine until the churn is over.
	live                       []string
	created, deleted, upgraded int

	kills []kill

	samples []sample
}

func (b *bench) runSoak(ctx context.Context) error {
	if b.duration < shortestSoak {
		return fmt.Errorf("-duration=%s is too short: give %s or more", b.duration, shortestSoak)
	}
	on := b.describeMachine(ctx)
	return b.withRig(ctx, fakeflux.Simulated, fixture.FluxAIO(namespace), func(r *rig) error {
		s := &soakRun{rig: r, tide: min(b.duration, time.Minute)}
		if err := s.run(ctx); err != nil {
			return err
		}
		return s.judge(ctx, b.newReport(fmt.Sprintf("A soak of %s", b.duration), on))
	})
}

func (s *soakRun) run(ctx context.Context) error {
	if _, err := fixture.CreateFleet(ctx, s.api, soakTenants, 0); err != nil {
		return err
	}
	err := s.startOperator("--shards=auto", "--shrink-after=2s",
		fmt.Sprintf("--min-shards=%d", fewestShards), fmt.Sprintf("--releases-per-shard=%d", releasesPerShard))
	if err != nil {
		return err
	}
	if err := s.awaitShards(ctx, fewestShards); err != nil {
		return err
	}
	for _, name := range []string{residentMetric, heapMetric, goroutinesMetric} {
		if _, err := s.operator.metric(ctx, name); err != nil {
			return err
		}
	}
	s.start = time.Now()
	if err := s.takeSample(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.repeat(ctx, 200*time.Millisecond, s.churn) })
	// Five kills in two tides fall on different phases of them.
	group.Go(func() error { return s.repeat(ctx, s.tide*2/5, s.killShard) })
	group.Go(func() error { return s.repeat(ctx, time.Second, s.takeSample) })
	return group.Wait()
}

// repeat calls do once in each period until the soak's time is up.
func (s *soakRun) repeat(ctx context.Context, period time.Duration, do func(context.Context) error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	end := time.After(time.Until(s.start.Add(s.duration)))
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-end:
			return nil
		case <-ticker.C:
		}
		if err := do(ctx); err != nil {
			return err
		}
	}
}

// pick returns a number below n.
func pick(n int) int { return rand.IntN(n) } //nolint:gosec // it chooses load, not secrets

func (s *soakRun) nextValues() fakeflux.Values {
	return fakeflux.Values{Revision: s.created + s.upgraded, Duration: time.Duration(pick(800)) * time.Millisecond}
}

// churn deletes, creates and upgrades at least one release each, and follows the tide. No name is
// used twice, so whatever the operator fails to forget adds up.
func (s *soakRun) churn(ctx context.Context) error {
	phase := 2 * math.Pi * time.Since(s.start).Seconds() / s.tide.Seconds()
	wanted := lowTide + int((highTide-lowTide)*(1-math.Cos(phase))/2)
	// Small steps keep the mix of changes the same when the API server cannot keep up.
	wanted = min(max(wanted, len(s.live)-3), len(s.live)+3)
	for keep := max(min(wanted, len(s.live))-1, 0); len(s.live) > keep; {
		at := pick(len(s.live))
		if err := s.api.Delete(ctx, fixture.Release(s.live[at])); err != nil {
			return err
		}
		s.live, s.deleted = slices.Delete(s.live, at, at+1), s.deleted+1
	}
	for len(s.live) < wanted {
		name := fmt.Sprintf("tenant-%d/app-%d", pick(soakTenants), s.created)
		if err := s.api.Create(ctx, fixture.Release(name, withValues(s.nextValues()))); err != nil {
			return err
		}
		s.live, s.created = append(s.live, name), s.created+1
	}
	s.upgraded++
	return s.upgrade(ctx, s.live[pick(len(s.live))], s.nextValues())
}

// kill is a kill -9 that the soak dealt, at some time between from and to.
type kill struct {
	deployment string
	from, to   time.Time
}

// killShard kills a shard's process. Every other one stays down for twice its Lease, so that its
// releases fail over; the rest restart at once.
func (s *soakRun) killShard(ctx context.Context) error {
	const downFor = 12 * time.Second
	keys, err := s.liveShards(ctx)
	if err != nil || len(keys) == 0 {
		return err
	}
	k := kill{deployment: fixture.ShardPrefix + keys[pick(len(keys))], from: time.Now()}
	if len(s.kills)%2 == 0 {
		s.kubelet.Inject(k.deployment, fakeflux.Fault{CrashLoop: true})
		time.AfterFunc(downFor, func() { s.kubelet.Heal(k.deployment) })
	}
	s.kubelet.Kill(k.deployment)
	k.to = time.Now()
	s.kills = append(s.kills, k)
	return nil
}

// liveShards returns the keys of the shards whose Deployments have a Ready pod.
func (s *soakRun) liveShards(ctx context.Context) (keys []string, err error) {
	var deployments appsv1.DeploymentList
	err = s.api.List(ctx, &deployments)
	for _, deployment := range deployments.Items {
		if key, ok := strings.CutPrefix(deployment.Name, fixture.ShardPrefix); ok && deployment.Status.ReadyReplicas > 0 {
			keys = append(keys, key)
		}
	}
	return keys, err
}

// sample is the operator's metrics at one time.
type sample map[string]float64

func (s *soakRun) takeSample(ctx context.Context) error {
	now, err := s.operator.metrics(ctx)
	if err != nil {
		return err
	}
	if s.samples = append(s.samples, now); len(s.samples)%10 == 0 {
		progress("%3.0f releases, %.0f shards, %.1f MiB resident, %.1f MiB heap goal, %.0f goroutines",
			now["flux_sharder_releases"], now[shardsMetric], now[residentMetric]/mib, now[heapMetric]/mib, now[goroutinesMetric])
	}
	return nil
}
