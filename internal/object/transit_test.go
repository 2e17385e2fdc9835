package object_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"pgregory.net/rapid"

	"flux-sharder/internal/object"
)

func TestTransitKeyReadsAsTheKeyThatWasLeft(t *testing.T) {
	for _, from := range []string{"", "shard0", "gpu-shard12", "tenants", strings.Repeat("k", 49)} {
		key := object.TransitKey(from)
		if r := decode(t, fmt.Sprintf(`"labels":{%q:%q}`, object.KeyLabel, key)); r.Key != from || !r.InTransit {
			t.Errorf("%q reads as %+v, want in transit from %q", key, r.Placement, from)
		}
		if (object.Pools{"gpu-"}).Has(key) {
			t.Errorf("%q is a shard's key", key)
		}
	}
}

// A later version has to know the keys that this one leaves behind.
func TestTransitKeysStayAsTheyAre(t *testing.T) {
	for from, want := range map[string]string{
		"": "handover-from-main", "shard3": "handover-from-shard3",
		// One would read as the main controller's, and the other is no label value.
		"main": "", strings.Repeat("k", 50): "",
		// An object could not be put back to any of these.
		"_x": "", object.EmptyKey: "", "handover-from-shard3": "",
	} {
		if got := object.TransitKey(from); got != want {
			t.Errorf("TransitKey(%q) = %q, want %q", from, got, want)
		}
	}
}

func TestDeclaredTransitKeyIsForeign(t *testing.T) {
	r := decode(t, `"labels":{"sharding.fluxcd.io/key":"handover-from-shard0"},"managedFields":[`+owner("git", "Apply", object.KeyLabel)+"]")
	if r.Key != "handover-from-shard0" || r.InTransit {
		t.Errorf("got %+v", r.Placement)
	}
}

func TestKeyThatOnlyLooksLikeATransitLeadsBackToTheMainController(t *testing.T) {
	for _, rest := range []string{"_x", "-shard0", ".a", "handover-from-shard0", "handover-from-main", "handover-from-_x"} {
		key := "handover-from-" + rest
		if o := decode(t, fmt.Sprintf(`"labels":{%q:%q}`, object.KeyLabel, key)); o.Key != "" || !o.InTransit {
			t.Errorf("%q reads as %+v", key, o.Placement)
		}
	}
}

func TestObjectInTransitCanAlwaysBePutBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		key := rapid.StringMatching(`(handover-from-){0,3}(main|shard[0-9]|[a-z0-9_.-]{0,20}[a-z0-9])`).Draw(r, "key")
		o := decode(t, fmt.Sprintf(`"labels":{%q:%q}`, object.KeyLabel, key))
		if !o.InTransit {
			return
		}
		if problems := content.IsLabelValue(o.Key); len(problems) > 0 {
			r.Fatalf("it would be put back to %q: %v", o.Key, problems)
		}
		if back := decode(t, fmt.Sprintf(`"labels":{%q:%q}`, object.KeyLabel, o.Key)); back.InTransit {
			r.Fatalf("under %q it would still be in transit", o.Key)
		}
	})
}

func inTransit(resourceVersion, key string, written int64) *object.Object {
	o := version(resourceVersion, key)
	o.InTransit, o.KeyWritten = true, written
	return o
}

func TestDepartureIsTheLastTimeItMayHaveLeft(t *testing.T) {
	for name, tc := range map[string]struct {
		next *object.Object
		want time.Time
	}{
		"any other change":               {inTransit("3", "shard0", 1), earlier},
		"put back and left again unseen": {inTransit("3", "shard0", 2), later},
		"left another shard unseen":      {inTransit("3", "shard1", 1), later},
	} {
		var store object.Store
		store.Put(version("1", "shard0"), earlier.Add(-time.Hour))
		store.Put(inTransit("2", "shard0", 1), earlier)
		store.Put(tc.next, later)
		if got := store.Get(app).Departed.Time(); !got.Equal(tc.want) {
			t.Errorf("%s: departed at %v, want %v", name, got, tc.want)
		}
	}
}

func TestObjectFirstSeenInTransitHasNoDeparture(t *testing.T) {
	var store object.Store
	store.Put(inTransit("1", "shard0", 1), earlier)
	store.Put(inTransit("2", "shard0", 1), later)
	if got := store.Get(app).Departed.Time(); !got.IsZero() {
		t.Errorf("departed at %v", got)
	}
}

func TestTransitIsANewVersionButNoMove(t *testing.T) {
	var store object.Store
	planned := version("1", "shard0")
	store.Put(planned, earlier)
	for i, key := range []string{object.TransitKey("shard0"), "shard0", object.TransitKey("shard0")} {
		before, now := store.Version(), later.Add(time.Duration(i))
		store.Relabelled(store.Get(app), key, fmt.Sprint(i+2), now)
		r, leaves := store.Get(app), key != "shard0"
		if r.Key != "shard0" || r.InTransit != leaves || leaves && !r.Departed.Time().Equal(now) || !r.Moved.IsZero() {
			t.Errorf("write %d: got %+v, %+v", i, r.Placement, r.Seen)
		}
		if store.Version() == before || !planned.SamePlacement(r) {
			t.Errorf("write %d is no new version, or voids the plan", i)
		}
	}
	store.Relabelled(store.Get(app), "shard1", "9", later)
	if r := store.Get(app); r.Key != "shard1" || r.InTransit || r.Left != "shard0" {
		t.Errorf("on arrival: got %+v, %+v", r.Placement, r.Seen)
	}
}
