package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestShardsRunTheReleasesOfEitherInstall(t *testing.T) {
	t.Parallel()
	for name, install := range map[string]struct {
		options  []lab.Option
		services int
	}{
		"flux-aio": {[]lab.Option{lab.FluxNamespace("platform")}, 1},
		"standard": {[]lab.Option{lab.Standard()}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, append(install.options, lab.MainFlag("no-cross-namespace-refs", "false"))...)
			releases := l.Fleet(2, 1)
			main := l.Deployment(l.MainName)
			l.Operator("--shards=2")
			awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})

			for _, release := range releases {
				l.EditRelease(release, lab.Values(fakeflux.Values{Revision: 1}))
				l.WaitReady(release)
				lab.ExpectEqual(t, "controller of "+release, fixture.ShardPrefix+l.Key(release), l.LastController(release))
			}
			for key, shard := range l.Shards() {
				pod := shard.Spec.Template.Spec
				lab.ExpectEqual(t, "containers", 1, len(pod.Containers))
				lab.ExpectEqual(t, "host network", false, pod.HostNetwork)
				lab.ExpectEqual(t, "service account", main.Spec.Template.Spec.ServiceAccountName, pod.ServiceAccountName)
				lab.ExpectEqual(t, "role", "shard", shard.Labels["sharding.fluxcd.io/role"])
				lab.ExpectMentions(t, shardArgs(shard), "--watch-label-selector="+fixture.KeyLabel+"="+key, "--no-cross-namespace-refs")
			}
			lab.ExpectEqual(t, "Services", install.services, len(fluxServices(t, l)))
			lab.ExpectEqual(t, "the main controller's generation", main.Generation, l.Deployment(l.MainName).Generation)
			l.AssertNoHarm()
		})
	}
}

func TestShardsReachFluxAIOThroughAService(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Operator("--shards=1")
	l.WaitShards(1)

	service := awaitService(t, l)
	lab.ExpectEqual(t, "selector", l.Deployment(l.MainName).Spec.Selector.MatchLabels, service.Spec.Selector)
	targets := map[int32]int{}
	for _, port := range service.Spec.Ports {
		targets[port.Port] = port.TargetPort.IntValue()
	}
	lab.ExpectEqual(t, "ports", map[int32]int{9690: 9690, 9790: 9790}, targets)

	shard, host := l.Shards()["shard0"], service.Name+"."+l.Namespace+".svc"
	lab.ExpectMentions(t, shardArgs(shard), "--events-addr=http://"+host+":9690")
	if env := fixture.HelmContainer(shard).Env; !slices.Contains(env, corev1.EnvVar{Name: "SOURCE_CONTROLLER_LOCALHOST", Value: host + ":9790"}) {
		t.Errorf("the shard does not fetch charts from %s: %v", host, env)
	}
}

func TestEachOverrideReplacesOneValueAndTheRestIsInherited(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.Standard(), lab.MainFlag("concurrent", "3"))
	awaitSizes := func(concurrent, want string) {
		l.Eventually("the shard has "+concurrent+", "+want, func() bool {
			shard := l.Shards()["shard0"]
			if shard == nil {
				return false
			}
			c := fixture.HelmContainer(shard)
			requests, limits := c.Resources.Requests, c.Resources.Limits
			return slices.Contains(c.Args, concurrent) &&
				fmt.Sprintf("cpu %s-%s, memory %s-%s", requests.Cpu(), limits.Cpu(), requests.Memory(), limits.Memory()) == want
		})
	}
	operator := l.Operator("--shards=1", "--shard-concurrent=9", "--shard-cpu-request=250m", "--shard-memory-limit=2Gi")
	awaitSizes("--concurrent=9", "cpu 250m-1, memory 64Mi-2Gi")

	operator.Stop()
	l.Operator("--shards=1", "--shard-cpu-limit=2", "--shard-memory-request=128Mi")
	awaitSizes("--concurrent=3", "cpu 100m-2, memory 128Mi-1Gi")
}

func TestChangeToMainReachesTheShardsOneAtATime(t *testing.T) {
	t.Parallel()
	const image = "ghcr.io/fluxcd/helm-controller:v1.6.6"
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	l.Fleet(3, 1)
	l.Operator("--shards=3")
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1, "shard2": 1})
	keys, oldHolders := l.Keys(), map[string]string{}
	for key := range l.Shards() {
		oldHolders[key] = *l.Lease(key).Spec.HolderIdentity
	}
	proven := func(key string) bool {
		lease := l.Lease(key).Spec
		return lease.HolderIdentity != nil && *lease.HolderIdentity != oldHolders[key] && lease.RenewTime.Sub(lease.AcquireTime.Time) >= time.Second
	}

	l.EditDeployment(l.MainName, func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = image })
	l.Eventually("every shard has the new image", func() bool {
		var rolled []string
		for key, shard := range l.Shards() {
			if fixture.HelmContainer(shard).Image == image {
				rolled = append(rolled, key)
			}
		}
		if unproven := slices.DeleteFunc(slices.Clone(rolled), proven); len(unproven) > 1 {
			t.Fatalf("%v were rolled before any of their new pods had kept its Lease", unproven)
		}
		return len(rolled) == 3
	})
	l.WaitShards(3)
	lab.ExpectEqual(t, "keys", keys, l.Keys())
}

func shardArgs(shard *appsv1.Deployment) string {
	return strings.Join(fixture.HelmContainer(shard).Args, " ")
}

// awaitService waits for the one Service that a flux-aio install needs.
func awaitService(t *testing.T, l *lab.Lab) *corev1.Service {
	t.Helper()
	var services []corev1.Service
	l.Eventually("there is one Service", func() bool {
		services = fluxServices(t, l)
		return len(services) == 1
	})
	return &services[0]
}
