package cli_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/lab"
)

func TestStatusCountsAReleaseLongInTransitAndADrainPutsItBack(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	young, old := l.CreateRelease("tenant/young", lab.Key("shard1")), l.CreateRelease("tenant/old", lab.Key("shard1"))
	sharded(l, 2).Stop()
	l.LeaveInTransit(young, 0)
	l.LeaveInTransit(old, 10*time.Minute)
	lab.ExpectEqual(t, "without a controller", 1, decode[status](t, l, 3, "status").WithoutController)
	lab.ExpectMentions(t, run(t, l, 3, "explain", old).Stdout, "handover-from-shard1", "flux-sharder drain")

	run(t, l, 0, "drain", "shard0")
	lab.ExpectEqual(t, "the spread", map[string]int{"shard1": 2}, l.Spread())
}

func TestDrainOfAllStopsAShardThatCannotBeAsked(t *testing.T) {
	t.Parallel()
	dir := install(t)
	l := lab.New(t, lab.ShortLeases(), lab.MainFlag("metrics-addr", "0"))
	app := l.CreateRelease("tenant/app", lab.Key("shard0"))
	operator := sharded(l, 1)
	l.WaitReady()
	l.MakeWait(app, "other/base")

	l.WaitEvent(l.Namespace+"/"+lab.ShardName(0), "CannotAsk")
	lab.ExpectEqual(t, "the metric", 1, operator.Metrics()[`flux_sharder_cannot_ask{shard="shard0"}`])
	l.Eventually("status says so", func() bool { return strings.Contains(run(t, l, 0, "status").Stdout, "shard0 cannot be asked") })
	operator.Stop()

	shard := l.Deployment(lab.ShardName(0))
	drain := start(t, l, dir, filepath.Join(dir, "flux-sharder"), "drain", "--all")
	l.Eventually("explain says what the move waits for", func() bool { return strings.Contains(l.CLI("explain", app).Stdout, "cannot be asked") })
	lab.ExpectEqual(t, "the key while its shard runs", "shard0", l.Key(app))
	changes, err := l.Client.Watch(t.Context(), &appsv1.DeploymentList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: shard.ResourceVersion}})
	l.Must(err)
	defer changes.Stop()
	defer time.AfterFunc(lab.Patience, changes.Stop).Stop()
	for *shard.Spec.Replicas > 0 {
		change := <-changes.ResultChan()
		if shard, _ = change.Object.(*appsv1.Deployment); shard == nil || change.Type == watch.Deleted {
			t.Fatalf("the shard was not stopped: %v\n%s", change, drain.Log())
		}
	}
	l.Eventually("the drain ends", drain.Exited)
	lab.ExpectEqual(t, "the exit code after:\n"+drain.Log(), 0, drain.Wait())
	lab.ExpectMentions(t, drain.Log(), app+" waits for an answer from shard0, which cannot be asked")
	lab.ExpectMentions(t, drain.Log(), "stopped shard0 until")
	lab.ExpectEqual(t, "the spread", map[string]int{"": 1}, l.Spread())
	lab.ExpectEqual(t, "shards left", 0, len(l.Shards()))
	l.AssertNoHarm()
}
