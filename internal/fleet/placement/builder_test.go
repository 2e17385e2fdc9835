package placement_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shardstate"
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

// world builds a planner's input.
type world struct{ placement.Problem }

// newWorld has one shard for each role, the default policy, and placeholder adopted.
func newWorld(roles ...shardstate.Role) *world {
	w := &world{Problem: placement.Problem{
		Scope: &placement.Scope{
			Policy:        placement.Policy{AdoptKeys: []string{placeholder}, Threshold: placement.DefaultThreshold},
			FluxNamespace: "flux-system",
		},
		MainWatches: func(key string) bool { return key == "" },
		Rebalance:   map[object.Pool]bool{object.DefaultPool: true}, ToMain: map[object.Pool]handover.Reason{},
	}}
	for i, role := range roles {
		w.Shards = append(w.Shards, placement.Shard{Key: object.DefaultPool.Key(i), Role: role, Why: handover.Shrink})
	}
	return w
}

func open(n int) []shardstate.Role { return slices.Repeat([]shardstate.Role{shardstate.Open}, n) }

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

// counts is the number of releases by key.
func (w *world) counts() map[string]int {
	counts := map[string]int{}
	for _, r := range w.Objects {
		counts[r.Key]++
	}
	return counts
}

func (w *world) has(key string, role shardstate.Role) bool {
	return slices.ContainsFunc(w.Shards, func(s placement.Shard) bool { return s.Key == key && s.Role == role })
}

// describe spells each move as "name from>to reason".
func describe(moves []handover.Move) []string {
	var lines []string
	for _, m := range moves {
		lines = append(lines, fmt.Sprintf("%s %s>%s %s", m.Object.Name, m.Object.Key, m.To, m.Reason))
	}
	return lines
}
