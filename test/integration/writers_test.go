package integration_test

import (
	"slices"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestKeyAppliedOnTheClientIsAPinAndOneThatKeepsComingBackBecomesOne(t *testing.T) {
	t.Parallel()
	const applied = "applied/app"
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	l.Tenant("applied", nil)
	l.Must(l.Client.Create(t.Context(), fixture.Release(applied, lab.Key("shard1"), func(r *helmv2.HelmRelease) {
		r.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"metadata":{"labels":{"` + fixture.KeyLabel + `":"shard1"}}}`}
	}), client.FieldOwner("kubectl-client-side-apply")))
	stubborn := l.CreateRelease("stubborn/app", lab.Key("shard1"))
	l.StartShards(2, "--pin=applied=shard0", "--pin=stubborn=shard0")

	for range 3 {
		l.WaitKey(stubborn, "shard0")
		l.EditRelease(stubborn, lab.Key("shard1"))
	}
	lab.ExpectMentions(t, l.WaitEvent(stubborn, "KeyContested").Message, "shard1", "pin")
	expectKeys(t, l, pastReturnHold, map[string]string{applied: "shard1", stubborn: "shard1"})
	expectLabelWrites(t, l, 3)
	lab.ExpectMentions(t, l.CLI("explain", applied).Stdout, `"kubectl-client-side-apply" declares its key`)
	lab.ExpectMentions(t, l.CLI("explain", stubborn).Stdout, "keeps writing its key back")
}

// The lab has the shipped admission policy, which must let the operator leave managedFields.
func TestKeyThatWasExportedToGitIsAPinOnlyUntilItIsTakenOut(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	app := l.CreateRelease("exported/app")
	operator := l.StartShards(2, "--pin=exported=shard1")
	l.WaitKey(app, "shard1")

	declareKey(t, l, app, "shard1")
	l.Eventually("the key is Git's alone", func() bool {
		return !slices.ContainsFunc(l.Release(app).ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "flux-sharder" })
	})
	operator.Stop()
	l.Operator("--shards=1")
	lab.ExpectMentions(t, l.WaitEvent(shardObject(l, 1), "ShardPinned").Message, app)
	lab.ExpectEqual(t, "the pinned key", "shard1", l.Key(app))

	declareKey(t, l, app, "")
	l.WaitKey(app, "shard0")
	l.WaitShards(1)
}
