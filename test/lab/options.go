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
	main           func(namespace string) *appsv1.Deployment
	mainEdits      []func(*appsv1.Deployment)
	noMain         bool
	apiServerFlags []string
}

// Standard makes the main controller a standard install's helm-controller, not flux-aio.
func Standard() Option { return func(s *settings) { s.main = fixture.Standard } }

// NoMain leaves the main controller out. Create one later from package fixture.
func NoMain() Option { return func(s *settings) { s.noMain = true } }

// EditMain edits the main controller before it is created.
func EditMain(edit func(*appsv1.Deployment)) Option {
	return func(s *settings) { s.mainEdits = append(s.mainEdits, edit) }
}

// MainFlag gives the main controller --name=value. An empty value removes the flag.
func MainFlag(name, value string) Option {
	return EditMain(func(d *appsv1.Deployment) { fixture.SetFlag(d, name, value) })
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
