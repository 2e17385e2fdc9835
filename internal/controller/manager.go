package controller

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"flux-sharder/internal/fleet"
)

// Serving is what the operator offers besides sharding. An address of "0" is off.
type Serving struct {
	MetricsAddr, HealthAddr string
	// PprofAddr serves Go's profiles, unless it is "0".
	PprofAddr      string
	LeaderElection bool
}

// Serve runs the Engine as an operator, with probes, metrics and leader election, until ctx ends.
func (e *Engine) Serve(ctx context.Context, serving Serving) error {
	mgr, err := manager.New(e.client.Config, manager.Options{
		Logger:                 e.Log,
		MapperProvider:         func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return e.client.RESTMapper(), nil },
		Metrics:                metricsserver.Options{BindAddress: serving.MetricsAddr},
		HealthProbeBindAddress: serving.HealthAddr,
		PprofBindAddress:       serving.PprofAddr,
		LeaderElection:         serving.LeaderElection,
		LeaderElectionID:       fleet.LeaderLease,
		// As in Flux's controllers: a short API outage does not cost the leadership.
		LeaseDuration: new(35 * time.Second), RenewDeadline: new(30 * time.Second), RetryPeriod: new(5 * time.Second),
		LeaderElectionNamespace:       e.Settings.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return fmt.Errorf("setting up the operator: %w", err)
	}
	for _, collector := range []prometheus.Collector{
		e.reporter.metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	} {
		if err := ctrlmetrics.Registry.Register(collector); err != nil {
			return fmt.Errorf("setting up metrics: %w", err)
		}
		defer ctrlmetrics.Registry.Unregister(collector)
	}
	for _, err := range []error{
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("cluster", e.Ready),
		mgr.Add(everyReplica{e}),
		mgr.Add(manager.RunnableFunc(e.Run)),
	} {
		if err != nil {
			return fmt.Errorf("setting up the operator: %w", err)
		}
	}
	return mgr.Start(ctx)
}

// everyReplica makes a replica ready whether it leads or not.
type everyReplica struct{ engine *Engine }

func (everyReplica) NeedLeaderElection() bool { return false }

func (r everyReplica) Start(ctx context.Context) error {
	r.engine.Preflight(ctx)
	return nil
}
