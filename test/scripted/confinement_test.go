package scripted

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var twoShards = fleet.Settings{Shards: 2, FallbackAfter: time.Minute}

// withData has a and b on two shards of the default pool, and data-a and data-b in the pool data.
func withData(t *testing.T, data fleet.Pool) *cluster {
	c := standard(t, withPool(twoShards, "data", data), "a", "b", "data-a", "data-b")
	clear(c.changed)
	return c
}

func (c *cluster) restartWith(s fleet.Settings) {
	c.settings.Named, c.settings.Pools, c.settings.Policy.Rules = s.Named, s.Pools, s.Policy.Rules
	c.start()
}

func (c *cluster) wantMoved(name string, pool object.Pool, reason handover.Reason) {
	c.t.Helper()
	if key, why := c.Object(id(name)).Key, c.moved[id(name)]; !pool.Has(key) || why != reason {
		c.t.Fatalf("after %s, %s is on %s for %q, want the pool %s for %q", c.clock.Since(epoch), name, object.Where(key), why, pool.Name(), reason)
	}
}

func TestAddedPoolRollsNoOtherShardAndTakesOnlyItsOwn(t *testing.T) {
	c := standard(t, twoShards, "a", "b", "data-a")
	clear(c.changed)
	clear(c.moved)
	c.restartWith(withPool(twoShards, "data", fleet.Pool{Shards: 1}))
	c.run(time.Minute)
	c.wantChanged("helm-controller-data-shard0")
	if c.wantMoved("data-a", "data-", handover.Repool); len(c.moved) != 1 {
		t.Errorf("the moves are %v", c.moved)
	}
}

func TestBadPatchHaltsAtOneShardOfItsPoolWhileTheOthersRoll(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.settings.Named[0].Clone.PodPatch = fmt.Appendf(nil, `{"spec":{"containers":[{"name":%q,"image":%q}]}}`, fixture.HelmContainer(c.deployment(c.main)).Name, badImage)
	c.start()
	c.run(3 * time.Minute)
	c.wantChanged("helm-controller-data-shard0")
	c.wantEvent("RolloutHalted")
	c.wantMoved("data-a", "data-", handover.Failover)

	c.start()
	c.setImage(goodImage)
	c.run(5 * time.Minute)
	c.wantRunning(badImage, "data-shard0")
	c.wantRunning(goodImage, "shard0", "shard1")
}

func TestPatchThatCannotBeAppliedHoldsUpNoOtherPool(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.settings.Named[0].Clone.PodPatch = []byte(`{"spec":{"containers":[{"name":"misspelt"}]}}`)
	c.start()
	c.setImage(goodImage)
	c.put("new", "", idle)
	c.down["data-shard0"] = true
	c.run(3 * time.Minute)
	c.wantEvent("BadPodPatch")
	c.wantChanged("helm-controller-shard0", "helm-controller-shard1")
	c.wantMoved("new", object.DefaultPool, handover.Place)
	c.wantKey("data-a", "data-shard1")
}

func TestPatchAddsNoSecondController(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.settings.Named[0].Clone.PodPatch = []byte(`{"spec":{"containers":[{"name":"other","image":"example.com/helm-controller:v1.4.0"}]}}`)
	c.start()
	c.run(time.Minute)
	c.wantEvent("BadPodPatch")
	c.wantChanged()
}

func TestShardIsNotFencedForASuspectThatItsPoolHasNoPlaceFor(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 1})
	c.put("data-a/suspect", "data-shard0", upgrading)
	c.down["data-shard0"] = true
	for range 90 {
		if c.run(time.Second); c.last.Provision.Fences["data-shard0"] {
			t.Fatal("it is fenced, and so cannot come back")
		}
	}
	c.wantEvent("ShardDead")
}

func TestEmptyDefaultPoolDoesNotSpeakForTheInstall(t *testing.T) {
	c := standard(t, withPool(fleet.Settings{}, "data", fleet.Pool{Shards: 2}), "data-a")
	c.setSelector("")
	c.run(time.Second)
	if pool := c.last.Inventory.FirstInUse(); !pool.Overlapped {
		t.Errorf("the pool %q speaks for the install, though the main controller selects the keys of the other", pool.Name)
	}
}

func TestFailoverStaysInThePoolSuspectsIncluded(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	// The other pool's shards are the lighter ones.
	c.put("data-b/2", "data-shard1", idle)
	c.put("data-a/suspect", "data-shard0", upgrading)
	c.down["data-shard0"] = true
	c.run(time.Minute)
	c.wantKey("data-a", "data-shard1")
	c.wantKey("data-a/suspect", "data-shard1")
}

func TestDeadPoolFallsBackToMainOnlyIfItAsks(t *testing.T) {
	for after, want := range map[time.Duration]string{0: "data-shard0", 2 * time.Minute: ""} {
		c := withData(t, fleet.Pool{Shards: 1, FallbackAfter: after})
		c.down["data-shard0"] = true
		c.run(110 * time.Second)
		c.wantKey("data-a", "data-shard0")
		c.run(10 * time.Minute)
		c.wantKey("data-a", want)
		c.wantKey("a", "shard0")
	}
}

func TestDeadDefaultPoolFallsBackToMainAndNotIntoAnother(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.down["shard0"], c.down["shard1"] = true, true
	c.run(3 * time.Minute)
	c.wantKey("a", "")
	c.wantKey("data-a", "data-shard0")
}

func TestNeighbourFleesOnlyWithinItsPool(t *testing.T) {
	for shards, want := range map[int]string{1: "data-shard0", 2: "data-shard1"} {
		c := withData(t, fleet.Pool{Shards: shards})
		for i := range 7 {
			c.put("data-b/"+strconv.Itoa(i), c.Object(id("data-b")).Key, idle)
		}
		c.saturate("data-noisy", "data-shard0")
		c.put("data-a", "data-shard0", edited)
		c.run(8 * time.Second)
		c.wantKey("data-a", want)
		if c.run(time.Minute); shards == 1 {
			c.wantEvent("AllShardsSaturated")
		}
		c.wantKey("data-a", want)
	}
}

func TestRebalancingEvensOutEachPoolByItself(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	for i := range 10 {
		c.put("data-"+strconv.Itoa(i), "data-shard0", idle)
	}
	c.run(30 * time.Minute)
	for key, want := range map[string]int{"shard0": 1, "shard1": 1, "data-shard0": 6, "data-shard1": 6} {
		if got := c.last.Survey.On(key).Objects; got != want {
			t.Errorf("%s has %d releases, want %d", key, got, want)
		}
	}
}

func TestTenantCannotChooseItsPool(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.storeObject(object.Object{ID: id("a/labelled"), Labels: object.NewLabels(map[string]string{"lane": "data"}), Status: idle})
	c.put("a/keyed", "data-shard0", idle)
	c.put("data-a/keyed", "shard0", idle)
	c.StoreNamespace("b", snapshot.Namespace{Pin: "data-shard0"})
	c.deliver()
	c.run(time.Minute)
	c.wantKey("a/labelled", "shard0")
	c.wantMoved("a/keyed", object.DefaultPool, handover.Repool)
	c.wantMoved("data-a/keyed", "data-", handover.Repool)
	c.wantKey("b", "shard1")
	c.wantEvent("PinIgnored")
}

func TestDeclaredKeyReachesAnotherPoolButTakesNoGroupAlong(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.storeObject(object.Object{ID: id("a/declared"), Placement: object.Placement{Key: "data-shard0", DeclaredBy: "kustomize-controller"}, Status: idle})
	c.run(time.Minute)
	c.wantKey("a/declared", "data-shard0")
	c.wantEvent("PinInOtherPool")
	c.wantKey("a", "shard0")
}

func TestFirstPoolThatMatchesBothSelectorsTakesAnObject(t *testing.T) {
	s := withPool(withPool(twoShards, "large", fleet.Pool{Shards: 1}), "data", fleet.Pool{Shards: 1})
	s.Policy.Rules[0].Namespaces, s.Policy.Rules[0].Objects = s.Policy.Rules[1].Namespaces, labels.SelectorFromSet(labels.Set{"size": "large"})
	c := standard(t, s, "a", "data-a")
	for _, name := range []string{"a/large", "data-a/large"} {
		c.storeObject(object.Object{ID: id(name), Labels: object.NewLabels(map[string]string{"size": "large"}), Status: idle})
	}
	c.run(5 * time.Second)
	c.wantKey("a/large", "shard0")
	c.wantKey("data-a", "data-shard0")
	c.wantKey("data-a/large", "large-shard0")
}

func TestObjectStaysPutUntilItsNamespaceHasBeenSeen(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 1})
	c.client.Watcher.NamespaceChanged("data-a", nil)
	c.hidesNamespaces = true
	c.put("data-new", "", idle)
	c.run(time.Minute)
	c.wantKey("data-new", "")
	c.wantKey("data-a", "data-shard0")
}

func TestRelabelledNamespaceChangesPoolBetweenActions(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 1})
	c.put("a/busy", "shard0", upgrading)
	c.label("a", "data")
	c.run(time.Minute)
	c.wantMoved("a", "data-", handover.Repool)
	c.wantKey("a/busy", "shard0")
	c.put("a/busy", "shard0", idle)
	c.run(5 * time.Second)
	c.wantMoved("a/busy", "data-", handover.Repool)
}

func TestRemovedPoolIsEmptiedBetweenActionsAndThenDeleted(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		c := withData(t, fleet.Pool{Shards: 2})
		c.put("data-b", "data-shard1", upgrading)
		c.restartWith(twoShards)
		c.run(time.Minute)
		c.wantMoved("data-a", object.DefaultPool, handover.Shrink)
		if restarts {
			c.PatchRecord(map[string]string{snapshot.MemoryEntry: ""})
			c.start()
		}
		c.run(time.Minute)
		c.wantKey("data-b", "data-shard1")
		c.wantRunning(fixture.HelmContainer(c.deployment(c.main)).Image, "data-shard1", "shard0", "shard1")
		c.put("data-b", "data-shard1", idle)
		c.run(time.Minute)
		c.wantMoved("data-b", object.DefaultPool, handover.Shrink)
		if len(c.Deployments.List()) != 3 || len(c.Leases.List()) != 3 || len(c.last.Inventory.Pools) != 1 || strings.Contains(c.Record.Entries[snapshot.MemoryEntry], "data") {
			t.Errorf("there are %d Deployments, %d Leases and %d pools, and the memory is %s", len(c.Deployments.List()), len(c.Leases.List()), len(c.last.Inventory.Pools), c.Record.Entries[snapshot.MemoryEntry])
		}
	}
}

func TestRemovedPoolWithNoDeploymentLeftIsRememberedUntilItIsEmpty(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 1})
	c.Deployments.Delete(fixture.ShardPrefix + "data-shard0")
	c.restartWith(twoShards)
	c.run(2 * time.Minute)
	c.wantMoved("data-a", object.DefaultPool, handover.NoShard)
}

func TestGroupByClusterKeepsTogetherWhatTargetsOneCluster(t *testing.T) {
	by, err := placement.ParseGroupBy("cluster")
	if err != nil {
		t.Fatal(err)
	}
	c := standard(t, fleet.Settings{Shards: 3, Policy: placement.Policy{GroupBy: by}})
	clusters := map[string]string{"hub/1": "hub/secret/east", "hub/2": "hub/secret/west", "hub/3": "hub/secret/east", "hub/4": "", "hub/5": ""}
	for name, cluster := range clusters {
		c.StoreObject(object.Object{ID: id(name), Placement: object.Placement{Cluster: cluster}, Status: idle})
	}
	c.start()
	c.run(5 * time.Second)
	for name, key := range map[string]string{"hub/4": "shard0", "hub/5": "shard0", "hub/1": "shard1", "hub/3": "shard1", "hub/2": "shard2"} {
		c.wantKey(name, key)
	}
}

func TestAutoCountsEachPoolByItselfAndWarnsOfOneShard(t *testing.T) {
	for perShard, want := range map[int]int{1: 2, 2: 1} {
		c := withData(t, fleet.Pool{Auto: &autoscale.Limits{Min: 1, Max: 8, PerShard: perShard, ShrinkAfter: time.Hour}})
		c.wantCount(2 + want)
		if warned := slices.ContainsFunc(c.last.Events, func(e events.Event) bool { return e.Reason == "OneShard" }); warned != (want == 1) {
			t.Errorf("with %d shards in the pool, OneShard is %t", want, warned)
		}
	}
}
