package lab_test

import (
	"slices"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/recorded"
	"flux-sharder/test/recorded/play"
)

func TestSimulatedKustomizeControllerFollowsTheRecordings(t *testing.T) {
	t.Parallel()
	played := play.Kustomizations(t)
	for _, scenario := range recorded.KustomizeScenarios {
		for _, version := range recorded.KustomizeVersions {
			lab.ExpectEqual(t, scenario.Name+" on "+version,
				recorded.KustomizeSequence(recorded.Load(version, scenario.Name)), recorded.KustomizeSequence(played[scenario.Name]))
		}
	}
}

// Without this, a test that finds no harm would show nothing.
func TestPlainRelabelHarmsASimulatedKustomization(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Kustomize())
	shard := fixture.StandardKustomize(l.Namespace)
	shard.Name = lab.KustomizeShardName(0)
	fixture.SetKustomizeFlag(shard, "watch-label-selector", fixture.KeyLabel+"=shard0")
	l.Create(shard)
	l.WaitKustomizeShards(1)
	for step, want := range map[fakeflux.Step][]fakeflux.HarmKind{
		fakeflux.Build: {fakeflux.Overlap, fakeflux.FalseAlarm},
		fakeflux.Apply: {fakeflux.Overlap, fakeflux.Outdated, fakeflux.Unpruned},
	} {
		app := l.CreateKustomization("tenant/"+string(step), fakeflux.Commit{}, lab.KustomizationKey("shard0"))
		l.WaitApplied(app)
		l.Push(app, fakeflux.Commit{ConfigMaps: []string{"old"}, Hold: step})
		l.WaitHeld(app)
		revision := l.Push(app, fakeflux.Commit{ConfigMaps: []string{"new"}})
		l.EditKustomization(app, func(k *kustomizev1.Kustomization) { k.Labels = nil })
		l.WaitRevision(app, revision)
		l.LetGo(app)
		for _, kind := range want {
			l.Eventually(app+" suffers: "+string(kind), func() bool {
				return slices.ContainsFunc(l.Kubelet.Harms(), func(h fakeflux.Harm) bool { return h.Release == app && h.Kind == kind })
			})
		}
	}
}
