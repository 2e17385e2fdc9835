package advice_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"flux-sharder/internal/advice"
	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/kinds/kustomize"
	"flux-sharder/internal/object"
	"flux-sharder/internal/usage"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// load is a controller with a limit of 1 core and 1 GiB, by its means over a minute.
type load struct {
	name                       string
	workers, groups, ended     int
	busy, queued, cores, build float64
	mebibytes                  float64
	// heavy is the workers that one group held, which has objects.
	heavy   float64
	objects int
}

func input(loads ...load) advice.Input {
	s := &usage.Summary{Seconds: 60, Tenants: map[string]int{}}
	for _, l := range loads {
		d := fixture.Standard("flux-system")
		container := fixture.HelmContainer(d)
		container.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi")}
		s.Loads = append(s.Loads, &usage.Load{
			Controller: inventory.Controller{Name: l.name, Main: l.name == "main", Ours: strings.Contains(l.name, "shard"), Deployment: d, Controller: &clone.Controller{Container: container.Name, Workers: l.workers}},
			Interval:   object.Interval{Seconds: 60}, Busy: 60 * l.busy, Queued: 60 * l.queued, CPU: 60 * l.cores, Memory: l.mebibytes * (1 << 20),
			Serial: 60 * l.build, Uses: map[object.ID]usage.Use{{}: {Reconciles: l.ended}},
		})
		if s.Busy, s.Tenants[l.name] = s.Busy+60*l.busy, l.groups; l.heavy > 0 {
			s.Groups = append(s.Groups, &usage.Row{
				Name: "team", Seconds: 60 * l.heavy, On: map[string]float64{l.name: 60 * l.heavy}, Objects: l.objects, Movable: l.objects, Pool: object.PoolOf(l.name),
			})
		}
	}
	return advice.Input{Summary: s, Say: kustomize.Kind.Say, Serial: kustomize.Kind.Serial.Action, RequeueDependency: 30 * time.Second}
}

// brief gives each advice as its pool, verdict, shards × workers and reasons.
func brief(t *testing.T, in advice.Input) string {
	var all []string
	for _, a := range advice.Advise(in) {
		words := []string{fmt.Sprintf("%s %s %dx%d", a.Pool, a.Verdict, a.Shards, a.Workers)}
		for _, f := range a.Findings {
			if words = append(words, f.Reason); strings.Contains(f.Message, "%!") || strings.Contains(f.Message, "{") {
				t.Errorf("%s reads %q", f.Reason, f.Message)
			}
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(all, "; ")
}

func TestEachShortageGetsItsOwnCure(t *testing.T) {
	calm := load{name: "shard1", workers: 4, groups: 5, busy: 0.5, ended: 30}
	for want, loads := range map[string][]load{
		"default unknown 0x4 SampleTooSmall": {{name: "main", workers: 4, groups: 9, busy: 1, ended: 19}},
		"default enough 0x4 WorkersFree":     {{name: "main", workers: 4, groups: 9, busy: 2, ended: 20, heavy: 1.9, objects: 50}},
		"default workers 0x16 WorkersBusy":   {{name: "main", workers: 4, groups: 12, busy: 4, queued: 40, cores: 0.1}},
		"default workers 0x10 WorkersBusy":   {{name: "main", workers: 4, groups: 12, busy: 4, queued: 40, cores: 0.4}},
		// A small group cannot hold the new workers too.
		"default workers 0x8 WorkersBusy": {{name: "main", workers: 4, groups: 12, busy: 4, heavy: 4, objects: 5}},
		// The only group has nobody to be kept from.
		"default workers 0x32 WorkersBusy":                    {{name: "main", workers: 16, groups: 1, busy: 16, queued: 99, heavy: 16, objects: 200}},
		"default shards 2x16 TenantHoldsWorkers DeservesPool": {{name: "main", workers: 16, groups: 12, busy: 16, queued: 1, heavy: 16, objects: 21}},
		"default shards 2x4 CPULimit":                         {{name: "main", workers: 4, groups: 12, busy: 4, queued: 9, cores: 0.95}},
		"default shards 2x4 MemoryLimit":                      {{name: "main", workers: 4, groups: 12, mebibytes: 900}},
		"default shards 2x32 ManyWorkers":                     {{name: "main", workers: 32, groups: 12, busy: 32, queued: 9}},
		"default shards 2x8 OneAtATime OneGroup":              {{name: "main", workers: 8, groups: 1, busy: 5, build: 4}},
		"default shards 4x4 OneAtATime":                       {{name: "main", workers: 9}, {name: "shard0", workers: 4, groups: 5, busy: 4, build: 3}, calm},
		"default enough 2x4 TenantFillsShard DeservesPool":    {{name: "shard0", workers: 4, groups: 1, busy: 4, queued: 9, heavy: 4, objects: 20}, calm},
		"default enough 2x4 WorkersFree DeservesPool":         {{name: "shard0", workers: 4, groups: 5, busy: 2, heavy: 2, objects: 20}, calm},
		"default enough 1x4 WorkersFree; data shards 2x4 TenantHoldsWorkers": {
			{name: "data-shard0", workers: 4, groups: 3, busy: 4, heavy: 4, objects: 20}, calm,
		},
	} {
		if got := brief(t, input(loads...)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestControllerThatWasHardlyMeasuredGetsNoAdvice(t *testing.T) {
	for unread, want := range map[string]string{"": "default unknown 0x4 SampleTooSmall", "connection refused": "default unknown 0x4 NotRead"} {
		in := input(load{name: "main", workers: 4, groups: 9, busy: 4, queued: 50})
		in.Loads[0].Seconds, in.Loads[0].Unread = 9, unread
		if got := brief(t, in); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAdvisedPoolHasAValidNameAndSelectsItsGroup(t *testing.T) {
	for group, want := range map[string]string{
		"team-a":                       "team-a kubernetes.io/metadata.name=team-a ",
		"default":                      "default-2 kubernetes.io/metadata.name=default ",
		"42":                           "heavy kubernetes.io/metadata.name=42 ",
		"example.com/team=Shop":        "shop  example.com/team=Shop",
		"flux-system/apps":             "apps  pool=apps",
		"a-namespace-with-a-long-name": "a-namespace-with-a-l kubernetes.io/metadata.name=a-namespace-with-a-long-name ",
		"kube-system":                  "",
	} {
		in := input(load{name: "main", workers: 4, groups: 9, busy: 4, heavy: 4, objects: 20})
		if in.Groups[0].Name = group; want == "" {
			in.Groups[0].Movable = 0
		}
		var got []string
		for _, p := range advice.Advise(in)[0].NewPools {
			got = append(got, p.Name, p.NamespaceSelector, p.Selector)
		}
		if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", group, diff)
		}
	}
}

func TestSomeoneElsesControllerDoesNotHideTheMainOne(t *testing.T) {
	got := brief(t, input(load{name: "main", workers: 4, groups: 9, busy: 4, queued: 4}, load{name: "by-hand", workers: 4, groups: 1}))
	if want := "default workers 0x8 WorkersBusy NotOurs"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestShorterRequeueIsAdvisedOnlyWhereTheWaitIsForTheNextLook(t *testing.T) {
	calm := load{name: "main", workers: 4, groups: 9}
	for want, tc := range map[string]struct {
		load    load
		holdup  usage.Holdup
		now     time.Duration
		advised string
	}{
		"default enough 0x4 DependencyRequeue":                 {load: calm, holdup: usage.NextLook, now: 30 * time.Second, advised: "5s"},
		"default unknown 0x8 DependencyRequeue SampleTooSmall": {load: load{name: "main", workers: 8}, holdup: usage.NextLook, now: 5 * time.Second},
		"default unknown 0x4 DependencyBroken SampleTooSmall":  {load: calm, holdup: usage.Fault, now: 30 * time.Second},
		"default unknown 0x4 DependencyAtWork SampleTooSmall":  {load: calm, holdup: usage.Work, now: 30 * time.Second},
		"default workers 0x8 WorkersBusy DependencyRequeue":    {load: load{name: "main", workers: 4, busy: 4}, holdup: usage.NextLook, now: 30 * time.Second},
	} {
		in := input(tc.load)
		in.RequeueDependency = tc.now
		in.Dependents = []usage.Dependent{
			{Controller: "main", Holdup: tc.holdup, Chain: []object.ID{object.ParseID("a/db"), object.ParseID("a/base")}},
			{Controller: "main", Holdup: tc.holdup, Chain: []object.ID{object.ParseID("a/app"), object.ParseID("a/db"), object.ParseID("a/base")}},
		}
		got := advice.Advise(in)[0]
		lab.ExpectEqual(t, "the advice", want, brief(t, in))
		lab.ExpectEqual(t, want+": the requeue", tc.advised, got.RequeueDependency)
		lab.ExpectMentions(t, fmt.Sprint(got.Findings), "2 of the Kustomizations", "a/base -> a/db -> a/app")
	}
}

func TestBurstOfBuildsIsJudgedByTheTimeInWhichTheWorkersWereHeld(t *testing.T) {
	for atLock, want := range map[float64]string{7: "default shards 2x8 OneAtATime", 1: "default workers 0x16 WorkersBusy"} {
		in := input(load{name: "main", workers: 8, groups: 9, busy: 2, queued: 2, build: atLock / 6})
		in.Loads[0].Full = 10
		in.Loads[0].SerialWhileFull = 10 * atLock
		lab.ExpectEqual(t, "the advice", want, brief(t, in))
	}
}
