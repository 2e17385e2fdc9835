// Package kube makes every request to the API server. It takes and returns values.
package kube

import (
	"fmt"
	"net/http"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

// Client talks to one API server about one kind of object. Only Cached reads from a cache.
type Client struct {
	client.Client
	// Namespace is Flux's.
	Namespace string
	// NoPortForward is for the operator, which reads metrics all the time. Each port-forward is audited as a write.
	NoPortForward bool
	kind          kinds.Kind
	clock         clock.PassiveClock
	config        *rest.Config
	http          *http.Client
	// objects is for the kind's API, whose objects are never decoded whole.
	objects rest.Interface
	// cache and observer are set by NewManager.
	cache    cache.Cache
	observer *observer
	// signsKeys is set by SignKeys.
	signsKeys atomic.Bool
}

// Connect prepares a Client. It makes no request.
func Connect(config *rest.Config, kind kinds.Kind, clk clock.PassiveClock) (*Client, error) {
	config = rest.CopyConfig(config)
	// Writes are bounded by how many are in flight, and paced by the server's own answers.
	config.QPS = -1
	config.DisableCompression = true
	// The API server names a write's manager after this when the write names none.
	config.UserAgent = object.Manager
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the connection: %w", err)
	}
	typed, err := client.New(config, client.Options{HTTPClient: httpClient, Mapper: mapper()})
	if err != nil {
		return nil, fmt.Errorf("setting up the client: %w", err)
	}
	connection := &Client{Client: client.WithFieldOwner(typed, object.Manager), clock: clk, config: config, http: httpClient}
	return connection.For(kind)
}

// For returns a Client for another kind, on the same connection.
func (c *Client) For(kind kinds.Kind) (*Client, error) {
	objectConfig := rest.CopyConfig(c.config)
	objectConfig.APIPath = "/apis"
	objectConfig.GroupVersion = &kind.API
	objectConfig.ContentType = "application/json"
	objectConfig.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	objects, err := rest.RESTClientForConfigAndClient(objectConfig, c.http)
	if err != nil {
		return nil, fmt.Errorf("setting up the %s client: %w", kind.Say.Kind, err)
	}
	return &Client{
		Client:        c.Client,
		Namespace:     c.Namespace,
		NoPortForward: c.NoPortForward,
		kind:          kind,
		clock:         c.clock,
		config:        c.config,
		http:          c.http,
		objects:       objects,
		cache:         c.cache,
		observer:      c.observer,
	}, nil
}

// mapper knows the kinds that we use, so that starting needs no discovery.
func mapper() meta.RESTMapper {
	m := meta.NewDefaultRESTMapper(nil)
	add := func(version schema.GroupVersion, scope meta.RESTScope, kinds ...string) {
		for _, kind := range kinds {
			m.Add(version.WithKind(kind), scope)
			// The cache asks for a list's scope by the list's own kind.
			m.Add(version.WithKind(kind+"List"), scope)
		}
	}
	add(corev1.SchemeGroupVersion, meta.RESTScopeNamespace, "ConfigMap", "Pod", "Service")
	add(corev1.SchemeGroupVersion, meta.RESTScopeRoot, "Namespace")
	add(appsv1.SchemeGroupVersion, meta.RESTScopeNamespace, "Deployment")
	add(coordinationv1.SchemeGroupVersion, meta.RESTScopeNamespace, "Lease")
	add(networkingv1.SchemeGroupVersion, meta.RESTScopeNamespace, "NetworkPolicy")
	add(authorizationv1.SchemeGroupVersion, meta.RESTScopeRoot, "SelfSubjectAccessReview", "SubjectAccessReview")
	return m
}
