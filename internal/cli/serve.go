package cli

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/metrics"
	"flux-sharder/internal/operator"
)

// parallel is operator.Options.Parallel.
const parallel = 8

// serve runs a loop for each kind. One that cannot start holds up no other.
func (a *app) serve(ctx context.Context, client *kube.Client, serving kube.Serving, choices []choice, goal operator.Shard) error {
	var all loops
	var accountants []*operator.Accountant
	finished := make([]atomic.Bool, len(choices))
	for i, c := range choices {
		api, err := client.For(c.kind)
		if err != nil {
			return err
		}
		record, err := api.Recorder(ctx)
		if err != nil {
			return err
		}
		counter, log := metrics.New(c.kind.Say), serving.Log
		if c.settings.Policy.GroupBy.Profile == cozystack.Profile {
			counter = metrics.New(c.kind.Say, cozystack.Metrics...)
		}
		if len(choices) > 1 {
			log = log.WithValues("kind", c.kind.Say.Kind)
		}
		goal.Finished = func(done bool) bool {
			finished[i].Store(done)
			for j := range finished {
				done = done && finished[j].Load()
			}
			return done
		}
		c.settings.Unelected, serving.Metrics = !serving.LeaderElection, append(serving.Metrics, counter)
		all = append(all, operator.New(operator.Options{
			API: api, Clock: a.clock, Settings: c.settings, Pace: c.kind.Pace, Goal: goal, Log: log, Events: record, Counter: counter, Parallel: parallel,
		}))
		accountants = append(accountants, &operator.Accountant{Loop: all[i], Measure: api.Measure, Publish: counter.Used})
	}
	serving.Lead = func(ctx context.Context) error { return all.run(ctx, accountants) }
	serving.Preflight, serving.Ready, serving.Live = all.preflight, all.check((*operator.Loop).Ready), all.check((*operator.Loop).Live)
	return client.Serve(ctx, serving)
}

type loops []*operator.Loop

func (all loops) preflight(ctx context.Context) bool {
	return !slices.ContainsFunc(all, func(l *operator.Loop) bool { return !l.Preflight(ctx) })
}

func (all loops) run(ctx context.Context, accountants []*operator.Accountant) error {
	// A loop may finish by itself, and an accountant never does.
	ctx, cancel := context.WithCancel(ctx)
	var beside sync.WaitGroup
	defer beside.Wait()
	defer cancel()
	for _, a := range accountants {
		beside.Go(func() { a.Run(ctx) })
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
