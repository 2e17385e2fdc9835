package operator_test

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

// departed returns a rig whose one object has just been given its transit key.
func departed(t *testing.T) *rig {
	g := newRig(t)
	g.SetMoves(answering(epoch.Add(-time.Second)), []handover.Move{toShard1(g.see("app", "shard0", unclear))})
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

func TestUnclearObjectGetsItsNewKeyOnlyOnAnAnswerFromAfterItLeft(t *testing.T) {
	g := departed(t)
	g.SetView(answering(epoch.Add(-time.Millisecond)))
	g.wantFlying(0)
	g.SetView(answering(epoch.Add(time.Millisecond)))
	equal(t, "the second write", write{"app", "written", "shard1"}, g.answer(nil))
	g.wantReports("moved app to shard1")
	equal(t, "the proof", handover.ByAnswer, g.proof)
	g.wantFlying(0)
}

func TestSecondWriteOvertakesBulk(t *testing.T) {
	g := departed(t)
	g.SetMoves(answering(epoch.Add(-time.Second)), append(g.bulk(3*inFlight, handover.Shrink), toShard1(g.store.Get(object.ID{Namespace: "team", Name: "app"}))))
	g.SetView(answering(epoch.Add(time.Second)))
	equal(t, "the write", write{"app", "written", "shard1"}, g.answerNewest())
}

func TestObjectIsPutBackWithoutAnAnswerAndTriedEverMoreSeldom(t *testing.T) {
	g := departed(t)
	for _, seconds := range []time.Duration{10, 20, 40, 80, 160, 300, 300} {
		g.wantWriteSoonAfter(handover.AnswerWait)
		equal(t, "the key", "shard0", g.answer(nil).Key)
		g.wantReports("moved app to shard0")
		equal(t, "the proof", "", g.proof)
		g.wantWriteSoonAfter(seconds * time.Second)
		equal(t, "the key", transit, g.answer(nil).Key)
	}
}

func TestObjectIsPutBackWhenNoMoveIsAllowedAndThoughAWriteFails(t *testing.T) {
	g := departed(t)
	g.SetView(&handover.View{})
	g.wantWriteSoonAfter(handover.AnswerWait)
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
		g.wantWriteSoonAfter(handover.AnswerWait)
		g.answer(nil)
		g.wantFlying(0) // for the put-back to settle, which is half of the backoff
		change(g)
		equal(t, "the key", "shard1", g.answer(nil).Key)
		equal(t, "the proof", proof, g.proof)
	}
}
