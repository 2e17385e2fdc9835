package placement_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

func TestMain(m *testing.M) {
	// An explicit -rapid.seed still wins, as flags are parsed after this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

const (
	placeholder = "tenants"
	git         = "kustomize-controller"
)

// These are the statuses that placement tells apart.
var (
	live     = shards.Status{State: shards.Live}
	draining = shards.Status{State: shards.Draining, MoveReason: handover.Shrink}
	starting = shards.Status{State: shards.Pending, Expected: true}
	onHold   = shards.Status{State: shards.Pending}
)

// world builds a planner's input.
type world struct{ placement.Problem }

// newWorld has one shard for each status, the default policy, and placeholder adopted.
func newWorld(statuses ...shards.Status) *world {
	w := &world{Problem: placement.Problem{
		Scope: &placement.Scope{
			Policy:        placement.Policy{AdoptKeys: []string{placeholder}, Threshold: placement.DefaultThreshold},
			FluxNamespace: "flux-system",
		},
		MainWatches: func(key string) bool { return key == "" },
		Rebalance:   map[object.Pool]bool{object.DefaultPool: true}, ToMain: map[object.Pool]handover.Reason{},
	}}
	for i, status := range statuses {
		w.Shards = append(w.Shards, &shards.Shard{
			Key:      object.DefaultPool.Key(i),
			Workload: shards.Workload{Ownership: shards.Owned},
			Status:   status,
		})
	}
	return w
}

func open(n int) []shards.Status { return slices.Repeat([]shards.Status{live}, n) }

// add creates a release, which the caller may still change.
func (w *world) add(namespace, key string) *object.Object {
	r := &object.Object{
		ID:        object.ID{Namespace: namespace, Name: fmt.Sprintf("r%03d", len(w.Objects))},
		Placement: object.Placement{Key: key, Target: namespace},
	}
	w.Objects = append(w.Objects, r)
	return r
}

// fill adds namespaces of size releases each under a key.
func (w *world) fill(key string, namespaces, size int) {
	for range namespaces {
		namespace := fmt.Sprintf("ns%03d", len(w.Objects))
		for range size {
			w.add(namespace, key)
		}
	}
}

func (w *world) plan() *placement.Plan { return placement.Compute(&w.Problem) }

// apply makes moves as the operator does, and keeps the plan's claims. It keeps
// no intents, as a restart does not.
func (w *world) apply(plan *placement.Plan, moves []handover.Move) {
	var now int64
	for _, r := range w.Objects {
		now = max(now, r.KeyWritten+1)
	}
	for _, m := range moves {
		next := *m.Object
		next.Key, next.DeclaredBy, next.KeyWritten = m.To, "", now
		w.Objects[slices.Index(w.Objects, m.Object)] = &next
	}
	w.Scope.Claimed = map[object.ID]bool{}
	for _, id := range plan.Claims {
		w.Scope.Claimed[id] = true
	}
}

// settle makes a plan and all its moves.
func (w *world) settle() *placement.Plan {
	plan := w.plan()
	w.apply(plan, plan.Moves)
	return plan
}

// admitter places new objects after a plan, and keeps count of them as the operator does.
type admitter struct {
	result *placement.Result
	since  placement.SincePlan
}

func (w *world) admitter(plan *placement.Plan) *admitter {
	return &admitter{
		result: &placement.Result{Plan: *plan, Scope: w.Scope},
		since:  placement.SincePlan{Namespaces: w.Scope.Namespaces, Homes: map[string]string{}, Objects: map[string]int{}},
	}
}

func (a *admitter) admit(o *object.Object) (handover.Move, bool) {
	move, ok := a.result.Admit(o, a.since)
	if !ok {
		return move, false
	}
	a.since.Objects[move.To]++
	if a.result.Homes[move.Group] == "" {
		a.since.Homes[move.Group] = move.To
	}
	return move, true
}

// counts is the number of releases by key.
func (w *world) counts() map[string]int {
	counts := map[string]int{}
	for _, r := range w.Objects {
		counts[r.Key]++
	}
	return counts
}

func (w *world) has(key string, status shards.Status) bool {
	return slices.ContainsFunc(w.Shards, func(s *shards.Shard) bool { return s.Key == key && s.Status == status })
}

// describe spells each move as "name from>to reason".
func describe(moves []handover.Move) []string {
	var lines []string
	for _, m := range moves {
		lines = append(lines, fmt.Sprintf("%s %s>%s %s", m.Object.Name, m.Object.Key, m.To, m.Reason))
	}
	return lines
}
