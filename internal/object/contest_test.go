package object_test

import (
	"strconv"
	"testing"
	"time"

	"flux-sharder/internal/object"
)

// fight has us write one key, and a script another, a number of times.
func fight(rounds int, ours, theirs string) *object.Store {
	store := &object.Store{}
	for i := range rounds + 1 {
		if i > 0 {
			store.Relabelled(store.Get(app), ours, "ours"+strconv.Itoa(i), later)
		}
		o := version(strconv.Itoa(i), theirs)
		if theirs != "" {
			o.Writer = "script"
		}
		store.Put(o, later)
	}
	return store
}

func TestKeyThatComesBackThreeTimesIsYieldedTo(t *testing.T) {
	for name, tc := range map[string]struct{ ours, theirs, declaredBy string }{
		"written back":            {"shard1", "shard0", "script"},
		"written back in transit": {object.TransitKey("shard0"), "shard0", "script"},
		"taken off":               {"shard1", "", ""},
	} {
		if o := fight(2, tc.ours, tc.theirs).Get(app); o.Contested() || o.DeclaredBy != "" {
			t.Errorf("%s twice: %+v", name, o)
		}
		store := fight(3, tc.ours, tc.theirs)
		if o := store.Get(app); !o.Contested() || o.DeclaredBy != tc.declaredBy {
			t.Errorf("%s three times: %+v", name, o)
		}
		if store.Put(version("last", "shard2"), later); store.Get(app).Contested() {
			t.Errorf("%s: a key that was set once is contested", name)
		}
	}
}

func TestOwnWritesAreNoContest(t *testing.T) {
	for _, watchIsFaster := range []bool{false, true} {
		store := fight(0, "", "")
		for i := range 4 {
			store.Relabelled(store.Get(app), "shard0", "on"+strconv.Itoa(i), later)
			judged, off := store.Get(app), "off"+strconv.Itoa(i)
			if watchIsFaster {
				store.Put(version(off, ""), later)
			}
			store.Relabelled(judged, "", off, later)
		}
		if o := store.Get(app); o.Undone != 0 {
			t.Errorf("with a faster watch (%t), %d writes count as undone", watchIsFaster, o.Undone)
		}
	}
}

func TestRemovedKeyIsTriedAgainAfterAnHourAndAPinStays(t *testing.T) {
	for theirs, stays := range map[string]bool{"": false, "shard0": true} {
		store := fight(3, "shard1", theirs)
		if store.Expire(later.Add(time.Hour - time.Second)); !store.Get(app).Contested() {
			t.Errorf("the contest over %q ended early", theirs)
		}
		before := store.Version()
		if store.Expire(later.Add(time.Hour)); store.Get(app).Contested() != stays || (store.Version() == before) != stays {
			t.Errorf("after an hour the key %q is contested: %t", theirs, !stays)
		}
	}
}

func TestDrainForgivesARemovedKeyAndNoPin(t *testing.T) {
	for theirs, stays := range map[string]bool{"": false, "shard0": true} {
		store := fight(3, "shard1", theirs)
		if store.Forgive(); store.Get(app).Contested() != stays {
			t.Errorf("the key %q is contested: %t", theirs, !stays)
		}
	}
}

func TestContestIsTakenOverOnlyWhileTheKeyIsTheSame(t *testing.T) {
	for key, want := range map[string]string{"shard0": "script", "shard1": ""} {
		store := fight(0, "", "shard0")
		if store.Contest(app, key); store.Get(app).DeclaredBy != want {
			t.Errorf("told of %s, it is %+v", key, store.Get(app))
		}
	}
}
