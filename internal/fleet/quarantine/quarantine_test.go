package quarantine_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

const retry = 5 * time.Second

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	running = object.Status{Generation: 1, Activity: object.Busy, Reconciling: 1, HasHistory: true, Action: "upgrade", Ready: "Unknown"}
	ready   = object.Status{Generation: 1, Activity: object.AtRest, HasHistory: true, Ready: "True"}
	failed  = object.Status{Generation: 1, Activity: object.AtRest, Reconciling: 1, HasHistory: true, Ready: "False"}

	suspected   = quarantine.Suspect{UID: "uid", Killed: "shard0"}
	quarantined = quarantine.Suspect{UID: "uid", Killed: "shard0", StaysOn: "shard1", Generation: 1}
)

func id(name string) object.ID { return object.ID{Namespace: "team", Name: name} }

// court is a Memory with its releases, three shards of which shard0 has failed, and a clock.
type court struct {
	quarantine.Memory
	store object.Store
	now   time.Time
}

func (c *court) put(name, key string, status object.Status) {
	c.store.Put(&object.Object{ID: id(name), UID: "uid", Placement: object.Placement{Key: key}, Status: status}, c.now)
}

func (c *court) crash(key string) {
	c.crashed(key, shards.Health{Heard: c.now.Add(-45 * time.Second)})
}

// crashed reviews the decision that finds a shard crashed, and in which no other is heard.
func (c *court) crashed(key string, health shards.Health) {
	health.JustCrashed = true
	c.Review(c.now, inventoryOf(shard(key, shards.Failed, health)), &c.store)
}

func shard(key string, state shards.State, health shards.Health) *shards.Shard {
	return &shards.Shard{Key: key, Workload: shards.Workload{Ownership: shards.Owned}, Health: health, Status: shards.Status{State: state}}
}

// inventoryOf has one pool, in which everything is allowed.
func inventoryOf(all ...*shards.Shard) *inventory.Inventory {
	pool := &shards.Pool{Shards: all, Permissions: shards.Permissions{Possible: shards.Everything, Allowed: shards.Everything}}
	return &inventory.Inventory{Settings: &inventory.Settings{}, Pools: []*shards.Pool{pool}, Shards: all}
}

func (c *court) shards() []*shards.Shard {
	all := []*shards.Shard{
		shard("shard0", shards.Failed, shards.Health{Liveness: shards.ReasonDead}),
		shard("shard1", shards.Live, shards.Health{Alive: true, Heard: c.now, Held: c.now.Sub(epoch)}),
		shard("shard2", shards.Live, shards.Health{Alive: true, Heard: c.now}),
	}
	all[1].Activity.Objects = 1
	all[2].Activity.Objects = 2
	return all
}

func (c *court) hold(all []*shards.Shard) quarantine.Holds {
	return c.Hold(quarantine.Input{
		Now:       c.now,
		Inventory: inventoryOf(all...),
		Objects:   &c.store,
		Pinned:    func(o *object.Object) bool { return o.Name == "pinned" },
		Essential: func(*object.Object) bool { return false },
		PoolOf:    func(*object.Object) object.Pool { return object.DefaultPool },
	})
}

// wantMoves lets time pass, and compares the suspects that are to change keys then.
func (c *court) wantMoves(t *testing.T, after time.Duration, want map[string]string) {
	t.Helper()
	c.now = c.now.Add(after)
	holds := c.hold(c.shards()).Keys
	got := map[string]string{}
	for id, to := range holds {
		if to != c.store.Get(id).Key {
			got[id.Name] = to
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("after %s (-want +got):\n%s", c.now.Sub(epoch), diff)
	}
}

// afterCrash returns a court in which shard0 has crashed while running these releases.
func afterCrash(names ...string) *court {
	c := &court{now: epoch}
	for _, name := range names {
		c.put(name, "shard0", running)
	}
	c.crash("shard0")
	return c
}

func TestOnlyWhatWasRunningAtACrashIsSuspected(t *testing.T) {
	deleted := func(ago time.Duration) object.Status {
		return object.Status{Activity: object.Busy, Deleted: epoch.Add(-ago).Unix()}
	}
	for _, tc := range []struct {
		name, key string
		status    object.Status
		want      bool
	}{
		{name: "upgrading", key: "shard0", status: running, want: true},
		{name: "loading its first chart", key: "shard0", status: object.Status{Activity: object.Starting, Reconciling: 1}, want: true},
		{name: "uninstalling", key: "shard0", status: deleted(time.Minute), want: true},
		{name: "deleted after the crash", key: "shard0", status: deleted(time.Second)},
		{name: "at rest", key: "shard0", status: ready},
		{name: "backing off", key: "shard0", status: failed},
		{name: "on another shard", key: "shard1", status: running},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := &court{now: epoch}
			c.put("a", tc.key, tc.status)
			c.crash("shard0")
			if _, got := c.Suspects[id("a")]; got != tc.want {
				t.Errorf("suspected is %t, want %t", got, tc.want)
			}
		})
	}
}

func TestSecondShardsCrashQuarantinesOnlyTheLastSuspectToArrive(t *testing.T) {
	c := afterCrash("early", "late")
	c.put("early", "shard1", running)
	c.now = c.now.Add(time.Minute)
	c.put("late", "shard1", running)
	c.put("resident", "shard1", running)
	c.now = c.now.Add(time.Minute)
	c.crash("shard1")
	c.crash("shard1")
	bystander := quarantine.Suspect{UID: "uid", Killed: "shard1"}
	want := map[object.ID]quarantine.Suspect{id("late"): quarantined, id("early"): bystander, id("resident"): bystander}
	if diff := cmp.Diff(want, c.Suspects); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCrashThatAQuarantinedReleaseExplainsQuarantinesNoOther(t *testing.T) {
	c := afterCrash("poison", "late")
	c.put("poison", "shard1", running)
	c.now = c.now.Add(time.Minute)
	c.crash("shard1")
	c.put("late", "shard1", running)
	c.now = c.now.Add(time.Minute)
	c.crash("shard1")
	want := map[object.ID]quarantine.Suspect{id("poison"): quarantined, id("late"): {UID: "uid", Killed: "shard1"}}
	if diff := cmp.Diff(want, c.Suspects); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSuspectIsNotQuarantinedOnAShardThatDiedBeforeItArrived(t *testing.T) {
	c := afterCrash("a")
	c.put("a", "shard1", running)
	c.now = c.now.Add(time.Second)
	c.crash("shard1")
	if diff := cmp.Diff(suspected, c.Suspects[id("a")]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSuspectThatKillsAShardBeforeItsNextRenewalIsQuarantined(t *testing.T) {
	c := afterCrash("a")
	c.put("a", "shard1", running)
	c.now = c.now.Add(time.Second)
	again := running
	again.Reconciling = c.now.Unix()
	c.put("a", "shard1", again)
	c.crash("shard1")
	if diff := cmp.Diff(quarantined, c.Suspects[id("a")]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSuspectWaitsForAShardThatHasBeenHeardSinceTheCrash(t *testing.T) {
	c := afterCrash("a")
	all := c.shards()[:2]
	all[1].Health.Heard = c.now.Add(-time.Second)
	holds := c.hold(all).Keys
	if got := holds[id("a")]; got != "shard0" {
		t.Errorf("it goes to %s, which may have died with shard0", got)
	}
	c.wantMoves(t, retry, map[string]string{"a": "shard1"})
}

func TestSuspectsLeaveOneAtATime(t *testing.T) {
	c := afterCrash("a", "b", "c")
	c.wantMoves(t, 0, map[string]string{"a": "shard1"})
	c.put("a", "shard1", running)
	c.wantMoves(t, retry-time.Second, map[string]string{})
	c.wantMoves(t, time.Second, map[string]string{"b": "shard2"})
	c.put("b", "shard2", running)
	c.wantMoves(t, 4*retry, map[string]string{})
	c.wantMoves(t, retry, map[string]string{"c": "shard1"})
}

func TestSuspectThatCannotMoveBlocksNoOther(t *testing.T) {
	c := afterCrash("pinned", "stuck", "waiting")
	c.wantMoves(t, 0, map[string]string{"stuck": "shard1"})
	c.wantMoves(t, 6*retry, map[string]string{"waiting": "shard1"})
}

func TestQuarantinedReleaseStaysOnItsFailedShard(t *testing.T) {
	c := afterCrash("a")
	c.Suspects[id("a")] = quarantine.Suspect{UID: "uid", Killed: "shard1", StaysOn: "shard0", Generation: 1}
	c.wantMoves(t, time.Hour, map[string]string{})
}

func TestSuspicionEndsOnlyWithProofOrAChange(t *testing.T) {
	edited := running
	edited.Generation, edited.HasWork = 2, true
	pruning := object.Status{Generation: 1, Activity: object.Working, Deleted: 1, Ready: "True"}
	for _, tc := range []struct {
		name, key string
		status    object.Status
		after     time.Duration
		was, want quarantine.Suspect
	}{
		{name: "still running", key: "shard1", status: running, after: time.Hour, was: suspected, want: suspected},
		{name: "Ready, and its shard heard since", key: "shard1", status: ready, after: retry, was: suspected},
		{name: "Ready, and its shard not heard since", key: "shard1", status: ready, was: suspected, want: suspected},
		{name: "failed a moment ago", key: "shard1", status: failed, after: 59 * time.Second, was: suspected, want: suspected},
		{name: "failed for a minute", key: "shard1", status: failed, after: time.Minute, was: suspected},
		{name: "being removed by a young process", key: "shard2", status: pruning, after: time.Hour, was: suspected, want: suspected},
		{name: "being removed for a moment", key: "shard1", status: pruning, after: 59 * time.Second, was: suspected, want: suspected},
		{name: "being removed for a minute", key: "shard1", status: pruning, after: time.Minute, was: suspected},
		{name: "created anew", key: "shard1", status: running, was: quarantine.Suspect{UID: "earlier", Killed: "shard0"}},
		{name: "quarantined", key: "shard1", status: running, after: time.Hour, was: quarantined, want: quarantined},
		{name: "quarantined and edited", key: "shard1", status: edited, was: quarantined, want: quarantine.Suspect{UID: "uid", Killed: "shard1"}},
		{name: "quarantined and Ready", key: "shard1", status: ready, after: retry, was: quarantined},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := &court{now: epoch}
			c.Suspects = map[object.ID]quarantine.Suspect{id("a"): tc.was, id("deleted"): suspected}
			c.put("a", tc.key, tc.status)
			c.now = c.now.Add(tc.after)
			c.Review(c.now, inventoryOf(c.shards()...), &c.store)
			if diff := cmp.Diff(tc.want, c.Suspects[id("a")]); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if _, kept := c.Suspects[id("deleted")]; kept {
				t.Error("a deleted release is still a suspect")
			}
		})
	}
}

func TestZeroHealthSuspectsAndClearsNothing(t *testing.T) {
	c := afterCrash("a")
	c.put("a", "shard0", ready)
	c.put("b", "shard0", running)
	c.Review(c.now.Add(time.Hour), inventoryOf(shard("shard0", shards.Pending, shards.Health{})), &c.store)
	if diff := cmp.Diff(map[object.ID]quarantine.Suspect{id("a"): suspected}, c.Suspects); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSuspectLeavesOnlyForAShardThatIsKnownToBeOpen(t *testing.T) {
	dead := shard("shard0", shards.Failed, shards.Health{Liveness: shards.ReasonDead})
	alive := shards.Health{Alive: true, Heard: epoch}
	for name, tc := range map[string]struct {
		shards []*shards.Shard
		want   string
	}{
		"no shards":  {nil, "shard0"},
		"zero state": {[]*shards.Shard{dead, shard("shard1", 0, alive)}, "shard0"},
		"open":       {[]*shards.Shard{dead, shard("shard1", shards.Live, alive)}, "shard1"},
	} {
		holds := afterCrash("a").hold(tc.shards)
		if holds.Keys[id("a")] != tc.want || holds.Leaving["shard0"] != (tc.want != "shard0") {
			t.Errorf("%s: %+v, want it on %s", name, holds, tc.want)
		}
	}
}

func TestSuspectIsTriedOnAShardWithAFreeWorker(t *testing.T) {
	c := afterCrash("a")
	all := c.shards()
	all[1].Pressure.Full = true
	if holds := c.hold(all).Keys; holds[id("a")] != "shard2" {
		t.Errorf("it goes to %s, want the heavier shard2", holds[id("a")])
	}
}

func TestReleaseThatBeganAfterTheCrashIsNoSuspect(t *testing.T) {
	c := &court{now: epoch.Add(5 * time.Second)}
	for name, second := range map[string]int64{"before": -1, "same second": 0, "after": 1} {
		begun := running
		begun.Reconciling = epoch.Unix() + second
		c.put(name, "shard0", begun)
		c.put("deleted "+name, "shard0", object.Status{Activity: object.Working, HasHistory: true, Deleted: epoch.Unix() + second})
	}
	c.crashed("shard0", shards.Health{Heard: epoch, CrashedAt: epoch})
	want := map[object.ID]quarantine.Suspect{id("before"): suspected, id("same second"): suspected, id("deleted before"): suspected, id("deleted same second"): suspected}
	if diff := cmp.Diff(want, c.Suspects); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
