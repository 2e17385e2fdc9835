package helm_test

import (
	"testing"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// twoShards is a view in which the main controller, shard0 and shard1 run releases.
func twoShards() *handover.View {
	return &handover.View{
		Unwatched: func(key string) bool { return key != "shard0" && key != "shard1" },
		Uncached:  true,
	}
}

func TestReleaseWithoutAControllerIsMovableWhateverItShows(t *testing.T) {
	view := twoShards()
	view.Fenced = map[string]time.Time{"shard0": t0.Add(time.Minute)}
	for name, shows := range map[string]edit{"upgrading": upgrading, "deleted": all(installed, deleted), "renamed": all(installed, renamed, preparing)} {
		for on, want := range map[string]bool{"shard0": true, "shard7": true, "shard1": false, "": false} {
			if v := view.Check(build(t, shows, key(on)), "shard2", t0); v.Movable() != want {
				t.Errorf("%s on %q: got %+v, want movable = %v", name, on, v, want)
			}
		}
		if v := view.Check(build(t, shows), "shard1", t0.Add(time.Minute)); v.Movable() {
			t.Errorf("%s: got %+v after the fence has lapsed", name, v)
		}
	}
}

func TestPlaceholderWrittenOverARunningActionWaitsForIt(t *testing.T) {
	view, r := twoShards(), build(t, upgrading, key("tenants"))
	if v := view.Check(r, "shard1", t0.Add(5*time.Minute)); v.Movable() {
		t.Errorf("within the timeout: got %+v", v)
	}
	if v := view.Check(r, "shard1", t0.Add(ages)); !v.Movable() {
		t.Errorf("long after it: got %+v", v)
	}
	if v := view.Check(build(t, installed, deleted, key("tenants")), "shard1", t0); !v.Movable() {
		t.Errorf("a deleted release needs a controller for its finalizer: got %+v", v)
	}
}

func TestJustFinishedReleaseSettlesFirst(t *testing.T) {
	for name, tc := range map[string]struct {
		shows edit
		after time.Duration
	}{
		"succeeded":              {installed, 0},
		"failed":                 {all(upgrading, notReady("UpgradeFailed")), 0},
		"its history is missing": {succeeded, 10 * time.Second},
	} {
		view, r := twoShards(), build(t, tc.shows)
		v := view.Check(r, "shard1", t0.Add(tc.after))
		if v.State != handover.Settling || v.Movable() || v.Busy() {
			t.Errorf("%s: got %+v, want it to settle and hold no worker", name, v)
		}
		if then := view.Check(r, "shard1", v.Until); !then.Movable() {
			t.Errorf("%s: got %+v once it has settled", name, then)
		}
	}
}

func TestMarkerThatAppearsBesideTheLastFailureIsARunningAction(t *testing.T) {
	failed := all(upgrading, notReady("UpgradeFailed"))
	again := all(failed, preparing)
	for name, tc := range map[string]struct {
		seen  []edit
		quiet bool
		state string
	}{
		"a failure":                       {[]edit{upgrading, failed}, false, "Failed"},
		"a retry that fails":              {[]edit{failed, again, upgrading, failed}, false, "Failed"},
		"Ready stays False":               {[]edit{failed, again, failed}, false, handover.Running},
		"the watch missed a version":      {[]edit{failed, all(failed, dated("Reconciling", time.Second))}, false, handover.Running},
		"it is edited meanwhile":          {[]edit{failed, again, failed, all(failed, edited)}, false, handover.Running},
		"the shard says that it is over":  {[]edit{failed, again, failed}, true, handover.Stale},
		"it succeeds":                     {[]edit{failed, again, failed, installed}, false, "Idle"},
		"the next retry shows, and fails": {[]edit{failed, again, failed, again, upgrading, failed}, false, "Failed"},
		"it is seen to be suspended":      {[]edit{failed, again, failed, all(failed, suspended, observed)}, false, "Suspended"},
	} {
		var store object.Store
		var last *object.Object
		for _, shows := range tc.seen {
			last = build(t, shows)
			store.Put(last, t0)
		}
		view, now := twoShards(), t0.Add(time.Minute)
		if tc.quiet {
			view.Answers = map[string]handover.Answer{"shard0": {Quiet: now, Fresh: true}}
		}
		if v := view.Check(last, "shard1", now); v.State != tc.state || v.Movable() == (tc.state == handover.Running) {
			t.Errorf("%s: got %+v, want the state %s", name, v, tc.state)
		}
	}
}

func TestNewReleaseMovesAtOnce(t *testing.T) {
	for _, shows := range []edit{all(), preparing} {
		if v := twoShards().Check(build(t, shows, key("")), "shard1", t0); !v.Movable() {
			t.Errorf("got %+v", v)
		}
	}
}

func TestKeyRemovedInAnUninstallIsDisplaced(t *testing.T) {
	if !twoShards().Displaced(build(t, installed, deleted), build(t, installed, deleted, key("")), t0) {
		t.Error("it is not")
	}
}
