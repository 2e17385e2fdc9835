package liveness_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	lease = timing.Lease{Duration: 35 * time.Second, Retry: 5 * time.Second}
)

// watch shows a Memory two shards, one look a second. The first is under test.
type watch struct {
	memory      liveness.Memory
	now         time.Time
	shard, peer liveness.Sign
	// skew is that of the clock in the first shard's Lease.
	skew    time.Duration
	status  shards.Health
	crashes int
}

// who says what gives signs of life during a period.
type who struct{ shard, peer, probe bool }

var (
	both     = who{shard: true, peer: true}
	peerOnly = who{peer: true}
	apiOnly  = who{probe: true}
	nobody   = who{}
)

func newWatch() *watch {
	return &watch{
		now:   epoch,
		shard: liveness.Sign{Key: "shard0", Timing: lease, Holder: "pod0_a", Renewed: epoch},
		peer:  liveness.Sign{Key: "shard1", Timing: lease, Holder: "pod1_a", Renewed: epoch},
	}
}

func (w *watch) pass(seconds int, heard who) *watch {
	for range seconds {
		w.now = w.now.Add(time.Second)
		if w.now.Sub(epoch)%lease.Retry == 0 {
			w.renew(heard)
		}
		w.status = w.memory.Observe(w.now, []liveness.Sign{w.shard, w.peer})[0]
		if w.status.JustCrashed {
			w.crashes++
		}
	}
	return w
}

func (w *watch) renew(heard who) {
	if heard.shard {
		w.shard.Renewed = w.now.Add(w.skew)
	}
	if heard.peer {
		w.peer.Renewed = w.now
	}
	if heard.probe {
		w.memory.Answered(w.now, lease)
	}
}

func (w *watch) heldBy(holder string) *watch {
	w.shard.Holder = holder
	return w
}

func (w *watch) patient(patience time.Duration) *watch {
	w.shard.Patience = patience
	return w
}

func (w *watch) skewed(skew time.Duration) *watch {
	w.skew = skew
	return w
}

func (w *watch) want(t *testing.T, state shards.Reason) {
	t.Helper()
	if w.status.Liveness != state {
		t.Fatalf("after %s the shard is %s, want %s", w.now.Sub(epoch), w.status.Liveness, state)
	}
}

func TestShardIsDeadOnlyIfItCouldHaveRenewed(t *testing.T) {
	for _, tc := range []struct {
		name    string
		history func(*watch)
		want    shards.Reason
		crashes int
	}{
		{name: "renewing", want: shards.ReasonLive, history: func(w *watch) { w.pass(600, both) }},
		{name: "two renewals missed", want: shards.ReasonLive, history: func(w *watch) { w.pass(15, peerOnly) }},
		{name: "silent for 44 s", want: shards.ReasonSilent, history: func(w *watch) { w.pass(44, peerOnly) }},
		{name: "silent for 45 s", want: shards.ReasonDead, crashes: 1, history: func(w *watch) { w.pass(45, peerOnly) }},
		{name: "dead for long", want: shards.ReasonDead, crashes: 1, history: func(w *watch) { w.pass(600, peerOnly) }},
		{name: "outage", want: shards.ReasonSilent, history: func(w *watch) { w.patient(time.Minute).pass(3600, nobody) }},
		{name: "last back from an outage", want: shards.ReasonSilent, history: func(w *watch) { w.pass(600, nobody).pass(345, peerOnly) }},
		{name: "never back from an outage", want: shards.ReasonDead, crashes: 1, history: func(w *watch) { w.pass(600, nobody).pass(350, peerOnly) }},
		{name: "never back from a short outage", want: shards.ReasonDead, crashes: 1, history: func(w *watch) { w.pass(30, nobody).pass(85, peerOnly) }},
		{name: "restarted by an outage", want: shards.ReasonLive, history: func(w *watch) {
			w.pass(60, nobody).pass(30, peerOnly).heldBy("pod0_b").pass(5, both)
		}},
		{name: "API server that answers now and then", want: shards.ReasonSilent, history: func(w *watch) {
			for range 20 {
				w.pass(20, nobody).pass(10, peerOnly)
			}
		}},
		{name: "a write was refused", want: shards.ReasonSilent, history: func(w *watch) {
			w.pass(40, peerOnly).memory.Outage()
			w.pass(40, peerOnly)
		}},
		{name: "alone, without patience", want: shards.ReasonSilent, history: func(w *watch) { w.pass(3600, apiOnly) }},
		{name: "alone, within patience", want: shards.ReasonSilent, history: func(w *watch) { w.patient(5*time.Minute).pass(299, apiOnly) }},
		{name: "alone, past patience", want: shards.ReasonDead, crashes: 1, history: func(w *watch) { w.patient(5*time.Minute).pass(300, apiOnly) }},
		{name: "clock an hour behind", want: shards.ReasonLive, history: func(w *watch) { w.skewed(-time.Hour).pass(600, both) }},
		{name: "clock an hour ahead, then silent", want: shards.ReasonDead, crashes: 1, history: func(w *watch) {
			w.skewed(time.Hour).pass(10, both).pass(45, peerOnly)
		}},
		{name: "rolled", want: shards.ReasonLive, history: func(w *watch) { w.heldBy("").pass(40, peerOnly).heldBy("pod2_a").pass(5, both) }},
		{name: "restarted once", want: shards.ReasonLive, crashes: 1, history: func(w *watch) { w.pass(35, peerOnly).heldBy("pod0_b").pass(5, both) }},
		{name: "restarted twice", want: shards.ReasonFlapping, crashes: 2, history: func(w *watch) {
			w.pass(35, peerOnly).heldBy("pod0_b").pass(5, both).pass(35, peerOnly).heldBy("pod0_c").pass(5, both)
		}},
		{name: "restarted twice in an hour", want: shards.ReasonLive, crashes: 2, history: func(w *watch) {
			w.heldBy("pod0_b").pass(3600, both).heldBy("pod0_c").pass(5, both)
		}},
		{name: "our fence is renewed", want: shards.ReasonDead, crashes: 1, history: func(w *watch) {
			w.pass(45, peerOnly).heldBy(snapshot.FenceHolder).pass(120, both)
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWatch().pass(10, both)
			tc.history(w)
			w.want(t, tc.want)
			if w.crashes != tc.crashes {
				t.Errorf("%d crashes reported, want %d", w.crashes, tc.crashes)
			}
		})
	}
}

func TestProbationDoublesWithEachFallAndIsForgivenInTime(t *testing.T) {
	w := newWatch().pass(10, both)
	fallAndServe := func(minutes int) {
		t.Helper()
		w.pass(60, peerOnly).want(t, shards.ReasonDead)
		w.pass(60*minutes, both).want(t, shards.ReasonRecovering)
		w.pass(5, both).want(t, shards.ReasonLive)
	}
	for _, minutes := range []int{1, 2, 4, 8, 16, 32, 32} {
		fallAndServe(minutes)
	}
	w.pass(2*3600, both)
	fallAndServe(1)
}

func TestShardThatStartsSlowlyServesNoProbation(t *testing.T) {
	w := newWatch().heldBy("")
	w.pass(30, peerOnly).want(t, shards.ReasonStarting)
	w.pass(30, peerOnly).want(t, shards.ReasonDead)
	w.heldBy("pod0_a").pass(1, both).want(t, shards.ReasonLive)
}

func TestFirstLookTrustsOnlyARecentRenewalAndWhatWasRecorded(t *testing.T) {
	for _, tc := range []struct {
		name     string
		holder   string
		age      time.Duration
		recorded shards.Reason
		want     shards.Reason
		down     bool
	}{
		{name: "recent", holder: "pod0_a", age: 5 * time.Second, want: shards.ReasonLive},
		{name: "old", holder: "pod0_a", age: time.Hour, want: shards.ReasonSilent},
		{name: "from the future", holder: "pod0_a", age: -time.Hour, want: shards.ReasonSilent},
		{name: "given up", want: shards.ReasonStarting, down: true},
		{name: "fenced", holder: snapshot.FenceHolder, want: shards.ReasonDead, down: true},
		{name: "was dead, no holder", recorded: shards.ReasonDead, want: shards.ReasonDead, down: true},
		{name: "was dead, renews", holder: "pod0_a", recorded: shards.ReasonDead, want: shards.ReasonRecovering},
		{name: "was on probation", holder: "pod0_a", recorded: shards.ReasonRecovering, want: shards.ReasonRecovering},
		{name: "was flapping", holder: "pod0_a", recorded: shards.ReasonFlapping, want: shards.ReasonFlapping},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWatch().heldBy(tc.holder)
			w.shard.Renewed = epoch.Add(-tc.age)
			if tc.recorded != "" {
				w.memory.Restore(map[string]shards.Reason{"shard0": tc.recorded})
			}
			w.pass(1, nobody).want(t, tc.want)
			if w.status.Down != tc.down || w.status.JustCrashed {
				t.Errorf("got %+v, want Down=%t and no crash", w.status, tc.down)
			}
		})
	}
}

func TestShardWithoutALeaseLivesByReadiness(t *testing.T) {
	w := newWatch()
	w.shard = liveness.Sign{Key: "shard0", Timing: lease, Leaseless: true, Ready: true}
	w.pass(600, peerOnly).want(t, shards.ReasonLive)
	w.shard.Ready = false
	w.pass(44, peerOnly).want(t, shards.ReasonSilent)
	w.pass(1, peerOnly).want(t, shards.ReasonDead)
}

func TestReadinessIsNoWitnessAgainstAnotherShard(t *testing.T) {
	w := newWatch()
	w.peer = liveness.Sign{Key: "shard1", Timing: lease, Leaseless: true, Ready: true}
	w.pass(10, both).pass(600, nobody).want(t, shards.ReasonSilent)
}

func TestProbeIsNeededOnlyWhileNoShardIsHeard(t *testing.T) {
	w := newWatch().pass(14, peerOnly)
	if w.memory.NeedsProbe(w.now, lease) {
		t.Error("a probe is asked for between two renewals")
	}
	if w.pass(5, nobody); !w.memory.NeedsProbe(w.now, lease) {
		t.Error("no probe is asked for after a missed renewal")
	}
}
