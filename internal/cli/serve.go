package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"flux-sharder/internal/config"
	"flux-sharder/internal/controller"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/metrics"
	"flux-sharder/internal/version"
)

// parallel is controller.Options.Parallel.
const parallel = 8

// operator is what the command run puts together: a manager with a Reconciler for each kind that is sharded.
type operator struct {
	*app
	client  *kube.Client
	options kube.ManagerOptions
	config  *config.Config
	sharded []config.Kind

	mgr         manager.Manager
	reconcilers []*controller.Reconciler
	collectors  []prometheus.Collector

	mu sync.Mutex
	// finished says of each kind in sharded whether its shards are all gone.
	finished []bool
}

// serve runs the operator until ctx ends. A kind that cannot start holds up no other.
func (op *operator) serve(ctx context.Context) error {
	mgr, err := op.client.NewManager(op.options)
	if err != nil {
		return err
	}
	op.mgr = mgr
	op.finished = make([]bool, len(op.sharded))
	for i, kind := range op.sharded {
		if err := op.addKind(ctx, i); err != nil {
			return fmt.Errorf("setting up the controller for %ss: %w", kind.Kind.Say.Kind, err)
		}
	}

	sourceMetrics := &metrics.Sources{}
	sources := &controller.SourceWatch{
		Reconciler: op.reconcilers[0],
		Measure:    op.client.MeasureKinds,
		Publish:    sourceMetrics.Publish,
	}
	if err := errors.Join(mgr.Add(sources), controller.AddProbes(mgr, op.reconcilers)); err != nil {
		return fmt.Errorf("setting up the operator: %w", err)
	}

	for _, collector := range append(op.collectors, sourceMetrics) {
		if err := ctrlmetrics.Registry.Register(collector); err != nil {
			return fmt.Errorf("setting up metrics: %w", err)
		}
		defer ctrlmetrics.Registry.Unregister(collector)
	}
	return mgr.Start(ctx)
}

// addKind adds the Reconciler of the kind at an index of sharded, and what works beside it.
func (op *operator) addKind(ctx context.Context, i int) error {
	kind := op.sharded[i].Kind
	settings := op.sharded[i].Settings
	settings.Unelected = !op.options.LeaderElection
	api, err := op.client.For(kind)
	if err != nil {
		return err
	}
	record, err := api.Recorder(ctx)
	if err != nil {
		return err
	}
	var extraSeries []metrics.Series
	if settings.Policy.GroupBy.Profile == cozystack.Profile {
		extraSeries = cozystack.Metrics
	}
	counter := metrics.New(kind.Say, extraSeries...)
	log := op.options.Log
	if len(op.sharded) > 1 {
		log = log.WithValues("kind", kind.Say.Kind)
	}

	reconciler := controller.New(controller.Options{
		API:      api,
		Clock:    op.clock,
		Settings: settings,
		Pace:     kind.Pace,
		Goal: controller.Sharding{
			Flags:    op.config.Stored,
			Version:  version.String(),
			Finished: func(finished bool) bool { return op.allFinished(i, finished) },
		},
		Log:      log,
		Events:   record,
		Counter:  counter,
		Parallel: parallel,
	})
	op.reconcilers = append(op.reconcilers, reconciler)
	op.collectors = append(op.collectors, counter)
	if err := reconciler.SetupWithManager(op.mgr); err != nil {
		return err
	}
	// A file with no pool in it still has rules to store: none.
	if op.config.HasPoolsFile() {
		if err := op.mgr.Add(&controller.PoolPolicyKeeper{Reconciler: reconciler, API: api, Rules: poolRules(op.sharded)}); err != nil {
			return err
		}
	}
	return op.mgr.Add(&controller.Accountant{Reconciler: reconciler, Measure: api.Measure, Publish: counter.Used})
}

// allFinished notes whether one kind has finished, and reports whether all have.
func (op *operator) allFinished(i int, finished bool) bool {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.finished[i] = finished
	return !slices.Contains(op.finished, false)
}

func poolRules(kinds []config.Kind) string {
	var settings []fleet.Settings
	for _, kind := range kinds {
		settings = append(settings, kind.Settings)
	}
	return fleet.PoolRules(settings)
}
