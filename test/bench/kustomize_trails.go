package main

import (
	"slices"
	"strings"
	"sync"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"flux-sharder/test/fixture"
)

// trails follows every version of every Kustomization. It takes nothing from the operator.
type trails struct {
	mu     sync.Mutex
	byName map[string]*trail
}

// trail is what is remembered of one Kustomization.
type trail struct {
	// key is the present one, and home the last that a controller selects.
	key, home string
	moves     int
	// begun and applied have the count of moves when each revision was first named by a reconcile, and first recorded as applied.
	begun, applied map[string]int
}

func (t *trails) see(k *kustomizev1.Kustomization) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name := k.Namespace + "/" + k.Name
	if t.byName[name] == nil {
		t.byName[name] = &trail{begun: map[string]int{}, applied: map[string]int{}}
	}
	r := t.byName[name]
	if r.key = k.Labels[fixture.KeyLabel]; !strings.HasPrefix(r.key, transitPrefix) {
		if r.key != r.home && r.home != "" {
			r.moves++
		}
		r.home = r.key
	}
	if _, seen := r.begun[k.Status.LastAttemptedRevision]; !seen {
		r.begun[k.Status.LastAttemptedRevision] = r.moves
	}
	if _, seen := r.applied[k.Status.LastAppliedRevision]; !seen {
		r.applied[k.Status.LastAppliedRevision] = r.moves
	}
}

// moves counts those from one shard to another.
func (t *trails) moves() (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.byName {
		n += r.moves
	}
	return n
}

// outside returns the Kustomizations that have none of these keys.
func (t *trails) outside(keys []string) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, r := range t.byName {
		if !slices.Contains(keys, r.key) {
			names = append(names, name+" on "+r.key)
		}
	}
	return names
}

// movedAround reports whether a Kustomization moved between the first attempt at a revision and the end of
// the next apply, which should have pruned it. In doubt, it did. Revisions sort in the order of their commits.
func (t *trails) movedAround(name, revision string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, next := t.byName[name], ""
	for later := range r.applied {
		if later > revision && (next == "" || later < next) {
			next = later
		}
	}
	begun, seen := r.begun[revision]
	return !seen || next == "" || r.applied[next] != begun
}
