package controller_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// lease is that of the controllers.
const lease = 6 * time.Second

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	idle = object.Status{Generation: 1, Activity: object.AtRest, State: "Idle", Ready: "True", HasHistory: true, Observed: true}
	// concluded is idle as a reconcile leaves it, which may still write the rest of the status.
	concluded = object.Status{Generation: 1, Activity: object.AtRest, State: "Idle", Ready: "True", HasHistory: true, Observed: true, Concluded: 1}
	upgrading = object.Status{
		Generation: 2, Activity: object.Busy, State: "Running", Ready: "Unknown", HasHistory: true,
		Action: "upgrade", WaitsFor: object.WaitFor("upgrade"), Reconciling: epoch.Unix(),
	}

	errConflict = apierrors.NewConflict(schema.GroupResource{}, "", nil)
	errDenied   = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("under a change freeze"))
)

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// write is one call of WriteKey.
type write struct{ Name, Version, Key string }

// rig is a Mover whose writes stay in flight until the test answers them, oldest first.
type rig struct {
	*controller.Mover
	t       *testing.T
	clock   *clocktesting.FakeClock
	store   object.Store
	version int
	flying  []func(context.Context)
	reply   error
	last    write
	reports []string
	proof   handover.Proof
}

func newRig(t *testing.T) *rig {
	g := &rig{t: t, clock: clocktesting.NewFakeClock(epoch)}
	g.Mover = controller.NewMover(g, g.clock, &g.store, g, func(task func(context.Context)) { g.flying = append(g.flying, task) })
	g.SetView(twoShards())
	return g
}

func twoShards() *handover.View {
	return &handover.View{Lease: lease, Accepting: map[string]bool{"": true, "shard0": true, "shard1": true}, Until: epoch.Add(time.Hour)}
}

func (g *rig) WriteKey(_ context.Context, id object.ID, version, key string) (string, error) {
	g.last = write{id.Name, version, key}
	return "written", g.reply
}

func (g *rig) Moved(m handover.Move, o *object.Object, proof handover.Proof) {
	g.reports, g.proof = append(g.reports, "moved "+o.Name+" to "+m.To), proof
}

func (g *rig) Deferred(_ handover.Move, o *object.Object, v handover.Verdict) {
	g.reports = append(g.reports, "deferred "+o.Name+": "+v.State)
}

func (g *rig) Failed(m handover.Move, _ error, attempt int) {
	g.reports = append(g.reports, fmt.Sprintf("failed %s: attempt %d", m.Object.Name, attempt))
}

// see does what the watch does with the next version of an object.
func (g *rig) see(name, key string, status object.Status) *object.Object {
	return g.seeIn("team", name, key, status)
}

func (g *rig) seeIn(namespace, name, key string, status object.Status) *object.Object {
	g.version++
	o := &object.Object{ID: object.ID{Namespace: namespace, Name: name}, ResourceVersion: strconv.Itoa(g.version), Placement: object.Placement{Key: key}, Status: status}
	g.store.Put(o, g.clock.Now())
	g.Changed(o.ID)
	return o
}

func toShard1(o *object.Object) handover.Move {
	return handover.Move{Object: o, To: "shard1", Reason: handover.Shrink}
}

func (g *rig) plan(moves ...handover.Move) { g.SetMoves(twoShards(), moves) }

// bulk returns moves for n idle objects.
func (g *rig) bulk(n int, reason handover.Reason) (moves []handover.Move) {
	for i := range n {
		moves = append(moves, handover.Move{Object: g.see(fmt.Sprint("bulk", i), "shard0", idle), To: "shard1", Reason: reason})
	}
	return moves
}

// answer ends the oldest write in flight.
func (g *rig) answer(err error) write {
	g.t.Helper()
	if len(g.flying) == 0 {
		g.t.Fatal("no write is in flight")
	}
	task := g.flying[0]
	g.flying, g.reply = g.flying[1:], err
	task(g.t.Context())
	return g.last
}

// answerNewest accepts the write that was begun last.
func (g *rig) answerNewest() write {
	g.t.Helper()
	last := len(g.flying) - 1
	g.flying = slices.Concat(g.flying[last:], g.flying[:last])
	return g.answer(nil)
}

const sweep = 100 * time.Millisecond

func (g *rig) pass(period time.Duration) {
	for range period / sweep {
		g.clock.Step(sweep)
		g.Sweep()
	}
}

// wantFlying checks how many writes are in flight, now and after a wait.
func (g *rig) wantFlying(n int) {
	g.t.Helper()
	equal(g.t, "writes in flight", n, len(g.flying))
	g.pass(5 * time.Second)
	equal(g.t, "writes in flight after a wait", n, len(g.flying))
}

// wantNextWriteAfter checks that no write begins sooner, and that one does then.
func (g *rig) wantNextWriteAfter(wait time.Duration) {
	g.t.Helper()
	began := g.clock.Now()
	for len(g.flying) == 0 && g.clock.Since(began) <= wait {
		g.pass(sweep)
	}
	equal(g.t, "the wait for the next write", wait, g.clock.Since(began))
}

// wantReports checks what was reported since the last call.
func (g *rig) wantReports(want ...string) {
	g.t.Helper()
	equal(g.t, "reports", want, g.reports)
	g.reports = nil
}
