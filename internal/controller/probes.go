package controller

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// AddProbes makes the manager's /healthz and /readyz speak for some Reconcilers.
func AddProbes(mgr manager.Manager, all []*Reconciler) error {
	replica := &replica{reconcilers: all}
	return errors.Join(
		mgr.AddHealthzCheck("loop", checkEach(all, (*Reconciler).Live)),
		mgr.AddReadyzCheck("loop", checkEach(all, (*Reconciler).Ready)),
		mgr.AddReadyzCheck("cluster", replica.check),
		mgr.Add(replica),
	)
}

func checkEach(all []*Reconciler, check func(*Reconciler) error) healthz.Checker {
	return func(*http.Request) error {
		var failures []error
		for _, r := range all {
			failures = append(failures, check(r))
		}
		return errors.Join(failures...)
	}
}

// replica becomes ready once it can read the cluster, whether it leads or not.
type replica struct {
	reconcilers []*Reconciler
	ready       atomic.Bool
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*replica) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (p *replica) Start(ctx context.Context) error {
	for _, r := range p.reconcilers {
		r.Preflight(ctx)
	}
	p.ready.Store(ctx.Err() == nil)
	return nil
}

func (p *replica) check(*http.Request) error {
	if !p.ready.Load() {
		return errors.New("cannot read the cluster yet: see the log")
	}
	return nil
}
