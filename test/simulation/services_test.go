package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/object"
)

// This file is the Services through which shards reach a main pod that also serves the artifacts, as flux-aio's does.

const artifactVariable = "SOURCE_CONTROLLER_LOCALHOST"

// bundle puts source-controller into the main controller's pod.
func bundle(pod *corev1.PodSpec) {
	pod.Containers[0].Env = []corev1.EnvVar{{Name: artifactVariable, Value: "localhost:9790"}}
	pod.Containers = append(pod.Containers, corev1.Container{Name: "source-controller", Image: "source-controller:v1.6.0", Args: []string{"--storage-addr=:9790"}})
}

// artifactHost is where the pod's controller downloads from.
func (p *pod) artifactHost() string {
	for _, v := range p.object.Spec.Containers[0].Env {
		if v.Name == artifactVariable {
			return v.Value
		}
	}
	return "source-controller"
}

// service names the one of ours that the pod needs, or is "".
func (p *pod) service() string {
	if !p.slot.bundled || p.slot.key == "" {
		return ""
	}
	name, _, _ := strings.Cut(p.artifactHost(), ".")
	return name
}

func (p *pod) reachesArtifacts() bool {
	return p.service() == "" || p.slot.server.Services.Version(p.service()) != ""
}

// loseService is someone's deletion of a Service, which a policy may then keep from coming back for a while.
func (w *world) loseService() {
	services := w.server.Services.List()
	if len(services) == 0 || w.during(w.outage) {
		return
	}
	name := services[w.rng.IntN(len(services))].Name
	w.logf("fault: Service %s is deleted", name)
	w.server.Services.Delete(name)
	if w.oneIn(2) {
		w.refused[name] = w.until(2*time.Minute, "writes to Service "+name+" are refused")
	}
}

// unsettledService says which Service is missing or left over, or returns "".
func (w *world) unsettledService() string {
	for _, pool := range append([]object.Pool{object.DefaultPool}, poolNames...) {
		name := w.kind.ServiceName(pool)
		needed := slices.ContainsFunc(w.shards, func(s *slot) bool { return s.pod != nil && s.pod.service() == name })
		if exists := w.server.Services.Version(name) != ""; exists != needed {
			return "Service " + name + " is missing or left over"
		}
	}
	return ""
}

func TestPoolWorksWhileAnotherPoolsServiceIsRefused(t *testing.T) {
	total := simulate(t, 4, func(w *world) {
		w.bundled = true
		w.upgradeFlux()
		w.populate(1)
		refused := w.kind.ServiceName(object.DefaultPool)
		w.refused[refused] = never
		w.server.Services.Delete(refused)
		data := w.divide()
		w.run(w.operatorDown.Sub(w.now)+time.Minute, func() {})
		if w.server.Services.Version(w.kind.ServiceName(data.name)) == "" {
			w.failf("pool %s has no Service", data.name.Name())
		}
		clear(w.refused)
		w.settle(1)
	})
	if usualSeeds() && min(total.refusals, total.services) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}
