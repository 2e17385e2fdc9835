package integration_test

import (
	"encoding/json"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestPinsHoldAndKeepASurplusShard(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.CreateRelease("by-hand/app", lab.Key("shard1"))
	declareKey(t, l, l.CreateRelease("from-git/app"), "shard2")
	l.Tenant("from-chart", nil)
	l.Must(l.Client.Create(t.Context(), fixture.Release("from-chart/app", lab.Key("shard2")), client.FieldOwner("helm-controller")))
	keys := l.Keys()
	operator := l.Operator("--shards=3")
	l.WaitShards(3)
	expectKeys(t, l, severalPlans, keys)

	operator.Stop()
	l.Operator("--shards=1")
	event := l.WaitEvent(l.Namespace+"/"+lab.ShardName(2), "ShardPinned")
	lab.ExpectMentions(t, event.Message, "from-git/app", "from-chart/app")
	l.WaitShards(2)
	keys["by-hand/app"] = "shard0"
	expectKeys(t, l, severalPlans, keys)
	lab.ExpectEqual(t, "the pinned shard exists", true, l.Shards()["shard2"] != nil)

	declareKey(t, l, "from-git/app", "")
	l.DeleteRelease("from-chart/app")
	l.WaitShards(1)
	l.WaitKey("from-git/app", "shard0")
}

// declareKey applies a release's key as kustomize-controller does. "" stops declaring it.
func declareKey(t *testing.T, l *lab.Lab, name, key string) {
	t.Helper()
	release := fixture.Release(name, lab.Key(key))
	patch, err := json.Marshal(map[string]any{
		"apiVersion": helmv2.GroupVersion.String(), "kind": helmv2.HelmReleaseKind, "metadata": release.ObjectMeta,
	})
	l.Must(err)
	l.Must(l.Client.Patch(t.Context(), release, client.RawPatch(types.ApplyPatchType, patch),
		client.FieldOwner("kustomize-controller"), client.ForceOwnership))
}
