package integration_test

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

const (
	badImage  = "ghcr.io/fluxcd/helm-controller:v1.6.66"
	goodImage = "ghcr.io/fluxcd/helm-controller:v1.6.6"
)

func setMainImage(l *lab.Lab, image string) {
	l.EditDeployment(l.MainName, func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = image })
}

// shardsWithImage returns their keys, sorted.
func shardsWithImage(l *lab.Lab, image string) (keys []string) {
	for key, shard := range l.Shards() {
		if fixture.HelmContainer(shard).Image == image {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// awaitFirstRolled returns the key of the shard that gets an image first.
func awaitFirstRolled(l *lab.Lab, image string) string {
	l.Eventually("a shard has "+image, func() bool { return len(shardsWithImage(l, image)) > 0 })
	return shardsWithImage(l, image)[0]
}

func awaitRolledOut(l *lab.Lab, image string, shards int) {
	l.Eventually("every shard has "+image, func() bool { return len(shardsWithImage(l, image)) == shards })
	l.WaitShards(shards)
}

func TestBadImageHaltsAtOneShardThroughARestartUntilItIsCorrected(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	operator := l.StartShards(3)
	l.Fleet(3, 1)
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1, "shard2": 1})

	l.Kubelet.Inject(badImage, fakeflux.Fault{NeverLeads: true})
	setMainImage(l, badImage)
	first := awaitFirstRolled(l, badImage)
	operator.Kill()
	operator = l.Operator("--shards=3")
	awaitMetric(l, operator, "flux_sharder_rollout_halted", 1)
	lab.ExpectMentions(t, l.WaitEvent(l.Namespace+"/"+fixture.ShardPrefix+first, "RolloutHalted").Message, first, "Lease")
	lab.ExpectEqual(t, "shards with the bad image", []string{first}, shardsWithImage(l, badImage))
	l.Eventually("the broken shard is empty", func() bool { return l.Spread()[first] == 0 })

	setMainImage(l, goodImage)
	lab.ExpectEqual(t, "the shard that tries the correction", first, awaitFirstRolled(l, goodImage))
	awaitRolledOut(l, goodImage, 3)
	awaitMetric(l, operator, "flux_sharder_rollout_halted", 0)
}

func TestImageThatCannotFetchChartsHaltsTheRollout(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	l.StartShards(2)
	l.Fleet(2, 2)
	awaitSpread(t, l, map[string]int{"shard0": 2, "shard1": 2})
	l.WaitReady()

	// A real download takes minutes to fail and a simulated one no time. So the new pod is held back
	// until the operator has seen it on trial, and the main controller Ready again.
	l.Kubelet.Inject(badImage, fakeflux.Fault{NeverLeads: true})
	setMainImage(l, badImage)
	first := awaitFirstRolled(l, badImage)
	l.WaitMain()
	l.Consistently(severalPlans, "one shard is on trial", func() bool { return len(shardsWithImage(l, badImage)) == 1 })
	l.Kubelet.Inject(badImage, fakeflux.Fault{NoCharts: true})
	showThatChartsAreServed(t, l, first, map[string]string{"shard0": "shard1", "shard1": "shard0"}[first])
	lab.ExpectMentions(t, l.WaitEvent(l.Namespace+"/"+fixture.ShardPrefix+first, "RolloutHalted").Message, "cannot fetch charts")
	l.Eventually("the broken shard is empty", func() bool { return l.Spread()[first] == 0 })
	l.WaitReady()
	l.Consistently(firstTrial+severalPlans, "no other shard rolls", func() bool { return len(shardsWithImage(l, badImage)) == 1 })
	l.AssertNoHarm()
}

func TestShardThatIsNeverIdleIsEmptiedBeforeItRolls(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	l.StartShards(2, noRebalancing, "--idle-wait=2s")
	next := l.CreateRelease("tenant/next", lab.Key("shard0"))
	running := l.CreateRelease("tenant/running", lab.Key("shard0"), lab.Values(fakeflux.Values{Hold: true}))
	// A rollout starts with a shard that has a release, as only that can show that charts are fetched.
	l.WaitReady(next, l.CreateRelease("other/app", lab.Key("shard1")))
	l.WaitHeld(running)

	setMainImage(l, goodImage)
	l.WaitEvent(shardObject(l, 0), "ShardEmptying")
	l.WaitKey(next, "shard1")
	lab.ExpectEqual(t, "shards that have rolled", []string{"shard1"}, shardsWithImage(l, goodImage))

	// On one shard these two actions would leave no idle moment.
	l.EditRelease(next, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(next)
	l.LetGo(running)
	awaitRolledOut(l, goodImage, 2)
	l.LetGo(next)
	l.WaitReady()
	l.AssertNoHarm()
}
