package placement_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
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
type world struct{ placement.Input }

// newWorld has one shard for each role, the default policy, and placeholder adopted.
func newWorld(roles ...placement.Role) *world {
	w := &world{Input: placement.Input{
		Scope: &placement.Scope{
			Policy:        placement.Policy{AdoptKeys: []string{placeholder}, Threshold: placement.DefaultThreshold},
			FluxNamespace: "flux-system",
		},
		MainWatches: func(key string) bool { return key == "" },
		Rebalance:   true,
	}}
	for i, role := range roles {
		w.Shards = append(w.Shards, placement.Shard{Key: shard.Key(i), Role: role, Why: placement.Shrink})
	}
	return w
}

func open(n int) []placement.Role { return slices.Repeat([]placement.Role{placement.Open}, n) }

// add creates a release, which the caller may still change.
func (w *world) add(namespace, key string) *release.Release {
	r := &release.Release{
		ID:        release.ID{Namespace: namespace, Name: fmt.Sprintf("r%03d", len(w.Releases))},
		Placement: release.Placement{Key: key, Target: namespace},
	}
	w.Releases = append(w.Releases, r)
	return r
}

// fill adds namespaces of size releases each under a key.
func (w *world) fill(key string, namespaces, size int) {
	for range namespaces {
		namespace := fmt.Sprintf("ns%03d", len(w.Releases))
		for range size {
			w.add(namespace, key)
		}
	}
}

func (w *world) plan() *placement.Plan { return placement.Compute(&w.Input) }

// apply makes moves as the operator does, and keeps the plan's claims. It keeps
// no intents, as a restart does not.
func (w *world) apply(plan *placement.Plan, moves []placement.Move) {
	var now int64
	for _, r := range w.Releases {
		now = max(now, r.KeyWritten+1)
	}
	for _, m := range moves {
		next := *m.Release
		next.Key, next.DeclaredBy, next.KeyWritten = m.To, "", now
		w.Releases[slices.Index(w.Releases, m.Release)] = &next
	}
	w.Scope.Claimed = map[release.ID]bool{}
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
	for _, r := range w.Releases {
		counts[r.Key]++
	}
	return counts
}

func (w *world) has(key string, role placement.Role) bool {
	return slices.ContainsFunc(w.Shards, func(s placement.Shard) bool { return s.Key == key && s.Role == role })
}

// describe spells each move as "name from>to reason".
func describe(moves []placement.Move) []string {
	var lines []string
	for _, m := range moves {
		lines = append(lines, fmt.Sprintf("%s %s>%s %s", m.Release.Name, m.Release.Key, m.To, m.Reason))
	}
	return lines
}
