package answers_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet/answers"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	first = snapshot.Target{Pod: "pod", IP: "127.0.0.1", Port: 8080, Lease: helm.Kind.LeaseName("!" + object.KeyLabel), Holder: "pod_1"}
)

// ledBy has only a main controller, with one pod.
func ledBy(holder string) *inventory.Inventory {
	d := fixture.Standard("flux-system")
	d.Status.ReadyReplicas = 1
	return new(inventory.Memory).Take(epoch, &inventory.Settings{Program: helm.Kind.Program, Namespace: d.Namespace}, &snapshot.Snapshot{
		Deployments: []appsv1.Deployment{*d},
		Pods:        []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "pod", UID: "pod", Labels: d.Spec.Template.Labels}, Spec: d.Spec.Template.Spec, Status: corev1.PodStatus{PodIP: first.IP}}},
		Leases:      []coordinationv1.Lease{{ObjectMeta: metav1.ObjectMeta{Name: first.Lease}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: epoch}}}},
	}, []inventory.WantedPool{{}})
}

// reading was begun at the epoch, and took a second.
func reading(w object.Workers, failure string) map[string]snapshot.Reading {
	return map[string]snapshot.Reading{"": {Target: first, Asked: epoch, Ended: epoch.Add(time.Second), Workers: w, Failure: failure}}
}

func TestZeroValuesProveNothing(t *testing.T) {
	if diff := cmp.Diff(answers.Result{}, new(answers.Memory).Listen(epoch, &inventory.Inventory{}, reading(object.Workers{}, "")), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("a zero inventory (-want +got):\n%s", diff)
	}
	want := answers.Result{Answers: map[string]handover.Answer{"": {}}, Targets: map[string]snapshot.Target{"": first}}
	if diff := cmp.Diff(want, new(answers.Memory).Listen(epoch, ledBy(first.Holder), nil), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("no reading (-want +got):\n%s", diff)
	}
}

func TestOneReadingProvesOnlyThatNoWorkerIsBusy(t *testing.T) {
	busy := object.Workers{Active: 2, Oldest: time.Minute}
	for name, tc := range map[string]struct {
		workers         object.Workers
		failure, holder string
		after           time.Duration
		want            handover.Answer
	}{
		"idle":                {want: handover.Answer{Quiet: epoch, Fresh: true}},
		"busy":                {workers: busy, want: handover.Answer{Fresh: true, Workers: busy}},
		"ages that lag":       {workers: object.Workers{Oldest: time.Minute, Total: time.Minute}, want: handover.Answer{Quiet: epoch, Fresh: true}},
		"old":                 {after: 3 * time.Second, want: handover.Answer{Quiet: epoch}},
		"failed":              {failure: "refused", want: handover.Answer{Refusal: "refused"}},
		"of the last process": {holder: "pod_2"},
		"of the last pod":     {holder: "other_1"},
	} {
		if tc.holder == "" {
			tc.holder = first.Holder
		}
		got := new(answers.Memory).Listen(epoch.Add(time.Second+tc.after), ledBy(tc.holder), reading(tc.workers, tc.failure))
		if diff := cmp.Diff(tc.want, got.Answers[""], cmpopts.IgnoreFields(handover.Answer{}, "Heard", "Worked")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// twoReadings returns what a reading at the epoch and one a second later prove together.
func twoReadings(before, after object.Workers, running ...*object.Object) handover.Answer {
	var l answers.Memory
	second := epoch.Add(time.Second)
	l.Listen(epoch, ledBy(first.Holder), map[string]snapshot.Reading{"": {Target: first, Asked: epoch, Ended: epoch, Workers: before}})
	readings := map[string]snapshot.Reading{"": {Target: first, Asked: second, Ended: second, Workers: after, Running: running}}
	return l.Listen(second, ledBy(first.Holder), readings).Answers[""]
}

func TestAgesCountOnlyIfTheyWereRefreshed(t *testing.T) {
	before := object.Workers{Active: 1, Oldest: time.Minute}
	if got := twoReadings(before, before).Quiet; !got.IsZero() {
		t.Errorf("gauges that stand still, as after SIGTERM, show it quiet since %s", got)
	}
	after := object.Workers{Active: 1, Oldest: time.Minute + time.Second}
	if got := twoReadings(before, after).Quiet; !got.Equal(epoch.Add(-after.Oldest)) {
		t.Errorf("it is quiet since %s, want the oldest worker's age before the first reading", got)
	}
}

func TestWorkersAreAccountedForOnlyByAsManyActionsOfTheSameAges(t *testing.T) {
	began := func(name string, ago time.Duration) *object.Object {
		return &object.Object{ID: object.ID{Name: name}, Seen: object.Seen{Began: object.At(epoch.Add(-ago))}}
	}
	before := object.Workers{Active: 2, Oldest: 60 * time.Second, Total: 90 * time.Second}
	after := object.Workers{Active: 2, Oldest: 61 * time.Second, Total: 92 * time.Second}
	oldest := began("oldest", time.Minute)
	for name, tc := range map[string]struct {
		running []*object.Object
		want    bool
	}{
		"the ages agree":                {[]*object.Object{oldest, began("other", 30*time.Second)}, true},
		"a worker shows on no object":   {[]*object.Object{oldest}, false},
		"a marker is older than it":     {[]*object.Object{oldest, began("stale", 50*time.Second)}, false},
		"a marker is younger than it":   {[]*object.Object{oldest, began("stale", 10*time.Second)}, false},
		"only the sum of them is right": {[]*object.Object{began("one", 45*time.Second), began("other", 45*time.Second)}, false},
	} {
		answer := twoReadings(before, after, tc.running...)
		if got := answer.LetGo(began("neighbour", 0)).After(epoch); got != tc.want {
			t.Errorf("%s: it has let go of a neighbour: %v, want %v", name, got, tc.want)
		}
		if answer.LetGo(tc.running[0]).After(epoch) {
			t.Errorf("%s: it has let go of what it runs", name)
		}
	}
}

func TestWhatWasProvedStaysSo(t *testing.T) {
	var l answers.Memory
	for i, readings := range []map[string]snapshot.Reading{
		reading(object.Workers{}, ""), reading(object.Workers{Active: 1, Oldest: time.Second}, ""), reading(object.Workers{}, "refused"), nil,
	} {
		if got := l.Listen(epoch, ledBy(first.Holder), readings).Answers[""].Quiet; !got.Equal(epoch) {
			t.Errorf("after reading %d it is quiet since %s", i, got)
		}
	}
}

func TestSilenceIsReportedAfter30SecondsWithItsFirstReasonUntilAnAnswerComes(t *testing.T) {
	var l answers.Memory
	for _, step := range []struct {
		second        time.Duration
		failure, want string
	}{{0, "refused", ""}, {29, "refused", ""}, {30, "refused", "refused"}, {31, "timeout", "refused"}, {32, "", ""}, {33, "timeout", ""}, {63, "timeout", "timeout"}} {
		r := l.Listen(epoch.Add(step.second*time.Second), ledBy(first.Holder), reading(object.Workers{}, step.failure))
		if told := len(r.Events) == 1 && r.Events[0].Reason == "CannotAsk"; r.Unreachable[""] != step.want || told != (step.want != "") {
			t.Errorf("after %d s: %q with %v, want %q", step.second, r.Unreachable[""], r.Events, step.want)
		}
	}
}

func TestStoredReasonHoldsUntilThisProcessHasAsked(t *testing.T) {
	l := answers.Memory{Unreachable: map[string]string{"": "refused", "gone": "refused"}}
	if r := l.Listen(epoch, ledBy(first.Holder), nil); len(r.Unreachable) != 1 || r.Answers[""].Refusal != "refused" || r.Targets[""] != first {
		t.Errorf("before: %+v", r)
	}
	if r := l.Listen(epoch, ledBy(first.Holder), reading(object.Workers{}, "")); len(r.Unreachable) > 0 || r.Answers[""].Refusal != "" {
		t.Errorf("after: %+v", r)
	}
}
