package object_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"flux-sharder/internal/object"
)

var (
	app     = object.ID{Namespace: "team", Name: "app"}
	earlier = time.Unix(1000, 0)
	later   = time.Unix(2000, 0)
	// ofReconciles leaves out the times that have tests of their own.
	ofReconciles = cmpopts.IgnoreFields(object.Seen{}, "Reported", "Began")
)

func version(resourceVersion, key string) *object.Object {
	return &object.Object{
		ID: app, UID: "u1", ResourceVersion: resourceVersion, Placement: object.Placement{Key: key},
		Labels: object.NewLabels(map[string]string{"a": "1", "b": "2", "c": "3"}),
	}
}

func TestIrrelevantUpdateIsNoNewVersion(t *testing.T) {
	var store object.Store
	store.Put(version("1", "shard0"), earlier)
	before := store.Version()
	store.Put(version("2", "shard0"), later)
	if store.Version() != before {
		t.Error("the version changed")
	}
	if r := store.Get(app); r.ResourceVersion != "2" || !r.Changed.Time().Equal(earlier) {
		t.Errorf("got resourceVersion %s changed at %v, want the new one with the old time", r.ResourceVersion, r.Changed.Time())
	}
}

func TestEveryChangedFactIsANewVersion(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*object.Object)
		want   object.Seen
	}{
		"key":       {func(r *object.Object) { r.Key = "shard1" }, object.Seen{First: object.At(earlier), Changed: object.At(earlier), Moved: object.At(later), Left: "shard0"}},
		"pin":       {func(r *object.Object) { r.DeclaredBy = "git" }, object.Seen{First: object.At(earlier), Changed: object.At(earlier)}},
		"labels":    {func(r *object.Object) { r.Labels = nil }, object.Seen{First: object.At(earlier), Changed: object.At(earlier)}},
		"status":    {func(r *object.Object) { r.Activity = object.AtRest }, object.Seen{First: object.At(earlier), Changed: object.At(later)}},
		"recreated": {func(r *object.Object) { r.UID, r.Key = "u2", "" }, object.Seen{First: object.At(later), Changed: object.At(later)}},
	} {
		t.Run(name, func(t *testing.T) {
			var store object.Store
			store.Put(version("1", "shard0"), earlier)
			before, next := store.Version(), version("2", "shard0")
			tc.change(next)
			if old := store.Put(next, later); (old == nil) != (name == "recreated") {
				t.Errorf("it replaced %v", old)
			}
			if store.Version() == before {
				t.Error("the version stayed")
			}
			if diff := cmp.Diff(tc.want, store.Get(app).Seen, ofReconciles); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOwnWriteIsRememberedUntilTheWatchShowsIt(t *testing.T) {
	var store object.Store
	judged := version("1", "tenants")
	judged.DeclaredBy = "helm-controller"
	store.Put(judged, earlier)
	store.Relabelled(judged, "shard1", "2", later)

	want := object.Placement{Key: "shard1", KeyWritten: later.Unix()}
	if r := store.Get(app); r.Placement != want || r.ResourceVersion != "2" {
		t.Errorf("got %+v at %s, want %+v at 2", r.Placement, r.ResourceVersion, want)
	}
	if judged.Key != "tenants" {
		t.Error("a stored version was changed in place")
	}

	before, echo := store.Version(), version("2", "shard1")
	echo.KeyWritten = later.Unix() + 1
	store.Put(echo, later.Add(time.Second))
	if store.Version() != before {
		t.Error("the watch's echo of the write is a new version")
	}
	if diff := cmp.Diff(object.Seen{First: object.At(earlier), Changed: object.At(earlier), Moved: object.At(later), Left: "tenants"}, store.Get(app).Seen, ofReconciles); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOwnWriteNeverUndoesWhatTheWatchShowedSince(t *testing.T) {
	var store object.Store
	judged := version("1", "")
	store.Put(judged, earlier)
	store.Put(version("3", "shard2"), later)
	store.Relabelled(judged, "shard1", "2", later)
	if r := store.Get(app); r.Key != "shard2" || r.ResourceVersion != "3" {
		t.Errorf("got %s at %s, want shard2 at 3", r.Key, r.ResourceVersion)
	}
	store.Delete(app)
	store.Relabelled(judged, "shard1", "2", later)
	if store.Get(app) != nil {
		t.Error("a deleted object is back")
	}
}

func TestForgettingIsANewVersion(t *testing.T) {
	other := object.ID{Namespace: "team", Name: "other"}
	for name, forget := range map[string]func(*object.Store){
		"Delete": func(s *object.Store) { s.Delete(app) },
		"Retain": func(s *object.Store) { s.Retain(map[object.ID]struct{}{other: {}}) },
	} {
		var store object.Store
		store.Put(version("1", ""), earlier)
		store.Put(&object.Object{ID: other}, earlier)
		before := store.Version()
		forget(&store)
		if left := store.List(); len(left) != 1 || left[0].ID != other || store.Version() == before {
			t.Errorf("%s left %v at version %d, from %d", name, left, store.Version(), before)
		}
	}
}

func TestStoreIsSafeForConcurrentUse(t *testing.T) {
	var store object.Store
	var wg sync.WaitGroup
	for writer := range 4 {
		wg.Go(func() {
			for i := range 100 {
				store.Put(version(strconv.Itoa(100*writer+i), ""), earlier)
				for _, r := range store.List() {
					store.Relabelled(r, "shard0", r.ResourceVersion+"0", later)
				}
			}
		})
	}
	wg.Wait()
	if n := len(store.List()); n != 1 {
		t.Errorf("%d objects, want 1", n)
	}
}
