package simulation

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/object"
)

// This file states what must stay with the main controller, as docs/design.md has it. It
// goes by the documents alone, and uses nothing that the product has made of them.

const systemNamespace = "kube-system"

// reach is how far an object that stays keeps what it needs.
type reach int

const (
	// nowhere is that of an object which does not stay.
	nowhere reach = iota
	ownNamespace
	// beyond reaches the default pool too, and from an object of the platform every pool.
	beyond
)

func (o *item) essential() bool { return !o.needed.IsZero() }

func (o *item) appliesFlux() bool {
	return o.current != nil && slices.ContainsFunc(o.current.document.inventory(), func(id string) bool { return slices.Contains(essentialIDs, id) })
}

// aimsAtSystem reports whether the spec names kube-system, or Flux's namespace while no inventory says more.
func (o *item) aimsAtSystem() bool {
	d := &o.current.document
	return d.target == systemNamespace || d.target == fluxNamespace && d.kustomization.Inventory == nil
}

func (o *item) ofPlatform() bool { return o.current.Namespace == fluxNamespace }

// ownReach is that of an object for its own sake.
func (o *item) ownReach() reach {
	switch {
	case o.current == nil:
		return nowhere
	case o.appliesFlux(), o.aimsAtSystem() && o.ofPlatform():
		return beyond
	case o.aimsAtSystem():
		return ownNamespace
	default:
		return nowhere
	}
}

// applies reports whether an object's inventory lists another one.
func (o *item) applies(child *item) bool {
	return slices.Contains(o.current.document.inventory(), child.inventoryID)
}

// keeps reports whether an object that stays with some reach keeps another one.
func (l layout) keeps(from *item, far reach, to *item) bool {
	depends := slices.Contains(from.current.document.dependsOn, to.current.ID)
	switch {
	case !depends && !to.applies(from):
		return false
	case from.current.Namespace == to.current.Namespace:
		return true
	case far < beyond:
		return false
	default:
		return from.ofPlatform() || l.poolOf(to.current).name == object.DefaultPool
	}
}

// staying returns the objects that stay while the pools are laid out in one way.
func (w *world) staying(l layout) map[*item]reach {
	staying := map[*item]reach{}
	var stay func(*item, reach)
	stay = func(o *item, far reach) {
		if far <= staying[o] {
			return
		}
		staying[o] = far
		for _, other := range w.objects {
			if other.current != nil && l.keeps(o, far, other) {
				stay(other, far)
			}
		}
	}
	for _, o := range w.objects {
		stay(o, o.ownReach())
	}
	return staying
}

func (w *world) noteEssentials() {
	staying := w.staying(w.layout)
	for _, o := range w.objects {
		if staying[o] == nowhere {
			o.needed = time.Time{}
			continue
		}
		o.needed = cmp.Or(o.needed, w.now)
		o.wasNeeded = true
	}
	for _, l := range w.former {
		for o := range w.staying(l) {
			o.wasNeeded = true
		}
	}
}

// respec changes the spec of an object.
func (w *world) respec(index int, change func(*document)) {
	w.update(index, func(r *document) {
		r.changeValues()
		change(r)
	})
	w.noteEssentials()
}

// entangle lets an object depend on an earlier one, aim at a system namespace, or apply to one.
func (w *world) entangle() {
	index := 1 + w.rng.IntN(len(w.objects)-1)
	id := w.objects[index].current.ID
	switch n := w.rng.IntN(5); {
	case n < 3:
		other := w.objects[w.rng.IntN(index)].current.ID
		w.logf("user lets %s depend on %s", id, other)
		w.respec(index, func(r *document) { r.dependsOn = []object.ID{other} })
	case n == 3 && w.model == (kustomizeController{}):
		w.push(index, w.essentialManifest())
	default:
		target := []string{"", systemNamespace, systemNamespace, fluxNamespace}[w.rng.IntN(4)]
		w.logf("user gives %s the target %q", id, target)
		w.respec(index, func(r *document) { r.target = target })
	}
}

func TestWhatStaysOnMainKeepsWhatItNeedsAndNothingElse(t *testing.T) {
	simulate(t, 6, func(w *world) {
		w.noDeletions = true
		w.populate(1)
		w.divide()
		for range 3 {
			for range 4 {
				w.entangle()
			}
			w.settle(1)
		}
	})
}
