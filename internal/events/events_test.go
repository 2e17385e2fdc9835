package events_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
)

var say = events.Words{Program: "toy-controller", Kind: "Toy", Resource: "toys", Object: "toy", Artifact: "box", Inputs: "parts"}

// every calls each constructor with text wherever an argument can hold some.
func every(t *testing.T, text string, flag bool) map[string]events.Event {
	t.Helper()
	samples := []any{
		text, []string{text}, errors.New(text), flag, 3, 1.5, time.Minute,
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: text, Name: text}},
		&object.Object{ID: object.ID{Namespace: text, Name: text}, Placement: object.Placement{Key: text}},
	}
	all, words := map[string]events.Event{}, reflect.ValueOf(say)
	for i := range words.NumMethod() {
		name, method := words.Type().Method(i).Name, words.Method(i)
		if method.Type().Out(0) != reflect.TypeFor[events.Event]() {
			continue
		}
		args := make([]reflect.Value, method.Type().NumIn())
		for j := range args {
			k := slices.IndexFunc(samples, func(s any) bool { return reflect.TypeOf(s).AssignableTo(method.Type().In(j)) })
			if k < 0 {
				t.Fatalf("%s: no sample of %v", name, method.Type().In(j))
			}
			args[j] = reflect.ValueOf(samples[k])
		}
		all[name] = method.Call(args)[0].Interface().(events.Event)
	}
	if len(all) == 0 {
		t.Fatal("no constructors")
	}
	return all
}

func TestUsersTextStaysText(t *testing.T) {
	const plain, odd = "PLAIN", "{object}{program}%s%d%"
	got, swap := every(t, odd, true), strings.NewReplacer(plain, odd).Replace
	for name, e := range every(t, plain, true) {
		if diff := cmp.Diff(events.Text{Reason: e.Reason, Message: swap(e.Message), Fix: swap(e.Fix)}, got[name].Text); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestEveryEventIsFilledInAndEveryProblemHasAFix(t *testing.T) {
	for _, all := range []map[string]events.Event{every(t, "x", true), every(t, "", false)} {
		for name, e := range all {
			if e.Reason == "" || e.Severity == "" || strings.ContainsAny(e.Message+e.Fix, "{}%") {
				t.Errorf("%s: %+v", name, e)
			}
		}
	}
	for name, e := range every(t, "x", false) {
		if e.Message == "" || e.Severity != events.Info && e.Fix == "" {
			t.Errorf("%s: %+v", name, e)
		}
	}
}

func TestWordsAreExpandedInTheFormatAlone(t *testing.T) {
	got := say.Sprintf("{program} {Kind} {resource} {object}s {artifact} {inputs}: %s", "{object} %s")
	if want := "toy-controller Toy toys toys box parts: {object} %s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongListIsCutAndCounted(t *testing.T) {
	for most, want := range map[int]string{3: "a, b, c", 2: "a, b and 1 more"} {
		if got := events.Some([]string{"a", "b", "c"}, most); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
