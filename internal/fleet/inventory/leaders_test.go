package inventory_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var shardLease = helm.Kind.LeaseName(object.Selector("shard0"))

// led has our shard0, with a holder of its Lease and with pods.
func led(holder string, change func(*appsv1.Deployment), pods ...string) *snapshot.Snapshot {
	d := controller("helm-controller-shard0", "=shard0")
	d.Labels[clone.ManagedByLabel] = object.Manager
	change(&d)
	snap := with(d)
	snap.Leases = []coordinationv1.Lease{{ObjectMeta: metav1.ObjectMeta{Name: shardLease}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}}
	for _, name := range pods {
		snap.Pods = append(snap.Pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: d.Spec.Template.Spec, Status: corev1.PodStatus{PodIP: "127.0.0.1"},
		})
	}
	return leading(snap, 0, unkeyed)
}

func asItIs(*appsv1.Deployment) {}

func flag(name, value string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { fixture.SetFlag(d, name, value) }
}

func take(snap *snapshot.Snapshot) *inventory.Inventory {
	return new(inventory.Memory).Take(epoch, settings(), snap, wanted(1))
}

func TestOnlyThePodThatIsKnownToLeadIsAsked(t *testing.T) {
	const unknown = "it is not known which pod leads"
	onHost, unelected := func(d *appsv1.Deployment) { d.Spec.Template.Spec.HostNetwork = true }, flag("enable-leader-election", "false")
	at := func(pod string, port int32, lease, holder string) snapshot.Target {
		return snapshot.Target{Pod: pod, IP: "127.0.0.1", Port: port, Lease: lease, Holder: holder}
	}
	pending := led("a_1", asItIs, "a")
	pending.Pods[0].Status.PodIP = ""
	for name, tc := range map[string]struct {
		snap *snapshot.Snapshot
		want snapshot.Target
		why  string
	}{
		"named in the Lease":   {snap: led("b_1", asItIs, "a", "b"), want: at("b", 8080, shardLease, "b_1")},
		"another port":         {snap: led("a_1", flag("metrics-addr", ":9795"), "a"), want: at("a", 9795, shardLease, "a_1")},
		"alone on the host":    {snap: led("node_1", onHost, "a"), want: at("a", 8080, shardLease, "node_1")},
		"alone and unelected":  {snap: led("", unelected, "a"), want: at("a", 8080, "", "")},
		"two on hosts":         {snap: led("node_1", onHost, "a", "b"), why: unknown},
		"two unelected":        {snap: led("", unelected, "a", "b"), why: unknown},
		"the holder has gone":  {snap: led("a_1", asItIs, "b"), why: unknown},
		"the Lease is free":    {snap: led("", asItIs, "a"), why: unknown},
		"no pod":               {snap: led("a_1", asItIs), why: unknown},
		"metrics switched off": {snap: led("a_1", flag("metrics-addr", "0"), "a"), why: "its --metrics-addr names no port"},
		"no address":           {snap: pending, why: "its pod has no address"},
	} {
		if got, why := take(tc.snap).Shard("shard0").Leader.Target(); got != tc.want || why != tc.why {
			t.Errorf("%s: got %+v and %q, want %+v and %q", name, got, why, tc.want, tc.why)
		}
	}
}

func TestLeadersAreOurOwnControllersThatAreAtWork(t *testing.T) {
	mainDown := led("a_1", asItIs, "a")
	mainDown.Deployments[0].Status.ReadyReplicas = 0
	for name, tc := range map[string]struct {
		inv  *inventory.Inventory
		want []string
	}{
		"zero":              {&inventory.Inventory{}, nil},
		"both":              {take(led("a_1", asItIs, "a")), []string{"", "shard0"}},
		"main is not Ready": {take(mainDown), []string{"shard0"}},
		"a free Lease":      {take(led("", asItIs, "a")), []string{""}},
		"someone else's":    {take(led("a_1", func(d *appsv1.Deployment) { d.Labels = nil }, "a")), []string{""}},
	} {
		if diff := cmp.Diff(tc.want, slices.Sorted(maps.Keys(tc.inv.Leaders()))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestLeaderIsJudgedByTheControllersContainerAndNoOther(t *testing.T) {
	if got := (shards.Leader{}).Started(); !got.IsZero() {
		t.Errorf("a zero Leader started at %s", got)
	}
	snap := led("a_1", asItIs, "a")
	snap.Pods[0].Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "sidecar"}, {Name: "manager", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(epoch)}}},
	}
	if got := take(snap).Shard("shard0").Leader.Started(); !got.Equal(epoch) {
		t.Errorf("it started at %s", got)
	}
}

func TestStoppedShardIsAbsentOnlyOnceNoPodIsLeftOrToCome(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*appsv1.Deployment)
		pods   []string
	}{
		"absent":             {change: asItIs},
		"a pod is left":      {asItIs, []string{"a"}},
		"a pod is counted":   {change: func(d *appsv1.Deployment) { d.Status.Replicas = 1 }},
		"not observed yet":   {change: func(d *appsv1.Deployment) { d.Generation++ }},
		"scaled up again":    {change: func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(1)) }},
		"a person scaled it": {change: func(d *appsv1.Deployment) { d.Annotations = nil }},
	} {
		inv := take(led("", func(d *appsv1.Deployment) {
			d.Spec.Replicas, d.Annotations = new(int32(0)), map[string]string{shards.ParkedAnnotation: "true"}
			tc.change(d)
		}, tc.pods...))
		if got := inv.Unwatched("shard0"); got != (name == "absent") {
			t.Errorf("%s: unwatched is %t", name, got)
		}
	}
}

func TestTargetSaysWhenItsContainerStarted(t *testing.T) {
	snap := led("a_1", asItIs, "a")
	snap.Pods[0].Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:  snap.Pods[0].Spec.Containers[0].Name,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(epoch)}},
	}}
	got, _ := take(snap).Shard("shard0").Leader.Target()
	if got.Started != epoch.Unix() {
		t.Errorf("got %d, want %d", got.Started, epoch.Unix())
	}
}
