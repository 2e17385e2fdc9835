package survey_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestSurveyOfNoObjectsShowsEveryShardStillAndEmpty(t *testing.T) {
	if a := survey.Take(survey.Input{Now: epoch, Inventory: standardInventory()}).On("shard0"); a.Active > 0 || a.Objects > 0 {
		t.Error("a survey of no objects shows some")
	}
}

func TestObjectsAreCountedByKeyAndTheirWorkByGroup(t *testing.T) {
	in := survey.Input{
		Now: epoch,
		Inventory: standardInventory(
			&shards.Shard{Key: "live", Workload: shards.Workload{Concurrent: 4}, Health: shards.Health{Alive: true}},
			&shards.Shard{Key: "dead", Workload: shards.Workload{Concurrent: 4}},
		),
		Group:          func(o *object.Object) string { return o.Namespace },
		OfOtherInstall: func(o *object.Object) bool { return o.Namespace == "unseen" },
	}
	add := func(namespace, key string, age time.Duration, status object.Status) {
		in.Objects = append(in.Objects, &object.Object{
			ID: object.ID{Namespace: namespace}, Placement: object.Placement{Key: key}, Status: status, Seen: object.Seen{Changed: object.At(epoch.Add(-age))},
		})
	}
	add("a", "live", time.Minute, object.Status{Activity: object.Busy, Action: "upgrade"})
	add("a", "live", 5*time.Second, object.Status{Activity: object.Working})
	add("b", "live", 0, object.Status{Activity: object.AtRest, HasWork: true})
	add("c", "live", 0, object.Status{Activity: object.Busy, Deleted: 1})
	add("d", "dead", time.Minute, object.Status{Activity: object.AtRest, HasWork: true, FetchFailure: "http://store"})
	add("unseen", "dead", 0, object.Status{Activity: object.AtRest})
	want := &survey.Survey{
		Activity: map[string]*shards.Activity{
			"live": {
				Objects: 4, Busy: 3, Waiting: 1, Active: 3, Stuck: 1, Preparing: 2, Fetching: 1, Unclear: 1,
				Running: []*object.Object{in.Objects[0], in.Objects[3]}, Holders: map[string]int{"a": 2, "c": 1},
			},
			"dead": {Objects: 1, Waiting: 1, FailedDownloads: 1, Holders: map[string]int{}},
		},
		Uncontrolled: map[string]int{"dead": 1},
		Work:         map[string]survey.Work{"a": {Held: 0.5, Active: true}, "b": {Wanted: 0.25, Waiting: true}, "c": {Held: 0.25}},
		AgesQuickly:  true,
	}
	if diff := cmp.Diff(want, survey.Take(in)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDownloadThatFailedBeforeThePodStartedIsNotHeldAgainstIt(t *testing.T) {
	in := survey.Input{
		Now:            epoch,
		Inventory:      standardInventory(&shards.Shard{Key: "new", Workload: shards.Workload{Started: 100}}),
		OfOtherInstall: func(*object.Object) bool { return false },
		Group:          func(o *object.Object) string { return o.Namespace },
	}
	for _, since := range []int64{98, 99, 100} {
		status := object.Status{Activity: object.Working, FetchFailure: "http://store", Reconciling: since}
		in.Objects = append(in.Objects, &object.Object{Placement: object.Placement{Key: "new"}, Status: status})
	}
	if a := survey.Take(in).On("new"); a.Fetching != 1 || a.FailedDownloads != 1 {
		t.Errorf("got %+v, want only the last counted", a)
	}
}

func TestOnlyAnInstalledObjectThatFailsWhereItIsCountsAgainstItsShard(t *testing.T) {
	then := epoch.Add(-time.Minute)
	const own, other = "http://source-controller.flux-system.svc.cluster.local.", "http://store"
	external := object.Source{External: true}
	for name, tc := range map[string]struct {
		change func(*object.Object)
		oldest time.Duration
		want   *shards.DownloadFailure
	}{
		"failed":                      {change: func(*object.Object) {}, want: &shards.DownloadFailure{Address: own}},
		"at an unknown address":       {change: func(o *object.Object) { o.FetchFailure = other }, want: &shards.DownloadFailure{Address: other, Elsewhere: true}},
		"at an address of its choice": {change: func(o *object.Object) { o.Source = external }},
		"never installed":             {change: func(o *object.Object) { o.HasHistory = false }},
		"suspended":                   {change: func(o *object.Object) { o.Suspended = true }},
		"failed on another shard":     {change: func(o *object.Object) { o.Moved = object.At(epoch) }},
		"stalled":                     {change: func(o *object.Object) { o.FetchFailure = "" }, oldest: time.Minute, want: &shards.DownloadFailure{}},
		"no worker is so old":         {change: func(o *object.Object) { o.FetchFailure = "" }, oldest: 29 * time.Second},
	} {
		o := &object.Object{Placement: object.Placement{Key: "shard0", Target: "a"}, Seen: object.Seen{Changed: object.At(then)}}
		o.Status = object.Status{Activity: object.Working, HasHistory: true, FetchFailure: own}
		tc.change(o)
		want := shards.Activity{Objects: 1}
		if tc.want != nil {
			tc.want.At = then
			want.Failures = []shards.DownloadFailure{*tc.want}
		}
		a := survey.Take(alone(o, tc.oldest)).On("shard0")
		got := shards.Activity{Objects: a.Objects, Failures: a.Failures, SeveralGroups: a.SeveralGroups}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func standardInventory(all ...*shards.Shard) *inventory.Inventory {
	return &inventory.Inventory{Settings: &inventory.Settings{Program: helm.Kind.Program, Namespace: "flux-system"}, Shards: all}
}

// alone has one object, on a shard whose only busy worker is so old.
func alone(o *object.Object, oldest time.Duration) survey.Input {
	answer := handover.Answer{Fresh: true, Workers: object.Workers{Active: 1, Oldest: oldest}}
	return survey.Input{
		Inventory:      standardInventory(),
		Now:            epoch,
		Answers:        map[string]handover.Answer{o.Key: answer},
		Objects:        []*object.Object{o},
		Group:          func(o *object.Object) string { return o.Namespace },
		OfOtherInstall: func(*object.Object) bool { return false },
	}
}

func TestWaitForAnAddressOfTheTenantsChoiceHoldsUpNoTrial(t *testing.T) {
	for name, o := range map[string]*object.Object{
		"another cluster":     {Placement: object.Placement{Cluster: "a/secret/b"}},
		"an ExternalArtifact": {Source: object.Source{External: true}},
	} {
		o.Status = object.Status{Activity: object.Working, HasHistory: true}
		if a := survey.Take(alone(o, time.Hour)).On(""); a.Fetching > 0 || len(a.Failures) > 0 {
			t.Errorf("%s: got %+v", name, a)
		}
	}
}

func TestObjectHasNoControllerAfterThreeLeasesInTransit(t *testing.T) {
	seen := &object.Object{Placement: object.Placement{InTransit: true}, Seen: object.Seen{Departed: object.At(epoch)}}
	found := &object.Object{Placement: object.Placement{InTransit: true, KeyWritten: epoch.Unix()}, Seen: object.Seen{Reported: object.At(epoch.Add(20 * time.Second))}}
	returned := &object.Object{Seen: object.Seen{Departed: object.At(epoch)}}
	main := &clone.Main{}
	main.Timing.Duration = 10 * time.Second
	in := survey.Input{
		Inventory:      &inventory.Inventory{Main: main},
		Objects:        []*object.Object{seen, found, returned},
		OfOtherInstall: func(*object.Object) bool { return true },
	}
	for after, want := range map[time.Duration]int{30 * time.Second: 0, 31 * time.Second: 2} {
		in.Now = epoch.Add(after)
		if s := survey.Take(in); s.Uncontrolled["handover-from-main"] != want || len(s.InTransit) != 2 || !s.AgesQuickly {
			t.Errorf("after %s: %+v", after, s)
		}
	}
}
