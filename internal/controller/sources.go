package controller

import (
	"context"

	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/sources"
	"flux-sharder/internal/timing"
	"flux-sharder/internal/usage"
)

// SourceWatch reads source-controller's metrics, beside a Reconciler and with no part in its decisions.
// It needs no permission, as the Reconciler's snapshots have the pods, and it reads no source.
type SourceWatch struct {
	Reconciler *Reconciler
	// Measure is kube.Client's MeasureKinds.
	// After each round, Publish is given the readings, and the totals by "kind/namespace".
	Measure func(context.Context, snapshot.Target, []string) (map[string]snapshot.Usage, error)
	Publish func(look *sources.Look, totals map[string]usage.Amount)

	meter  sources.Meter
	ledger usage.Ledger
}

// Start makes a round after the Reconciler's first decision, and then every minute until ctx ends.
func (w *SourceWatch) Start(ctx context.Context) error {
	w.Reconciler.makeRounds(ctx, timing.Round, w.Round)
	return nil
}

// Round reads each process once.
func (w *SourceWatch) Round(ctx context.Context) {
	opts := &w.Reconciler.opts
	look := &sources.Look{Now: opts.Clock.Now(), Processes: sources.Find(w.Reconciler.latest.Load().Snapshot)}
	for i := range look.Processes {
		p := &look.Processes[i]
		if p.Unreachable != "" {
			continue
		}
		queues, err := w.Measure(ctx, p.Target, sources.Kinds())
		if err != nil {
			opts.Log.V(1).Info("cannot read the metrics", "controller", p.Name, "error", err.Error())
			continue
		}
		p.Queues = queues
		w.meter.Add(opts.Clock.Now(), *p)
	}
	round := map[string]usage.Amount{}
	for _, load := range w.meter.Take() {
		for id, total := range load.Ended {
			account := load.Kind + "/" + id.Namespace
			round[account] = round[account].Plus(usage.Amount{Seconds: total.Seconds})
		}
	}
	w.Publish(look, w.ledger.Book(round))
}
