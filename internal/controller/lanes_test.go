package controller_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/timing"
)

// share is how many writes a namespace has in flight while another waits.
const share = 2

// tenants returns moves for each objects in each of some namespaces. An object has the name of its namespace, and a number.
func (g *rig) tenants(prefix string, namespaces, each int) (moves []handover.Move) {
	for i := range namespaces * each {
		namespace := fmt.Sprint(prefix, i/each)
		moves = append(moves, toShard1(g.seeIn(namespace, fmt.Sprint(namespace, "-", i%each), "shard0", idle)))
	}
	return moves
}

func TestNamespacesShareTheWritesInFlight(t *testing.T) {
	g := newRig(t)
	g.plan(g.tenants("t", 5, 20)...)
	var names []string
	for range inFlight {
		names = append(names, g.answer(nil).Name)
	}
	equal(t, "the first writes", []string{"t0-0", "t0-1", "t1-0", "t1-1", "t2-0", "t2-1", "t3-0", "t3-1"}, names)
}

func TestHangingNamespacesHoldUpNoOther(t *testing.T) {
	for _, hanging := range []int{1, 4, 20} {
		g := newRig(t)
		moves := g.tenants("hangs", hanging, 30)
		g.plan(moves...)
		g.pass(10 * time.Second)
		stuck := len(g.flying)

		g.Rush(handover.Move{Object: g.see("new", "", idle), To: "shard1", Reason: handover.Place})
		equal(t, "the newest write", "new", g.answerNewest().Name)
		g.plan(append(moves, g.bulk(3*inFlight, handover.Failover)...)...)
		equal(t, "the writes that a failover has in flight", inFlight, len(g.flying)-stuck)
		for range 3 * inFlight {
			equal(t, "the newest write", "bulk", g.answerNewest().Name[:4])
		}
		g.wantFlying(stuck)
	}
}

func TestSlowNamespaceGetsItsShareAloneUntilAWriteIsQuickAgain(t *testing.T) {
	g := newRig(t)
	g.plan(g.bulk(100, handover.Shrink)...)
	g.pass(time.Second)
	for range inFlight {
		g.answer(nil)
	}
	equal(t, "writes in flight", share, len(g.flying))
	g.answer(nil)
	equal(t, "writes in flight after a quick one", true, len(g.flying) >= inFlight)
}

func TestWritesStayBoundedAndAllEndIfTheAPIServerIsSlowForAll(t *testing.T) {
	const namespaces, each, most = 100, 3, 64 + inFlight
	g := newRig(t)
	g.plan(g.tenants("t", namespaces, each)...)
	for len(g.flying) > 0 {
		if g.pass(timing.KeyWrite); len(g.flying) > most {
			t.Fatalf("%d writes are in flight, want at most %d", len(g.flying), most)
		}
		for range len(g.flying) {
			g.answer(nil)
		}
	}
	equal(t, "moves", namespaces*each, len(g.reports))
}

// slowly answers every write after a second, until there are enough, and returns their objects.
func (g *rig) slowly(writes int) (names []string) {
	for len(names) < writes {
		g.pass(time.Second)
		names = append(names, g.answer(nil).Name)
	}
	return names
}

func TestSlowNamespacesTakeTurns(t *testing.T) {
	g := newRig(t)
	g.plan(g.tenants("t", 6, 100)...)
	equal(t, "the last namespace gets further", true, slices.Contains(g.slowly(60), "t5-4"))
}

func TestRushedMoveOvertakesBulkInASlowNamespaceToo(t *testing.T) {
	g := newRig(t)
	g.plan(g.bulk(100, handover.Shrink)...)
	g.slowly(inFlight)
	g.Rush(handover.Move{Object: g.see("new", "", idle), To: "shard1", Reason: handover.Place})
	equal(t, "the write after those in flight", "new", g.slowly(share + 1)[share])
}

func TestWebhooksTooManyRequestsPausesNobody(t *testing.T) {
	g := newRig(t)
	g.plan(g.bulk(3*inFlight, handover.Shrink)...)
	g.answer(apierrors.NewTooManyRequests(`admission webhook "policy" denied the request`, 30))
	g.wantReports("failed bulk0: attempt 1")
	equal(t, "writes in flight", inFlight, len(g.flying))
}
