package handover_test

import (
	"testing"
	"time"

	"flux-sharder/internal/handover"
)

// twoShards is a view in which the main controller, shard0 and shard1 work.
func twoShards() *handover.View {
	return &handover.View{
		Accepting: map[string]bool{"": true, "shard0": true, "shard1": true},
		Watched:   func(key string) bool { return key == "shard0" || key == "shard1" },
		Until:     time.Now().Add(time.Hour),
	}
}

func TestReleaseWithoutAControllerIsMovableWhateverItShows(t *testing.T) {
	view := twoShards()
	view.Fenced = map[string]time.Time{"shard0": t0.Add(time.Minute)}
	for name, shows := range map[string]edit{"upgrading": upgrading, "deleted": all(installed, deleted), "renamed": all(installed, renamed)} {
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

func TestNewReleaseMovesAtOnce(t *testing.T) {
	for _, shows := range []edit{all(), preparing} {
		if v := twoShards().Check(build(t, shows, key("")), "shard1", t0); !v.Movable() {
			t.Errorf("got %+v", v)
		}
	}
}

func TestReleaseIsNotSentStraightBack(t *testing.T) {
	view, now := twoShards(), t0.Add(time.Hour)
	r := build(t, installed)
	r.Moved, r.Left = now, "shard1"
	back := view.Check(r, "shard1", now)
	if back.State != handover.JustMoved || back.Movable() {
		t.Errorf("back at once: got %+v", back)
	}
	if v := view.Check(r, "shard1", back.Until); !v.Movable() {
		t.Errorf("back later: got %+v", v)
	}
	if v := view.Check(r, "", now); !v.Movable() {
		t.Errorf("onwards: got %+v", v)
	}
	r.Key = "tenants"
	if v := view.Check(r, "shard1", now); !v.Movable() {
		t.Errorf("back from a placeholder, which nothing runs: got %+v", v)
	}
}

func TestKeyWrittenJustBeforeARestartCountsAsAMove(t *testing.T) {
	now := t0.Add(time.Hour)
	for age, movable := range map[time.Duration]bool{time.Second: false, time.Minute: true, -time.Hour: true} {
		if v := twoShards().Check(build(t, installed, keyWritten(now.Add(-age))), "shard1", now); v.Movable() != movable {
			t.Errorf("written %v ago: got %+v, want movable = %v", age, v, movable)
		}
	}
}

func TestOnlyAKeyTakenOffAShardDuringAnActionIsDisplaced(t *testing.T) {
	for name, tc := range map[string]struct {
		before, change edit
		want           bool
	}{
		"removed":                 {upgrading, key(""), true},
		"reset to a placeholder":  {upgrading, key("tenants"), true},
		"set to another shard":    {upgrading, key("shard1"), true},
		"removed in an uninstall": {all(installed, deleted), key(""), true},
		"unchanged":               {upgrading, all(), false},
		"removed while idle":      {installed, key(""), false},
		"the action has ended":    {upgrading, all(succeeded, key("")), false},
		"our own write":           {upgrading, all(key("shard1"), keyWritten(t0)), false},
		"it was on no shard":      {all(upgrading, key("")), key("shard1"), false},
	} {
		if got := handover.Displaced(build(t, tc.before), build(t, tc.before, tc.change), t0); got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
	if handover.Displaced(nil, build(t, upgrading), t0) {
		t.Error("a new release is displaced")
	}
}
