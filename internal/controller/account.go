package controller

import (
	"context"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
	"flux-sharder/internal/usage"
)

// Accountant keeps the worker time of each group, beside a Reconciler and with no part in its decisions.
type Accountant struct {
	Reconciler *Reconciler
	// Measure is kube.Client's.
	// After each round, Publish is given the totals by group, and the resident bytes by controller.
	Measure func(context.Context, snapshot.Target) (snapshot.Usage, error)
	Publish func(totals map[string]usage.Amount, memory map[string]float64)

	meter  usage.Meter
	ledger usage.Ledger
}

// Start makes a round after the Reconciler's first decision, and then every minute until ctx ends.
func (a *Accountant) Start(ctx context.Context) error {
	a.Reconciler.makeRounds(ctx, timing.Round, a.Round)
	return nil
}

// Round reads the controllers one after the other, so that only one's metrics are in memory.
func (a *Accountant) Round(ctx context.Context) {
	d := a.Reconciler.latest.Load()
	round := map[string]usage.Amount{}
	all := d.Inventory.Controllers(d.Snapshot)
	a.meter.Keep(all)
	memory := map[string]float64{}
	for _, c := range all {
		key := c.Name
		if c.Main {
			key = object.MainKey
		}
		// One that cannot be asked is reported already.
		if (c.Main || c.Ours) && c.Unreachable == "" && d.Answers.Unreachable[key] == "" {
			a.read(ctx, c, round, memory)
		}
	}
	a.Publish(a.ledger.Book(round), memory)
}

func (a *Accountant) read(ctx context.Context, c inventory.Controller, round map[string]usage.Amount, memory map[string]float64) {
	r := a.Reconciler
	used, err := a.Measure(ctx, c.Target)
	if err != nil {
		r.opts.Log.V(1).Info("cannot read the worker time", "controller", c.Name, "error", err.Error())
		return
	}
	memory[c.Name] = used.Memory
	step := a.meter.Add(&usage.Sample{Controller: c, Usage: used, At: r.opts.Clock.Now(), Objects: r.store.List()})
	if step == nil {
		return
	}
	scope := r.latest.Load().Placement.Scope
	for id, use := range step.Uses {
		group := usage.GroupOf(scope, &r.store, id)
		round[group] = round[group].Plus(usage.Amount{Seconds: use.Seconds, Queued: use.Queued})
	}
}
