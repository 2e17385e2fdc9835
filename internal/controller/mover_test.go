package controller_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// inFlight is how many bulk writes the API server is sent at once.
const inFlight = 8

func TestWriteIsOneLabelAndTheJudgedVersion(t *testing.T) {
	for _, to := range []string{"shard1", ""} {
		g := newRig(t)
		o := g.see("app", "shard0", idle)
		g.plan(handover.Move{Object: o, To: to, Reason: handover.Shrink})
		equal(t, "the write", write{"app", "1", to}, g.answer(nil))
		g.wantReports("moved app to " + to)
		now := g.store.Get(o.ID)
		equal(t, "the store", write{"app", "written", to}, write{now.Name, now.ResourceVersion, now.Key})
	}
}

func TestStalePlanCausesNoSecondWrite(t *testing.T) {
	g := newRig(t)
	moves := g.bulk(1, handover.Shrink)
	g.plan(moves...)
	g.plan(moves...)
	g.answer(nil)
	g.wantReports("moved bulk0 to shard1")
	g.plan(moves...)
	g.wantFlying(0)
}

func TestLosingToTheMarkerIsJudgedAgain(t *testing.T) {
	g := newRig(t)
	g.plan(toShard1(g.see("app", "shard0", idle)))
	g.see("app", "shard0", upgrading)
	g.answer(errConflict)
	g.wantReports("deferred app: Running")
	g.wantFlying(0)

	done := g.see("app", "shard0", idle)
	equal(t, "the version written over", done.ResourceVersion, g.answer(nil).Version)
	g.wantReports("moved app to shard1")
}

func TestWaitingIsReportedOnce(t *testing.T) {
	g := newRig(t)
	g.plan(toShard1(g.see("app", "shard0", upgrading)))
	g.wantReports("deferred app: Running")
	again := upgrading
	again.Generation++
	o := g.see("app", "shard0", again)
	g.plan(toShard1(o))
	g.wantFlying(0)
	g.plan(handover.Move{Object: o, Reason: handover.HandBack})
	g.wantFlying(0)
	g.see("app", "shard0", idle)
	g.answer(nil)
	g.wantReports("moved app to ")
}

func TestShortReconcileIsNotReportedAsAWait(t *testing.T) {
	g := newRig(t)
	g.plan(toShard1(g.see("app", "shard0", object.Status{Activity: object.Working, State: "Reconciling"})))
	g.pass(2 * time.Second)
	g.wantReports()
	g.pass(time.Second)
	g.wantReports("deferred app: Reconciling")
}

func TestMoveIsMadeAsSoonAsTheStatusHasSettled(t *testing.T) {
	g := newRig(t)
	g.plan(toShard1(g.see("app", "shard0", concluded)))
	g.wantNextWriteAfter(lease)
}

func TestMoveThatNoLongerAppliesIsNotMade(t *testing.T) {
	for name, outdate := range map[string]func(*rig){
		"no longer planned": func(g *rig) { g.plan(); g.see("app", "shard0", idle) },
		"relabelled":        func(g *rig) { g.see("app", "theirs", idle) },
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.plan(toShard1(g.see("app", "shard0", upgrading)))
			g.wantReports("deferred app: Running")
			outdate(g)
			g.wantFlying(0)
		})
	}
}

func TestNothingIsWrittenUntilAFreshViewAcceptsIt(t *testing.T) {
	for name, spoil := range map[string]func(*handover.View){
		"no view":        func(v *handover.View) { *v = handover.View{} },
		"an old view":    func(v *handover.View) { v.Until = epoch.Add(-time.Second) },
		"a closed shard": func(v *handover.View) { v.Accepting["shard1"] = false },
	} {
		t.Run(name, func(t *testing.T) {
			g, view := newRig(t), twoShards()
			spoil(view)
			g.SetMoves(view, g.bulk(1, handover.Shrink))
			g.wantFlying(0)
			g.SetView(twoShards())
			g.answer(nil)
			g.wantReports("moved bulk0 to shard1")
		})
	}
}

func TestWritesInFlightAreBounded(t *testing.T) {
	g := newRig(t)
	g.plan(g.bulk(3*inFlight, handover.Shrink)...)
	equal(t, "writes in flight", inFlight, len(g.flying))
	g.answer(nil)
	g.wantFlying(inFlight)
}

func TestRebalancingIsPacedAndAFailoverIsNot(t *testing.T) {
	const moves, burst, perSecond = 42, 2, 20
	g := newRig(t)
	g.plan(g.bulk(moves, handover.Rebalance)...)
	for range moves {
		if len(g.flying) == 0 {
			g.pass(sweep)
		}
		g.answer(nil)
	}
	equal(t, "the time taken", (moves-burst)*time.Second/perSecond, g.clock.Since(epoch))

	g = newRig(t)
	g.plan(g.bulk(moves, handover.Failover)...)
	g.wantFlying(inFlight)
}

func TestRushedMoveOvertakesBulk(t *testing.T) {
	g := newRig(t)
	g.plan(g.bulk(3*inFlight, handover.Shrink)...)
	equal(t, "writes in flight", inFlight, len(g.flying))
	g.Rush(handover.Move{Object: g.see("new", "", idle), To: "shard1", Reason: handover.Place})
	g.answerNewest()
	g.wantReports("moved new to shard1")
}

func TestTooManyRequestsPausesAndNarrowsTheWrites(t *testing.T) {
	const retryAfter = 2
	g := newRig(t)
	g.plan(g.bulk(200, handover.Shrink)...)
	for range inFlight {
		g.answer(apierrors.NewTooManyRequests("", retryAfter))
	}
	g.wantNextWriteAfter(retryAfter * time.Second)
	equal(t, "writes in flight", inFlight/2, len(g.flying))
	g.wantReports()
	for range 100 {
		g.answer(nil)
	}
	g.wantFlying(inFlight/2 + 1)
}

func TestDeniedReleaseHoldsUpNoOtherAndIsTriedAgain(t *testing.T) {
	g := newRig(t)
	denied := toShard1(g.see("denied", "shard0", idle))
	g.plan(denied)
	g.answer(errDenied)
	g.wantReports("failed denied: attempt 1")

	g.plan(append([]handover.Move{denied}, g.bulk(3*inFlight, handover.Shrink)...)...)
	for i := range 3 * inFlight {
		g.answer(nil)
		g.wantReports(fmt.Sprintf("moved bulk%d to shard1", i))
	}
	g.wantNextWriteAfter(time.Second / 2)
	g.answer(nil)
	g.wantReports("moved denied to shard1")
}

func TestFailedWriteChangesNothingAndBacksOffUpToAMinute(t *testing.T) {
	g := newRig(t)
	o := g.see("app", "shard0", idle)
	g.plan(toShard1(o))
	for i, seconds := range []float64{.5, 1, 2, 4, 8, 16, 32, 60, 60, 60, 60, 60} {
		g.answer(errors.New("admission changed the key"))
		g.wantReports(fmt.Sprint("failed app: attempt ", i+1))
		g.see("app", "shard0", idle)
		g.wantNextWriteAfter(time.Duration(seconds * float64(time.Second)))
	}
	equal(t, "the key in the store", "shard0", g.store.Get(o.ID).Key)
}

func TestDenialThatLooksLikeARaceOrOverloadBecomesAFailure(t *testing.T) {
	for excused, err := range map[int]error{10: errConflict, 2: apierrors.NewTooManyRequests("", 0)} {
		g := newRig(t)
		g.plan(toShard1(g.see("app", "shard0", idle)))
		for range excused {
			g.answer(err)
			g.wantNextWriteAfter(time.Second)
		}
		g.wantReports()
		g.answer(err)
		g.wantReports("failed app: attempt 1")
	}
}

func TestNoWriteFollowsOrIsBlamedOnShutdown(t *testing.T) {
	g := newRig(t)
	g.plan(g.bulk(3*inFlight, handover.Shrink)...)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	begun := g.flying
	g.flying, g.reply = nil, ctx.Err()
	for _, task := range begun {
		task(ctx)
	}
	g.wantFlying(0)
	g.wantReports()
}

func TestKeyIsRestoredDuringTheActionWhateverThePlanSays(t *testing.T) {
	g := newRig(t)
	g.see("app", "shard0", upgrading)
	o := g.see("app", "", upgrading)
	g.Rush(handover.Move{Object: o, To: "shard0", Reason: handover.Restore})
	g.plan(toShard1(o))
	g.see("app", "", upgrading)
	g.answer(errConflict)
	g.answer(nil)
	g.wantReports("moved app to shard0")
}

func TestRestoreDoesNotInterruptTheNextControllersAction(t *testing.T) {
	g, next := newRig(t), upgrading
	g.Rush(handover.Move{Object: g.see("app", "", upgrading), To: "shard0", Reason: handover.Restore})
	next.Reconciling += 60
	g.see("app", "", next)
	g.answer(errConflict)
	g.wantFlying(0)
}

func TestFirstPlacementsBeyondTheBacklogFollowTheNextPlanAndNoOtherMoveWaitsForIt(t *testing.T) {
	const backlog, beyond = 10_000, 5
	for reason, afterOnePlan := range map[handover.Reason]int{handover.Place: backlog, handover.Failover: backlog + beyond} {
		g := newRig(t)
		moves := g.bulk(backlog+beyond, reason)
		answerAll := func() (writes int) {
			for ; len(g.flying) > 0; writes++ {
				g.answer(nil)
			}
			return writes
		}
		g.plan(moves...)
		equal(t, "the writes after one plan to "+string(reason), afterOnePlan, answerAll())
		g.plan(moves[afterOnePlan:]...)
		equal(t, "the writes after the next", backlog+beyond-afterOnePlan, answerAll())
	}
}

func TestPlacementsThatAreRejectedForGoodLeaveRoomInTheBacklog(t *testing.T) {
	const rejected = 10_000 + 2*inFlight
	g := newRig(t)
	moves := g.bulk(rejected+1, handover.Place)
	for range 2 {
		g.plan(moves[:rejected]...)
		for len(g.flying) > 0 {
			g.answer(errors.New("denied"))
		}
	}
	g.clock.Step(time.Minute)
	g.Sweep()
	g.plan(moves...)
	for len(g.flying) > 0 {
		if g.answer(nil).Name == moves[rejected].Object.Name {
			return
		}
	}
	t.Error("the last object was never written")
}
