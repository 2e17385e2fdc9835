package lab

import (
	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// Option changes what New sets up.
type Option func(*settings)

type settings struct {
	namespace      string
	mode           fakeflux.Mode
	source         func(namespace string) *appsv1.Deployment
	sourceEdits    []func(*appsv1.Deployment)
	noSource       bool
	apiServerFlags []string
}

// Standard makes the source a standard install's helm-controller, not flux-aio.
func Standard() Option { return func(s *settings) { s.source = fixture.Standard } }

// NoSource leaves the source out. Create one later from package fixture.
func NoSource() Option { return func(s *settings) { s.noSource = true } }

// Source edits the source before it is created.
func Source(edit func(*appsv1.Deployment)) Option {
	return func(s *settings) { s.sourceEdits = append(s.sourceEdits, edit) }
}

// SourceFlag gives the source's helm-controller --name=value. An empty value removes the flag.
func SourceFlag(name, value string) Option {
	return Source(func(d *appsv1.Deployment) { fixture.SetFlag(d, name, value) })
}

// FluxNamespace installs Flux and the operator's RBAC somewhere other than flux-system.
func FluxNamespace(name string) Option { return func(s *settings) { s.namespace = name } }

// LeasesOnly makes pods hold their Leases and reconcile nothing. It is the cheapest mode, and leaves
// statuses to SetStatus.
func LeasesOnly() Option { return func(s *settings) { s.mode = fakeflux.LeasesOnly } }

// RealControllers makes pods run the binary that HELM_CONTROLLER names. Without it the test is skipped.
func RealControllers() Option { return func(s *settings) { s.mode = fakeflux.Real } }

// APIServerFlags starts a control plane for this test alone, with more flags for kube-apiserver.
func APIServerFlags(flags ...string) Option { return func(s *settings) { s.apiServerFlags = flags } }
