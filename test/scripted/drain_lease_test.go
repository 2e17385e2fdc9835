package scripted

import (
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
	"flux-sharder/test/inmemory"
)

// leaderWrite is the request that takes or renews the leader's Lease.
const leaderWrite = "lease " + snapshot.LeaderLease

func (c *cluster) leader() string { return snapshot.Holder(c.Leases.Get(snapshot.LeaderLease)) }

func (c *cluster) drainLeads() bool { return snapshot.HeldByDrain(c.Leases.Get(snapshot.LeaderLease)) }

// writesBesideTheLead leaves out those that take or renew the leader's Lease.
func (c *cluster) writesBesideTheLead() []string {
	return slices.DeleteFunc(slices.Clone(c.writes), func(write string) bool { return write == leaderWrite })
}

// untilDrainLetsGo steps until a drain has taken the leader's Lease, done its work and given the Lease up.
func (c *cluster) untilDrainLetsGo() {
	c.t.Helper()
	c.until("the drain leads", c.drainLeads)
	c.until("the drain lets go", func() bool { return !c.drainLeads() })
}

// drainBeside starts a drain and returns the operator, which goes on only when the test reconciles it.
func (c *cluster) drainBeside(key string) *controller.Reconciler {
	operator := c.loop
	client := c.client
	c.drain(key)
	c.watching = append(c.watching, client)
	return operator
}

// writesOf returns a list that gets each write which a client tries from now on.
func writesOf(client *inmemory.Client) *[]string {
	var writes []string
	serve := client.Serve
	client.Serve = func(r inmemory.Request, apply func() error) error {
		if r.Writes() {
			writes = append(writes, r.String())
		}
		return serve(r, apply)
	}
	return &writes
}

func TestDrainOnlyWatchesAnOperatorThatLeads(t *testing.T) {
	for key, want := range map[string]map[string]int{"shard0": {"shard1": 2}, "": {"": 2}} {
		c := sharded(t, 2)
		c.put(app0, "shard0", upgrading)
		c.leadOperator("replica")
		operator := c.drainBeside(key)
		writes := writesOf(c.client)
		operate := func() {
			c.leadOperator("replica")
			c.reconcile(operator)
			operator.Sweep()
		}
		for range 2 * timing.FluxLease.Duration / tick {
			operate()
			c.step()
		}
		equal(t, "it has ended during the action", false, c.reached)

		c.put(app0, "shard0", idle)
		c.until("the drain is done", func() bool {
			operate()
			return c.reached
		})
		c.loop.Stop(t.Context())
		equal(t, "the drain's writes", nil, *writes)
		equal(t, "the spread", want, c.spread())
		equal(t, "the leader", "replica", c.leader())
	}
}

func TestDrainWithNoOperatorLeadsBeforeItMovesAndLeavesNoLease(t *testing.T) {
	for _, key := range []string{"shard0", ""} {
		c := sharded(t, 2)
		c.refuse[leaderWrite] = errDenied
		c.drain(key)
		c.run(time.Minute)
		equal(t, "writes while it cannot lead", nil, c.writesBesideTheLead())

		clear(c.refuse)
		c.until("it moves", func() bool { return len(c.written("key")) > 0 })
		equal(t, "the leader", snapshot.DrainHolder+"test", c.leader())
		c.untilReached()
		c.loop.Stop(t.Context())
		equal(t, "objects left on shard0", 0, c.spread()["shard0"])
		equal(t, "the Lease", nil, c.Leases.Get(snapshot.LeaderLease))
	}
}

func TestDrainTakesOverALeaseDurationAfterTheOperatorsLastRenewal(t *testing.T) {
	c := sharded(t, 2)
	c.leadOperator("replica")
	c.drain("shard0")
	for range 3 {
		c.run(timing.FluxLease.RenewDeadline())
		c.leadOperator("replica")
	}
	c.run(timing.FluxLease.Duration)
	equal(t, "writes before the Lease has run out", nil, c.writes)
	equal(t, "the further time until it leads", tick, c.until("the drain leads", c.drainLeads))
	c.untilReached()
	c.wantKey(app0, "shard1")
}

func TestDrainThatHasLostTheLeaseMovesNothingMore(t *testing.T) {
	c := sharded(t, 2)
	c.put(app0, "shard0", upgrading)
	c.drain("shard0")
	c.until("the drain leads", c.drainLeads)
	c.leadOperator("replica")
	c.step()
	c.writes = nil
	c.put(app0, "shard0", idle)
	for range time.Minute / tick {
		c.leadOperator("replica")
		c.step()
	}
	c.loop.Stop(t.Context())
	equal(t, "writes", nil, c.writes)
	equal(t, "the leader", "replica", c.leader())
}

func TestDrainThatEndsDeletesNoLeaseThatAnotherHasTaken(t *testing.T) {
	c := sharded(t, 2)
	c.put(app0, "shard0", upgrading)
	c.drain("shard0")
	c.until("the drain leads", c.drainLeads)
	c.leadOperator("replica")
	c.loop.Stop(t.Context())
	equal(t, "the leader", "replica", c.leader())
}

func TestUnelectedOperatorWaitsQuietlyWhileADrainLeads(t *testing.T) {
	c := sharded(t, 2)
	c.settings.Unelected = true
	c.start()
	c.run(20 * time.Second)
	c.put(app0, "shard0", upgrading)
	writes := writesOf(c.client)
	operator := c.drainBeside("shard0")
	c.until("the drain leads", c.drainLeads)
	c.reconcile(operator)
	c.put("tenant-1/new", "", idle)
	for range 3 * time.Minute / tick {
		c.reconcile(operator)
		operator.Sweep()
		c.step()
	}
	equal(t, "the operator's writes", nil, *writes)
	equal(t, "reports of another operator", nil, c.told("OtherOperator"))
	c.wantKey("tenant-1/new", "")

	c.put(app0, "shard0", idle)
	c.untilReached()
	c.loop.Stop(t.Context())
	took := c.until("the operator places the new object", func() bool {
		c.reconcile(operator)
		operator.Sweep()
		return c.key("tenant-1/new") == "shard1"
	})
	if took > 2*lease {
		t.Errorf("the operator went on only after %s", took)
	}
}
