package scripted

import (
	"slices"
	"strings"
	"testing"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
)

func targets(namespace string) func(*object.Object) {
	return func(o *object.Object) { o.Target = namespace }
}

func TestPoolTakesAnObjectByItsTargetOnlyFromFluxsNamespace(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	for name, target := range map[string]string{"flux-system/1": "data-a", "flux-system/2": "data-b", "flux-system/3": "a", "flux-system/4": "data-unborn", "b": "data-a"} {
		c.put(name, "", idle)
		c.change(name, targets(target))
	}
	c.run(time.Minute)
	for name, group := range map[string]string{
		"flux-system/1": "data:data-a", "flux-system/2": "data:data-b", "flux-system/3": "flux-system", "flux-system/4": "flux-system", "b": "b",
	} {
		o := c.Object(id(name))
		if got := c.last.Placement.Scope.Group(o); got != group || o.Key == "" || o.Key != c.last.Placement.Homes[group] {
			t.Errorf("%s is in the group %s on %s, want it with the group %s", name, got, object.Where(o.Key), group)
		}
	}
}

func TestPoolThatMatchesNothingIsReportedUntilItDoes(t *testing.T) {
	c := standard(t, withPool(twoShards, "data", fleet.Pool{Shards: 2}), "a")
	reported := func() bool {
		return slices.ContainsFunc(c.last.Events, func(e events.Event) bool {
			return e.Reason == "PoolMatchesNothing" && strings.Contains(e.Message, `pool data`)
		})
	}
	if !reported() {
		t.Error("a pool with no release is not reported")
	}
	c.put("data-a", "", idle)
	c.run(5 * time.Second)
	if reported() {
		t.Error("a pool with a release is reported")
	}
}
