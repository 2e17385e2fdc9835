package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/report"
	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

// readJSON runs a command with -o=json.
func readJSON[T any](l *lab.Lab, args ...string) (value T) {
	l.Must(json.Unmarshal([]byte(l.CLI(append(args, "-o=json")...).Stdout), &value))
	return value
}

func awaitKustomizationSpread(l *lab.Lab, want map[string]int) {
	l.Eventually(fmt.Sprint("the spread of Kustomizations is ", want), func() bool {
		spread := map[string]int{}
		for _, key := range l.KustomizationKeys() {
			spread[key]++
		}
		return maps.Equal(spread, want)
	})
}

func TestEachKindHasItsOwnCountAndTheOldFieldsCountReleasesAlone(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.Kustomize())
	l.Fleet(1, 1)
	l.KustomizationFleet(4, 1)
	counts := []string{"--shards=1", "--kustomize-shards=auto", "--kustomizations-per-shard=2"}

	plan := readJSON[report.Plans](l, append([]string{"plan"}, counts...)...)
	lab.ExpectEqual(t, "shards and moves of each kind", []int{1, 1, 2, 4},
		[]int{plan.ShardsWanted, len(plan.Moves), plan.Kustomizations.ShardsWanted, len(plan.Kustomizations.Moves)})
	lab.ExpectEqual(t, "moves of releases when only the other count is given", 0, len(readJSON[report.Plans](l, "plan", "--kustomize-shards=2").Moves))
	var rendered []string
	for _, item := range readJSON[metav1.PartialObjectMetadataList](l, "render", "--shards=1", "--kustomize-shards=2").Items {
		rendered = append(rendered, item.Name)
	}
	slices.Sort(rendered)
	lab.ExpectEqual(t, "rendered", []string{
		"flux-sharder-kustomize-source", "flux-sharder-source", lab.ShardName(0), lab.KustomizeShardName(0), lab.KustomizeShardName(1),
	}, rendered)

	operator := l.Operator(counts...)
	awaitKustomizationSpread(l, map[string]int{"shard0": 2, "shard1": 2})
	l.WaitPlaced()
	status := readJSON[report.Statuses](l, "status")
	lab.ExpectEqual(t, "shards and objects of each kind", []int{1, 1, 2, 4},
		[]int{status.ShardsWanted, status.Releases, status.Kustomizations.ShardsWanted, status.Kustomizations.Releases})
	awaitMetric(l, operator, "flux_sharder_kustomize_kustomizations", 4)
	awaitMetric(l, operator, "flux_sharder_releases", 1)
	for name, kind := range map[string]string{"tenant-0/app-0": "HelmRelease", "kustomization/tenant-0/app-0": "Kustomization", "ks/tenant-0/app-0": "Kustomization"} {
		lab.ExpectEqual(t, "the kind of "+name, kind, readJSON[report.Explanation](l, "explain", name).Kind)
	}

	l.CreateKustomization("fifth/app", fakeflux.Commit{})
	l.WaitKustomizeShards(3)
	lab.ExpectEqual(t, "shards of helm-controller", 1, len(l.Shards()))
}

func TestDrainTakesOneKindsShardOrEverythingAndPauseHoldsBothKinds(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly(), lab.Kustomize())
	l.Fleet(2, 1)
	l.KustomizationFleet(2, 1)
	operator := startKustomizeShards(l, 2, "--shards=2")
	even := map[string]int{"shard0": 1, "shard1": 1}
	awaitSpread(t, l, even)
	awaitKustomizationSpread(l, even)
	releases := l.Keys()

	lab.ExpectEqual(t, "exit code", 0, l.CLI("drain", lab.KustomizeShardName(1)).Code)
	awaitKustomizationSpread(l, map[string]int{"shard0": 2})
	lab.ExpectEqual(t, "the releases' keys", releases, l.Keys())

	l.CLI("pause")
	awaitMetric(l, operator, "flux_sharder_kustomize_paused", 1)
	lab.ExpectEqual(t, "exit code", 0, l.CLI("drain", "ks/shard1", "--undo").Code)
	l.Consistently(pastReturnHold, "nothing moves", func() bool { return !slices.Contains(slices.Collect(maps.Values(l.KustomizationKeys())), "shard1") })
	l.CLI("resume")
	awaitKustomizationSpread(l, even)

	lab.ExpectEqual(t, "exit code", 0, l.CLI("drain", "--all").Code)
	awaitSpread(t, l, map[string]int{"": 2})
	awaitKustomizationSpread(l, map[string]int{"": 2})
	lab.ExpectEqual(t, "shards and Services", 0, len(l.Shards())+len(l.KustomizeShards())+len(fluxServices(t, l)))
}
