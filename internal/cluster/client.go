// Package cluster reads what flux-sharder decides on from the API server, and
// keeps its one ConfigMap.
package cluster

import (
	"fmt"
	"net/http"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/shard"
)

// Client talks to one API server, uncached.
type Client struct {
	client.Client
	Config *rest.Config
	HTTP   *http.Client
	// Releases is for the HelmRelease API, whose objects are never decoded whole.
	Releases rest.Interface
}

// Connect prepares a Client. It makes no request.
func Connect(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// Writes are bounded by how many are in flight, and paced by the server's own answers.
	config.QPS = -1
	config.DisableCompression = true
	// The API server names a write's manager after this when the write names none.
	config.UserAgent = shard.Manager
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the connection: %w", err)
	}
	typed, err := client.New(config, client.Options{HTTPClient: httpClient, Mapper: mapper()})
	if err != nil {
		return nil, fmt.Errorf("setting up the client: %w", err)
	}
	releaseConfig := rest.CopyConfig(config)
	releaseConfig.APIPath, releaseConfig.GroupVersion = "/apis", &helmv2.GroupVersion
	releaseConfig.ContentType, releaseConfig.NegotiatedSerializer = "application/json", scheme.Codecs.WithoutConversion()
	releases, err := rest.RESTClientForConfigAndClient(releaseConfig, httpClient)
	if err != nil {
		return nil, fmt.Errorf("setting up the HelmRelease client: %w", err)
	}
	return &Client{Client: client.WithFieldOwner(typed, shard.Manager), Config: config, HTTP: httpClient, Releases: releases}, nil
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
	add(authorizationv1.SchemeGroupVersion, meta.RESTScopeRoot, "SelfSubjectAccessReview")
	return m
}
