package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// ManagerOptions say what a manager offers besides running the Reconcilers. An address of "" or "0" is off.
type ManagerOptions struct {
	MetricsAddr, HealthAddr, PprofAddr string
	LeaderElection                     bool
	Log                                logr.Logger
}

// NewManager returns a manager whose cache holds Flux's namespace. From then on
// Watch and Cached use that cache, also in the Clients that For returns.
func (c *Client) NewManager(opts ManagerOptions) (manager.Manager, error) {
	lock, err := c.newLeaderLock()
	if err != nil {
		return nil, fmt.Errorf("setting up leader election: %w", err)
	}
	c.observer = &observer{next: cmp.Or(c.http.Transport, http.DefaultTransport)}
	mgr, err := manager.New(c.config, manager.Options{
		Logger:         opts.Log,
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return c.RESTMapper(), nil },
		Cache:          c.cacheOptions(opts.Log),

		Metrics:                metricsserver.Options{BindAddress: cmp.Or(opts.MetricsAddr, "0")},
		HealthProbeBindAddress: opts.HealthAddr,
		PprofBindAddress:       opts.PprofAddr,

		LeaderElection:                      opts.LeaderElection,
		LeaderElectionID:                    snapshot.LeaderLease,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		// These are Flux's own, with which a short outage of the API server does not cost the leadership.
		LeaseDuration: new(timing.FluxLease.Duration),
		RenewDeadline: new(timing.FluxLease.RenewDeadline()),
		RetryPeriod:   new(timing.FluxLease.Retry),
	})
	if err != nil {
		return nil, fmt.Errorf("setting up the manager: %w", err)
	}
	c.cache = mgr.GetCache()
	return mgr, nil
}

func (c *Client) cacheOptions(log logr.Logger) cache.Options {
	observed := *c.http
	observed.Transport = c.observer
	return cache.Options{
		HTTPClient:                   &observed,
		DefaultNamespaces:            map[string]cache.Config{c.Namespace: {}},
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}: {Field: fields.OneTermEqualSelector("metadata.name", RecordName)},
			namespaceNamed(""):  {Transform: reduceNamespace},
		},
		// The Reconcilers report a watch that keeps failing once, and with its fix.
		DefaultWatchErrorHandler: func(_ context.Context, _ *toolscache.Reflector, err error) {
			log.V(1).Info("a watch has failed, and will be tried again", "error", err.Error())
		},
	}
}
