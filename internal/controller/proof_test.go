package controller_test

import (
	"errors"
	"testing"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

const transit = "handover-from-shard0"

var unclear = object.Status{Generation: 1, Activity: object.Waiting, State: "Waiting", Ready: "False", HasHistory: true, Observed: true}

// answering is a view in which shard0 has few workers, and has ended all that began before quiet.
func answering(quiet time.Time) *handover.View {
	view := twoShards()
	view.Unwatched = func(key string) bool { return key == transit }
	view.Answers = map[string]handover.Answer{"shard0": {Fresh: true, Quiet: quiet}}
	return view
}

// left is when the object of departed went into transit.
var left = epoch.Add(time.Second)

// departed returns a rig whose one object has just been given its transit key.
func departed(t *testing.T) *rig {
	g := newRig(t)
	o := g.see("app", "shard0", unclear)
	g.clock.Step(time.Second)
	g.SetMoves(answering(left), []handover.Move{toShard1(o)})
	equal(t, "the first write", write{"app", "1", transit}, g.answer(nil))
	g.wantReports()
	return g
}

// wantWriteSoonAfter checks that a write begins within a second after a wait, and no sooner.
func (g *rig) wantWriteSoonAfter(wait time.Duration) {
	g.t.Helper()
	g.pass(wait - sweep)
	equal(g.t, "writes in flight during the wait", 0, len(g.flying))
	g.pass(time.Second)
	equal(g.t, "writes in flight after it", 1, len(g.flying))
}

func TestUnclearObjectGetsItsNewKeyOnlyOnAnAnswerFromALeaseAfterItLeft(t *testing.T) {
	g := departed(t)
	g.SetView(answering(left.Add(lease - time.Millisecond)))
	g.wantFlying(0)
	g.SetView(answering(left.Add(lease)))
	equal(t, "the second write", write{"app", "written", "shard1"}, g.answer(nil))
	g.wantReports("moved app to shard1")
	equal(t, "the proof", handover.ByAnswer, g.proof)
	g.wantFlying(0)
}

func TestSecondWriteOvertakesBulk(t *testing.T) {
	g := departed(t)
	g.SetMoves(answering(left), append(g.bulk(3*inFlight, handover.Shrink), toShard1(g.store.Get(object.ID{Namespace: "team", Name: "app"}))))
	g.SetView(answering(left.Add(lease)))
	equal(t, "the write", write{"app", "written", "shard1"}, g.answerNewest())
}

func TestObjectIsPutBackWithoutAnAnswerAndTriedEverMoreSeldom(t *testing.T) {
	g := departed(t)
	for _, seconds := range []time.Duration{12, 24, 48, 96, 192, 384, 600, 600} {
		g.wantWriteSoonAfter(2 * lease)
		equal(t, "the key", "shard0", g.answer(nil).Key)
		g.wantReports("moved app to shard0")
		equal(t, "the proof", "", g.proof)
		g.SetView(answering(g.clock.Now().Add(seconds * time.Second)))
		g.wantWriteSoonAfter(seconds * time.Second)
		equal(t, "the key", transit, g.answer(nil).Key)
	}
}

func TestObjectIsPutBackWhenNoMoveIsAllowedAndThoughAWriteFails(t *testing.T) {
	g := departed(t)
	g.SetView(&handover.View{})
	g.pass(time.Second)
	g.answer(errors.New("timeout"))
	g.wantNextWriteAfter(time.Second / 2)
	equal(t, "the key", "shard0", g.answer(nil).Key)
}

func TestBackoffAfterAPutBackHoldsUpNoOtherProof(t *testing.T) {
	for proof, change := range map[handover.Proof]func(*rig){
		handover.ByLock: func(g *rig) { g.see("app", "shard0", idle) },
		handover.ByAbsence: func(g *rig) {
			view := twoShards()
			view.Fenced = map[string]time.Time{"shard0": view.Until}
			g.SetView(view)
		},
	} {
		g := departed(t)
		g.wantWriteSoonAfter(2 * lease)
		g.answer(nil)
		g.wantFlying(0) // which is less than half of the backoff
		change(g)
		equal(t, "the key", "shard1", g.answer(nil).Key)
		equal(t, "the proof", proof, g.proof)
	}
}

func TestObjectThatIsReconciledAgainBeforeItsShardCanSayGoesIntoTransit(t *testing.T) {
	g := newRig(t)
	g.SetMoves(answering(epoch), []handover.Move{toShard1(g.see("app", "shard0", upgrading))})
	rests := 0
	for ; len(g.flying) == 0 && rests < 100; rests++ {
		g.see("app", "shard0", upgrading)
		g.SetView(answering(g.clock.Now().Add(-time.Millisecond)))
		g.see("app", "shard0", concluded)
		g.pass(time.Second / 2)
	}
	equal(t, "the times that it came to rest without moving", 10, rests-1)
	equal(t, "the key", transit, g.answer(nil).Key)
}

func TestDependentMovesOnceItsDependencyHasMovedAndIsReadyAgain(t *testing.T) {
	g := newRig(t)
	database := g.see("database", "shard0", idle)
	app := g.see("app", "shard0", idle)
	app.Applied = &object.Applied{Awaits: []object.ID{database.ID}}
	g.plan(toShard1(app), toShard1(database))
	equal(t, "the first to move", "database", g.answer(nil).Name)
	g.pass(time.Second)
	g.see("database", "shard1", upgrading)
	g.pass(2 * time.Second)
	equal(t, "writes while it is reconciled", 0, len(g.flying))
	g.see("database", "shard1", idle)
	g.pass(time.Second)
	equal(t, "the second to move", "app", g.answer(nil).Name)
}
