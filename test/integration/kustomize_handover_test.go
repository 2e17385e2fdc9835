package integration_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/report"
	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// startKustomizeShards is StartShards for Kustomizations alone.
func startKustomizeShards(l *lab.Lab, n int, args ...string) *lab.Operator {
	operator := l.Operator(append([]string{fmt.Sprintf("--kustomize-shards=%d", n)}, args...)...)
	for i := range n {
		awaitMetric(l, operator, fmt.Sprintf(`flux_sharder_kustomize_shard_accepting{shard="shard%d"}`, i), 1)
	}
	return operator
}

// expectCommitOn pushes a commit, and sees that the given Deployment applies it.
func expectCommitOn(t *testing.T, l *lab.Lab, name, deployment string) {
	t.Helper()
	l.WaitRevision(name, l.Push(name, fakeflux.Commit{ConfigMaps: []string{"latest"}}))
	lab.ExpectEqual(t, "the controller that applied "+name, deployment, l.LastController(name))
}

func expectStay(l *lab.Lab, key string, names ...string) {
	l.Consistently(severalPlans, fmt.Sprintf("%v keep the key %q", names, key), func() bool {
		keys := l.KustomizationKeys()
		return !slices.ContainsFunc(names, func(name string) bool { return keys[name] != key })
	})
}

func checksHealth(k *kustomizev1.Kustomization) { k.Spec.Wait = true }

func applying(ids ...string) fakeflux.Commit { return fakeflux.Commit{Inventory: ids} }

// child is a Kustomization's entry in its parent's inventory.
func child(name string) string {
	key := fixture.ObjectKey(name)
	return key.Namespace + "_" + key.Name + "_kustomize.toolkit.fluxcd.io_Kustomization"
}

func TestKustomizationIsNotMovedDuringAnyStepOfAReconcile(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.KustomizeFlag("concurrent", "8"))
	idle := l.CreateKustomization("idle/app", fakeflux.Commit{})
	pruning := l.CreateKustomization("pruning/app", fakeflux.Commit{Hold: fakeflux.Prune})
	// A held build holds up every other, so it comes last.
	steps := []fakeflux.Step{fakeflux.Fetch, fakeflux.Apply, fakeflux.Check, fakeflux.Build}
	var busy []string
	for i := range steps {
		busy = append(busy, l.CreateKustomization(fmt.Sprintf("tenant-%d/app", i), fakeflux.Commit{ConfigMaps: []string{"first"}}, checksHealth))
	}
	l.WaitApplied()
	l.Delete(fixture.Kustomization(pruning))
	l.WaitHeld(pruning)
	for i, step := range steps {
		l.Push(busy[i], fakeflux.Commit{ConfigMaps: []string{"held"}, Hold: step})
		l.WaitHeld(busy[i])
	}

	startKustomizeShards(l, 1)
	l.WaitKey(idle, "shard0")
	expectStay(l, "", busy...)
	lab.ExpectEqual(t, "the one that prunes is on a shard", false, l.Key(pruning) == "shard0")
	lab.ExpectMentions(t, l.WaitEvent(busy[1], "MoveWaiting").Message, "its reconcile to finish")
	lab.ExpectMentions(t, l.CLI("explain", busy[1]).Stdout, "Applying", "its reconcile to finish")

	for _, name := range busy {
		l.Push(name, fakeflux.Commit{ConfigMaps: []string{"next"}})
		l.LetGo(name)
	}
	l.LetGo(pruning)
	l.Eventually("the deletion finishes", func() bool { return l.Kustomization(pruning) == nil })
	l.WaitKustomizationsPlaced()
	for _, name := range busy {
		expectCommitOn(t, l, name, lab.KustomizeShardName(0))
	}
	l.AssertNoHarm()
}

func TestWhatTheClusterRepairsItselfWithStaysOnMainOrGoesBack(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.Kustomize())
	const system, own, ancestor = "kube-system or Flux's namespace", "flux-sharder or Flux itself", "applies the Kustomization "
	staying := map[string]string{
		l.CreateKustomization("flux-system/flux", applying("flux-system_source-controller_apps_Deployment")):            system,
		l.CreateKustomization("infra/sharder", applying("flux-system_flux-sharder_helm.toolkit.fluxcd.io_HelmRelease")): own,
		l.CreateKustomization("infra/cni", applying("kube-system_cilium_apps_DaemonSet")):                               system,
		l.CreateKustomization("flux-system/infra", applying(child("infra/cni"))):                                        ancestor + "infra/cni",
		l.CreateKustomization("flux-system/root", applying(child("flux-system/infra"), child("flux-system/apps"))):      ancestor + "flux-system/infra",
	}
	apps := l.CreateKustomization("flux-system/apps", applying(child("team/dns")))
	dns := l.CreateKustomization("team/dns", applying("team_dns_apps_Deployment"))
	other := l.CreateKustomization("flux-system/other", applying("flux-system_settings__ConfigMap"))
	l.WaitApplied()

	startKustomizeShards(l, 2)
	l.WaitKustomizationsPlaced(apps, dns, other)
	lab.ExpectEqual(t, "two in Flux's namespace share a group", false,
		readJSON[report.Explanation](l, "explain", apps).Group == readJSON[report.Explanation](l, "explain", other).Group)
	expectStay(l, "", slices.Collect(maps.Keys(staying))...)
	for name, why := range staying {
		lab.ExpectMentions(t, l.CLI("explain", name).Stdout, why)
	}

	l.Push(dns, applying("kube-system_dns_apps_Deployment"))
	l.WaitKey(dns, "")
	l.WaitKey(apps, "")
	lab.ExpectMentions(t, l.CLI("explain", apps).Stdout, ancestor+"team/dns")

	l.Push(dns, applying("team_dns_apps_Deployment"))
	l.WaitKustomizationsPlaced(apps, dns, other)
	l.AssertNoHarm()
}

func TestRealKustomizeControllersLeaveNothingUnprunedOrOutdatedAcrossADrain(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.RealKustomize())
	app := l.CreateKustomization("tenant/app", fakeflux.Commit{ConfigMaps: []string{"first"}})
	l.WaitApplied()
	startKustomizeShards(l, 1)
	l.WaitKey(app, "shard0")
	l.WaitRevision(app, l.Push(app, fakeflux.Commit{ConfigMaps: []string{"second"}}))
	revision := l.Push(app, fakeflux.Commit{ConfigMaps: []string{"third"}})
	lab.ExpectEqual(t, "drain's exit code", 0, l.CLI("drain", "--all").Code)
	l.WaitRevision(app, revision)

	var list corev1.ConfigMapList
	l.Must(l.Client.List(t.Context(), &list, client.InNamespace("tenant")))
	found := map[string]string{}
	for _, configMap := range list.Items {
		found[configMap.Name] = configMap.Data["revision"]
	}
	lab.ExpectEqual(t, "ConfigMaps", map[string]string{"third": revision}, found)
}
