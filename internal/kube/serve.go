package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Serving is what the operator offers besides sharding. An address of "0" is off.
type Serving struct {
	MetricsAddr, HealthAddr string
	// PprofAddr serves Go's profiles, unless it is "0".
	PprofAddr      string
	LeaderElection bool
	Log            logr.Logger
	Metrics        []prometheus.Collector
	// Preflight runs in every replica, which is ready if it reports true. Lead runs in the leader.
	Preflight func(context.Context) bool
	Lead      manager.RunnableFunc
	// Ready says why the leader cannot do its work, and Live why only a restart would help.
	Ready, Live func() error
}

// Serve runs an operator, with probes, metrics and leader election, until ctx ends.
func (c *Client) Serve(ctx context.Context, serving Serving) error {
	lock, err := c.newLeaderLock()
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	mgr, err := manager.New(c.config, manager.Options{
		Logger:                 serving.Log,
		MapperProvider:         func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return c.RESTMapper(), nil },
		Metrics:                metricsserver.Options{BindAddress: serving.MetricsAddr},
		HealthProbeBindAddress: serving.HealthAddr,
		PprofBindAddress:       serving.PprofAddr,
		LeaderElection:         serving.LeaderElection,
		LeaderElectionID:       snapshot.LeaderLease,
		LeaseDuration:          new(leaseDuration), RenewDeadline: new(renewDeadline), RetryPeriod: new(retryPeriod),

		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
	})
	if err != nil {
		return fmt.Errorf("setting up the operator: %w", err)
	}
	for _, collector := range append(serving.Metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})) {
		if err := ctrlmetrics.Registry.Register(collector); err != nil {
			return fmt.Errorf("setting up metrics: %w", err)
		}
		defer ctrlmetrics.Registry.Unregister(collector)
	}
	replica := &replica{preflight: serving.Preflight}
	if err := errors.Join(
		mgr.AddHealthzCheck("loop", func(*http.Request) error { return serving.Live() }),
		mgr.AddReadyzCheck("loop", func(*http.Request) error { return serving.Ready() }),
		mgr.AddReadyzCheck("cluster", replica.check), mgr.Add(replica), mgr.Add(serving.Lead),
	); err != nil {
		return fmt.Errorf("setting up the operator: %w", err)
	}
	return mgr.Start(ctx)
}

// replica becomes ready whether it leads or not.
type replica struct {
	preflight func(context.Context) bool
	ready     atomic.Bool
}

func (*replica) NeedLeaderElection() bool { return false }

func (r *replica) Start(ctx context.Context) error {
	r.ready.Store(r.preflight(ctx))
	return nil
}

func (r *replica) check(*http.Request) error {
	if !r.ready.Load() {
		return errors.New("cannot read the cluster yet: see the log")
	}
	return nil
}

// Recorder returns a function that makes a Kubernetes event of each that is about something, until ctx ends.
func (c *Client) Recorder(ctx context.Context) (func(events.Event), error) {
	core, err := typedcorev1.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, fmt.Errorf("setting up events: %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: object.Manager})
	return func(e events.Event) {
		kind, text := corev1.EventTypeWarning, strings.TrimSuffix(e.Message+". Fix: "+e.Fix, ". Fix: ")
		if e.Severity == events.Info {
			kind = corev1.EventTypeNormal
		}
		if o, d := e.Object, e.Deployment; o != nil {
			recorder.Event(&corev1.ObjectReference{APIVersion: c.kind.API.String(), Kind: c.kind.Say.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID}, kind, e.Reason, text)
		} else if d != nil {
			recorder.Event(&corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, UID: d.UID}, kind, e.Reason, text)
		}
	}, nil
}
