package cli

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"flux-sharder/internal/config"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/metrics"
	"flux-sharder/internal/operator"
)

// parallel is operator.Options.Parallel.
const parallel = 8

// serve runs a loop for each kind. One that cannot start holds up no other.
// hasPools means that a file of pools was given, even one with none in it.
func (a *app) serve(ctx context.Context, client *kube.Client, serving kube.Serving, choices []config.Kind, hasPools bool, goal operator.Shard) error {
	var all loops
	var companions []companion
	finished := make([]atomic.Bool, len(choices))
	for i, c := range choices {
		api, err := client.For(c.Kind)
		if err != nil {
			return err
		}
		record, err := api.Recorder(ctx)
		if err != nil {
			return err
		}
		counter, log := metrics.New(c.Kind.Say), serving.Log
		if c.Settings.Policy.GroupBy.Profile == cozystack.Profile {
			counter = metrics.New(c.Kind.Say, cozystack.Metrics...)
		}
		if len(choices) > 1 {
			log = log.WithValues("kind", c.Kind.Say.Kind)
		}
		goal.Finished = func(done bool) bool {
			finished[i].Store(done)
			for j := range finished {
				done = done && finished[j].Load()
			}
			return done
		}
		c.Settings.Unelected, serving.Metrics = !serving.LeaderElection, append(serving.Metrics, counter)
		all = append(all, operator.New(operator.Options{
			API: api, Clock: a.clock, Settings: c.Settings, Pace: c.Kind.Pace, Goal: goal, Log: log, Events: record, Counter: counter, Parallel: parallel,
		}))
		companions = append(companions, &operator.Accountant{Loop: all[i], Measure: api.Measure, Publish: counter.Used})
		if hasPools {
			companions = append(companions, &operator.PoolPolicyKeeper{Loop: all[i], API: api, Rules: poolRules(choices)})
		}
	}
	sourceMetrics := &metrics.Sources{}
	serving.Metrics = append(serving.Metrics, sourceMetrics)
	companions = append(companions, &operator.SourceWatch{Loop: all[0], Measure: client.MeasureKinds, Publish: sourceMetrics.Publish})
	serving.Lead = func(ctx context.Context) error { return all.run(ctx, companions) }
	serving.Preflight, serving.Ready, serving.Live = all.preflight, all.check((*operator.Loop).Ready), all.check((*operator.Loop).Live)
	return client.Serve(ctx, serving)
}

func poolRules(choices []config.Kind) string {
	var kinds []fleet.Settings
	for _, c := range choices {
		kinds = append(kinds, c.Settings)
	}
	return fleet.PoolRules(kinds)
}

// companion works beside a loop until its context ends.
type companion interface {
	Run(context.Context)
}

type loops []*operator.Loop

func (all loops) preflight(ctx context.Context) bool {
	return !slices.ContainsFunc(all, func(l *operator.Loop) bool { return !l.Preflight(ctx) })
}

func (all loops) run(ctx context.Context, companions []companion) error {
	// A loop may finish by itself, and a companion never does.
	ctx, cancel := context.WithCancel(ctx)
	var beside sync.WaitGroup
	defer beside.Wait()
	defer cancel()
	for _, c := range companions {
		beside.Go(func() { c.Run(ctx) })
	}
	group, together := errgroup.WithContext(ctx)
	for _, l := range all {
		group.Go(func() error { return l.Run(together) })
	}
	return group.Wait()
}

func (all loops) check(one func(*operator.Loop) error) func() error {
	return func() (err error) {
		for _, l := range all {
			err = errors.Join(err, one(l))
		}
		return err
	}
}
