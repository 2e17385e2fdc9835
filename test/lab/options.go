package lab

import (
	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// Option changes what New sets up.
type Option func(*settings)

type settings struct {
	namespace           string
	mode                fakeflux.Mode
	main                func(namespace string) *appsv1.Deployment
	mainEdits           []func(*appsv1.Deployment)
	noMain              bool
	shortLeases         bool
	standard, kustomize bool
	kustomizeEdits      []func(*appsv1.Deployment)
	// binary is the variable that names the real controller.
	binary         string
	apiServerFlags []string
}

// Standard makes the main controller a standard install's helm-controller, not flux-aio.
func Standard() Option { return func(s *settings) { s.main, s.standard = fixture.Standard, true } }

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

// ShortLeases gives the controllers a Lease of 6 s, renewed every second, in place of Flux's own 35 s.
// It is for a test that must wait out a Lease, or a period that derives from it. A busy machine can
// then look like a dead shard, so the test must not count on a shard to stay alive.
func ShortLeases() Option { return func(s *settings) { s.shortLeases = true } }

// FluxNamespace installs Flux and the operator's RBAC somewhere other than flux-system.
func FluxNamespace(name string) Option { return func(s *settings) { s.namespace = name } }

// LeasesOnly makes pods hold their Leases and reconcile nothing. It is the cheapest mode, and leaves
// statuses to SetStatus.
func LeasesOnly() Option { return func(s *settings) { s.mode = fakeflux.LeasesOnly } }

// RealControllers makes pods run the binary that HELM_CONTROLLER names. Without it the test is skipped.
func RealControllers() Option {
	return func(s *settings) { s.mode, s.binary = fakeflux.Real, helmBinary }
}

// Kustomize adds a main kustomize-controller, as a container of flux-aio or, with Standard, as a Deployment of
// its own, and lets the operator shard it. The edits are made to that Deployment before it is created.
func Kustomize(edits ...func(*appsv1.Deployment)) Option {
	return func(s *settings) { s.kustomize, s.kustomizeEdits = true, append(s.kustomizeEdits, edits...) }
}

// KustomizeFlag is Kustomize with --name=value for kustomize-controller. An empty value removes the flag.
func KustomizeFlag(name, value string) Option {
	return Kustomize(func(d *appsv1.Deployment) { fixture.SetKustomizeFlag(d, name, value) })
}

// RealKustomize is Kustomize with the binary that KUSTOMIZE_CONTROLLER names. Without it the test is skipped.
func RealKustomize() Option {
	return func(s *settings) { s.kustomize, s.mode, s.binary = true, fakeflux.Real, kustomizeBinary }
}

const helmBinary, kustomizeBinary = "HELM_CONTROLLER", "KUSTOMIZE_CONTROLLER"

// mains returns the main Deployments. The first runs helm-controller, and the last kustomize-controller if there is one.
func (s *settings) mains() []*appsv1.Deployment {
	mains := []*appsv1.Deployment{s.main(s.namespace)}
	if s.kustomize && s.standard {
		mains = append(mains, fixture.StandardKustomize(s.namespace))
	} else if s.kustomize {
		fixture.AddKustomize(mains[0])
	}
	if !s.shortLeases {
		for _, main := range mains {
			fixture.DefaultLeases(main)
		}
	}
	for _, edit := range s.mainEdits {
		edit(mains[0])
	}
	for _, edit := range s.kustomizeEdits {
		edit(mains[len(mains)-1])
	}
	return mains
}

// APIServerFlags starts a control plane for this test alone, with more flags for kube-apiserver.
func APIServerFlags(flags ...string) Option { return func(s *settings) { s.apiServerFlags = flags } }
