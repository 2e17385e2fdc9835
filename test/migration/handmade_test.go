package migration_test

import (
	"testing"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

func TestHandMadeShardsAreAdoptedOrEmptiedUnlessGitDeclaresThem(t *testing.T) {
	t.Parallel()
	c := cluster{lab.New(t, lab.Standard()), t}
	const otherName, otherKey, inGit = "helm-team-a", "helm-blue", "helm-green"
	c.Create(c.shardDeployment(otherName, "shard0"))
	c.Create(c.shardDeployment(otherKey, "blue"))
	declared := c.shardDeployment(inGit, "green")
	declared.Labels["kustomize.toolkit.fluxcd.io/name"] = "flux-system"
	c.Create(declared)
	c.CreateRelease("a/app", lab.Key("shard0"))
	c.CreateRelease("green/app", lab.Key("green"))
	c.WaitReady()
	busy := c.CreateRelease("blue/app", lab.Key("blue"), lab.Values(fakeflux.Values{Hold: true}))
	c.WaitHeld(busy)

	pods := c.watchPods()
	c.Operator("--shards=1", "--adopt-shards")
	lab.ExpectMentions(t, c.WaitEvent(c.about(inGit), "ShardDeclared").Message, "kustomize.toolkit.fluxcd.io/name")
	c.waitAdopted(otherName)
	lab.ExpectEqual(t, "the busy release's key", "blue", c.Key(busy))

	c.LetGo(busy)
	c.Eventually("the shard with another key is gone", func() bool { return c.Deployment(otherKey) == nil })
	lab.ExpectEqual(t, "keys", map[string]string{"a/app": "shard0", busy: "shard0", "green/app": "green"}, c.Keys())
	lab.ExpectEqual(t, "new pods", []string{"shard0"}, pods())
	lab.ExpectEqual(t, "Deployments under our own names", 0, len(c.Shards()))
	lab.ExpectEqual(t, "the declared shard's generation", declared.Generation, c.Deployment(inGit).Generation)
	c.AssertNoHarm()
}
