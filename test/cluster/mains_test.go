package cluster_test

import (
	"context"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
)

const selectorFlag = "--watch-label-selector=!" + keyLabel

// mainContainers returns those that run the controller of a kind that can be sharded.
func mainContainers(d *appsv1.Deployment) (found []*corev1.Container) {
	for i, c := range d.Spec.Template.Spec.Containers {
		if slices.ContainsFunc(kinds, func(k kind) bool { return k.runsIn(c.Image) }) && d.Spec.Template.Labels["sharding.fluxcd.io/role"] != "shard" {
			found = append(found, &d.Spec.Template.Spec.Containers[i])
		}
	}
	return found
}

func (k kind) runsIn(image string) bool { return strings.Contains(path.Base(image), k.controller) }

// mains returns the main controllers' Deployments: two in a standard install, and one in flux-aio.
func (s site) mains() []*appsv1.Deployment {
	return slices.DeleteFunc(s.deployments(nil), func(d *appsv1.Deployment) bool { return mainContainers(d) == nil })
}

// mainsHave reports whether every main controller has an argument.
func (s site) mainsHave(arg string) bool {
	return !slices.ContainsFunc(s.mains(), func(d *appsv1.Deployment) bool {
		return slices.ContainsFunc(mainContainers(d), func(c *corev1.Container) bool { return !slices.Contains(c.Args, arg) })
	})
}

func removeSelector(c *corev1.Container) {
	c.Args = slices.DeleteFunc(c.Args, func(arg string) bool { return arg == selectorFlag })
}

// borrowMains comes before any change to the main controllers, and puts them back as they were when the test has ended.
func (s site) borrowMains() {
	s.Helper()
	if !s.mayChangeFlux {
		s.Fatalf("the main controllers need the argument %s: add it, or set CHANGE_FLUX=yes to have the tests do so for as long as they run", selectorFlag)
	}
	before := s.mains()
	s.Cleanup(func() {
		if s.fluxIsGone {
			return
		}
		for _, was := range before {
			s.update(was.Name, func(d *appsv1.Deployment) {
				d.Labels, d.Annotations, d.ManagedFields, d.Spec = was.Labels, was.Annotations, was.ManagedFields, was.Spec
			})
		}
		s.waitMains()
	})
}

func (s site) update(deployment string, change func(*appsv1.Deployment)) {
	s.Helper()
	s.must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		var d appsv1.Deployment
		s.must(s.get(fluxNamespace, deployment, &d))
		change(&d)
		return s.client.Update(context.Background(), &d)
	}))
}

func (s site) waitMains() {
	s.Helper()
	for _, d := range s.mains() {
		s.kubectl("-n", fluxNamespace, "rollout", "status", "deployment/"+d.Name)
	}
}

func (s site) changeMains(change func(*corev1.Container)) {
	s.Helper()
	s.borrowMains()
	for _, main := range s.mains() {
		s.update(main.Name, func(d *appsv1.Deployment) {
			for _, c := range mainContainers(d) {
				change(c)
			}
		})
	}
	s.waitMains()
}

func (s site) requireSelectors() {
	if !s.mainsHave(selectorFlag) {
		s.changeMains(func(c *corev1.Container) {
			removeSelector(c)
			c.Args = append(c.Args, selectorFlag)
		})
	}
}

func (s site) skipUnlessFluxMayChange() {
	if !s.mayChangeFlux {
		s.Skip("this restarts the main controllers: set CHANGE_FLUX=yes to allow it")
	}
}
