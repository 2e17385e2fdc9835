package object_test

import (
	"testing"
	"time"

	"flux-sharder/internal/object"
)

// watch shows a store one status a second from earlier on, and returns the last version.
func watch(statuses ...object.Status) *object.Object {
	var store object.Store
	for i, status := range statuses {
		store.Put(&object.Object{ID: app, Status: status}, earlier.Add(time.Duration(i)*time.Second))
	}
	return store.Get(app)
}

func TestEditIsAChangeAndNoReport(t *testing.T) {
	rests := object.Status{Generation: 1, Activity: object.AtRest, Observed: true, Concluded: 1}
	edited := object.Status{Generation: 2, Activity: object.AtRest, HasWork: true, Concluded: 1}
	if o := watch(rests, edited); !o.Reported.Time().Equal(earlier) || !o.Changed.Time().After(earlier) {
		t.Errorf("after an edit: %+v", o.Seen)
	}
	again := rests
	again.Concluded = 2
	if o := watch(rests, again); !o.Reported.Time().After(earlier) {
		t.Errorf("after a reconcile that the watch missed: %+v", o.Seen)
	}
}

func TestReconcileBeginsWhenItFirstShows(t *testing.T) {
	rests := object.Status{Activity: object.AtRest}
	prepares := object.Status{Activity: object.Working, Reconciling: 1}
	upgrades := object.Status{Activity: object.Busy, Action: "upgrade", Reconciling: 2}
	failed := object.Status{Activity: object.Waiting, Action: "upgrade", Reconciling: 2}
	rollsBack := object.Status{Activity: object.Busy, Action: "rollback", Reconciling: 3}
	for name, tc := range map[string]struct {
		statuses []object.Status
		want     time.Time
	}{
		"two actions in one": {[]object.Status{rests, prepares, upgrades, failed, rollsBack}, earlier.Add(time.Second)},
		"after a failure":    {[]object.Status{failed, prepares, upgrades}, earlier.Add(time.Second)},
		"over an old marker": {[]object.Status{upgrades, upgrades, prepares}, earlier.Add(2 * time.Second)},
		"at first sight":     {[]object.Status{upgrades}, time.Unix(3, 0)},
	} {
		if got := watch(tc.statuses...).Began.Time(); !got.Equal(tc.want) {
			t.Errorf("%s: it began at %s, want %s", name, got, tc.want)
		}
	}
}
