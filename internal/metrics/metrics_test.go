package metrics_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/metrics"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// cluster returns a function that decides, and a snapshot with its shards. Only shard0 holds its Lease.
func cluster(shards int) (func(time.Time) *fleet.Decision, *snapshot.Snapshot) {
	settings, snap := fleet.Settings{Shards: shards}, &snapshot.Snapshot{Objects: &object.Store{}, ServerClock: true}
	settings.Program, settings.Namespace = helm.Kind.Program, "flux-system"
	deploy := func(d *appsv1.Deployment) {
		d.UID, d.Status.ReadyReplicas = types.UID(d.Name), 1
		snap.Deployments = append(snap.Deployments, *d)
	}
	deploy(fixture.Standard(settings.Namespace))
	for _, change := range fleet.Decide(now, &settings, snap, &fleet.Memory{}).Provision.Changes {
		deploy(change.To)
	}
	snap.Leases = []coordinationv1.Lease{{
		ObjectMeta: metav1.ObjectMeta{Name: helm.Kind.LeaseName(object.Selector("shard0"))},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("pod"), RenewTime: &metav1.MicroTime{Time: now}},
	}}
	pod, lease := fixture.LeadingPod(&snap.Deployments[0], helm.Kind.LeaseName("!"+object.KeyLabel), now)
	snap.Pods, snap.Leases = append(snap.Pods, pod), append(snap.Leases, lease)
	memory := &fleet.Memory{}
	return func(at time.Time) *fleet.Decision { return fleet.Decide(at, &settings, snap, memory) }, snap
}

// scrape gives each series by its name without the prefix, followed by its labels' values. A histogram is its sum.
func scrape(t *testing.T, m *metrics.Metrics) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(m)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := []string{strings.TrimPrefix(family.GetName(), "flux_sharder_")}
			for _, label := range metric.GetLabel() {
				name = append(name, label.GetValue())
			}
			series[strings.Join(name, " ")] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + metric.GetHistogram().GetSampleSum()
		}
	}
	return series
}

func wantSeries(t *testing.T, m *metrics.Metrics, want map[string]float64) {
	t.Helper()
	all := scrape(t, m)
	for name, value := range want {
		if got, ok := all[name]; !ok || got != value {
			t.Errorf("%s is %v (present: %t), want %v", name, got, ok, value)
		}
	}
}

func TestCountersStartAtZeroAndGaugesWaitForADecision(t *testing.T) {
	want := map[string]float64{"moves_deferred_total": 0, "moves_failed_total": 0, "steps_total": 0, "plans_total": 0, "watches_failing": 0, "stalled": 0, "time_to_label_seconds": 0}
	for _, reason := range handover.Reasons {
		want["moves_total "+string(reason)] = 0
	}
	for _, proof := range []string{"lock", "answer", "absence"} {
		want["move_proofs_total "+proof] = 0
	}
	if diff := cmp.Diff(want, scrape(t, metrics.New(helm.Kind.Say))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGaugesShowTheLatestDecision(t *testing.T) {
	decide, snap := cluster(2)
	put := func(name, key string, status object.Status) {
		snap.Objects.Put(&object.Object{ID: fixture.ObjectKey(name), Placement: object.Placement{Key: key}, Status: status}, now)
	}
	put("a/busy", "shard0", object.Status{Activity: object.Busy})
	put("a/waiting", "shard0", object.Status{Activity: object.AtRest, HasWork: true})
	put("a/new", "", object.Status{Activity: object.AtRest})
	put("b/stray", "elsewhere", object.Status{Activity: object.AtRest})
	m := metrics.New(helm.Kind.Say)
	m.Decided(decide(now))
	wantSeries(t, m, map[string]float64{
		"shard_alive shard0": 1, "shard_accepting shard0": 1, "shard_alive shard1": 0, "shard_accepting shard1": 0,
		"shard_releases shard0": 2, "shard_workers shard0": 4, "shard_busy shard0": 1, "shard_waiting shard0": 1, "shard_saturated shard0": 0,
		"shards_wanted": 2, "releases": 3, "releases_without_controller": 1, "moves_pending": 1,
		"rollout_halted": 0, "main_overlap": 0, "paused": 0, "blocked": 0, "fallback": 0, "main_ready": 1, "writes_failing": 0,
	})

	fixture.SetFlag(&snap.Deployments[0], "watch-label-selector", "")
	snap.Deployments[0].ResourceVersion, snap.Record.Entries = "2", map[string]string{snapshot.PausedEntry: "true"}
	snap.Leases, snap.Refusals = snap.Leases[:1], []snapshot.Refusal{{Task: "roll shard0", Error: "denied"}}
	m.Decided(decide(now))
	wantSeries(t, m, map[string]float64{"main_ready": 0, "writes_failing": 1, "main_overlap": 1, "paused": 1, "blocked": 1})
}

func TestShardThatIsGoneLeavesNoSeries(t *testing.T) {
	m := metrics.New(helm.Kind.Say)
	for _, shards := range []int{2, 1} {
		decide, _ := cluster(shards)
		m.Decided(decide(now))
		if _, shown := scrape(t, m)["shard_alive shard1"]; shown != (shards == 2) {
			t.Errorf("with %d shards, shard1 has a series: %t", shards, shown)
		}
	}
}

func TestEveryStepIsCountedButNotAsAPlan(t *testing.T) {
	m := metrics.New(helm.Kind.Say, metrics.PerPlan("more_total", "A profile's.", func(*fleet.Decision) int { return 3 }))
	decide, _ := cluster(1)
	for range 3 {
		m.Decided(decide(now))
	}
	wantSeries(t, m, map[string]float64{"steps_total": 3, "plans_total": 1, "more_total": 3})
}

func TestMovesAreCountedByReasonAndOnlyNewObjectsAreTimed(t *testing.T) {
	m, o := metrics.New(helm.Kind.Say), &object.Object{Seen: object.Seen{Changed: object.At(now)}}
	m.Moved(handover.Move{Object: o, Reason: handover.Place, Admitted: true}, handover.ByLock, now.Add(time.Second/4))
	m.Moved(handover.Move{Object: o, Reason: handover.Place}, handover.ByLock, now.Add(time.Hour))
	m.Moved(handover.Move{Object: o, Reason: handover.Drain}, handover.ByLock, now.Add(time.Hour))
	m.Deferred()
	m.Deferred()
	m.Failed()
	wantSeries(t, m, map[string]float64{
		"moves_total place": 2, "moves_total drain": 1, "time_to_label_seconds": .25, "moves_deferred_total": 2, "moves_failed_total": 1,
	})
}

func TestMovesAreCountedByProofAndAPutBackHasNone(t *testing.T) {
	m := metrics.New(helm.Kind.Say)
	m.Moved(handover.Move{Reason: handover.Shrink}, handover.ByAnswer, now)
	m.Moved(handover.Move{Reason: handover.PutBack}, "", now)
	wantSeries(t, m, map[string]float64{"move_proofs_total answer": 1, "move_proofs_total lock": 0, "move_proofs_total absence": 0, "moves_total put-back": 1})
	if _, shown := scrape(t, m)["move_proofs_total "]; shown {
		t.Error("there is a proof with no name")
	}
}

func TestSilentControllerAndStrandedReleaseShowAfterAWhile(t *testing.T) {
	m := metrics.New(helm.Kind.Say)
	decide, snap := cluster(1)
	snap.Objects.Put(&object.Object{ID: fixture.ObjectKey("a/app"), Placement: object.Placement{InTransit: true, KeyWritten: now.Unix()}}, now)
	for late, after := range []time.Duration{0, 106 * time.Second} {
		snap.Leases = []coordinationv1.Lease{*snap.Leases[len(snap.Leases)-1].DeepCopy()}
		snap.Leases[0].Spec.RenewTime.Time = now.Add(after)
		m.Decided(decide(now.Add(after)))
		wantSeries(t, m, map[string]float64{"releases_in_transit": 1, "releases_without_controller": float64(late), "cannot_ask main": float64(late)})
	}
}

func TestBlindOrStalledOperatorShowsWithoutADecision(t *testing.T) {
	m := metrics.New(helm.Kind.Say)
	m.Checked(2, true)
	wantSeries(t, m, map[string]float64{"watches_failing": 2, "stalled": 1})
}

func TestNoMoreReleasesAreBusyThanThereAreWorkers(t *testing.T) {
	m := metrics.New(helm.Kind.Say)
	decide, snap := cluster(1)
	for name := range strings.FieldsSeq("a b c d e f") {
		snap.Objects.Put(&object.Object{ID: object.ID{Name: name}, Placement: object.Placement{Key: "shard0"}}, now)
	}
	m.Decided(decide(now))
	wantSeries(t, m, map[string]float64{"shard_busy shard0": 4, "shard_releases shard0": 6})
}
