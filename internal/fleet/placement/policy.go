package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// DefaultThreshold is the spread, as a share of the mean load, that starts a rebalance.
const DefaultThreshold = 0.25

// Policy is what the user chose.
type Policy struct {
	GroupBy GroupBy
	// NamespaceSelector and ObjectSelector narrow the scope. Nil selects everything.
	NamespaceSelector, ObjectSelector labels.Selector
	// AdoptKeys are placeholder keys that mean "place me".
	AdoptKeys []string
	// Pins maps a group or a namespace to the key of its shard.
	Pins      map[string]string
	Threshold float64
	// Rules are those of the named pools, in order.
	Rules []Rule
}

// GroupBy says which objects stay together. Its zero value is by namespace.
type GroupBy struct {
	// Profile, if set, makes the groups.
	Profile *Profile
	// Apart is a namespace that makes no group: each of its objects is one.
	Apart string
	kind  string
	label string
}

const (
	byRelease = "release"
	byLabel   = "label"
	byCluster = "cluster"
)

// ParseGroupBy reads the value of --group-by.
func ParseGroupBy(text string, profiles ...*Profile) (GroupBy, error) {
	if name, ok := strings.CutPrefix(text, "label:"); ok {
		if problems := validation.IsQualifiedName(name); len(problems) > 0 {
			return GroupBy{}, fmt.Errorf("%q is not a label name: write one such as label:example.com/team", name)
		}
		if name == object.KeyLabel {
			return GroupBy{}, fmt.Errorf("%s is the label that flux-sharder writes: group by one of your own", name)
		}
		return GroupBy{kind: byLabel, label: name}, nil
	}
	ways := []string{"namespace", byRelease, byCluster, "label:<key>"}
	for _, p := range profiles {
		ways = append(ways, p.Name)
		if p.Name == text {
			return GroupBy{Profile: p}, nil
		}
	}
	switch text {
	case "namespace":
		return GroupBy{}, nil
	case byCluster:
		return GroupBy{kind: byCluster}, nil
	case byRelease, "kustomization":
		return GroupBy{kind: byRelease}, nil
	default:
		return GroupBy{}, fmt.Errorf("use %s or %s", strings.Join(ways[:len(ways)-1], ", "), ways[len(ways)-1])
	}
}

// Group names the group of an object: "namespace", "namespace/name", "label=value" or a
// cluster's reference. An object that lacks the label, or is for this cluster, is grouped by its namespace.
func (g GroupBy) Group(o *object.Object) string {
	switch {
	case g.Profile != nil:
		return g.Profile.Group(o)
	case g.kind == byRelease:
		return o.String()
	case g.kind == byCluster && o.Cluster != "":
		return o.Cluster
	case g.kind == byLabel:
		if value, ok := o.Labels.Lookup(g.label); ok {
			return g.label + "=" + value
		}
	}
	if o.Namespace == g.Apart {
		return o.String()
	}
	return o.Namespace
}

// Profile is how one distribution groups its objects into tenants, each named after its namespace.
type Profile struct {
	// Name is its value of --group-by.
	Name  string
	Group func(*object.Object) string
	// Excludes takes the place of our own rules of scope. Phrases explain what it returns.
	Excludes func(*object.Object) Exclusion
	Phrases  map[Exclusion]string
	// NoPinsBy is a field manager whose keys are no pins.
	NoPinsBy string
	// NamespaceLabel on each tenant's namespace is kept in step with the tenant's shard.
	NamespaceLabel string
}

// Scope decides which objects are sharded. It is the policy and what the cluster adds to it.
type Scope struct {
	Policy
	FluxNamespace string
	Pools         object.Pools
	// OwnNamespaceOnly is set when the main controller has --watch-all-namespaces=false.
	OwnNamespaceOnly bool
	// Main is what the main controller and its shards select, the key aside. Others are what other controllers do.
	Main       labels.Selector
	Others     []labels.Selector
	Namespaces map[string]snapshot.Namespace
	// Lockdown means that no object is known to be applied with the controller's own rights.
	Lockdown bool
	// NoController means that neither the main controller nor a shard was found, from which Main could be read.
	NoController bool
	// ShardedSince is when the oldest of our shards was created, in Unix seconds by the API server's clock. With none it is never.
	ShardedSince int64
	// Foreign says of each shard's key whether someone else runs it. Unsure means that someone may run any other.
	Foreign map[string]bool
	Unsure  bool
	// Retiring holds the other keys that are ours to empty.
	Retiring map[string]bool
	// Kind is that of the objects. Owners, of any kind, install the Deployments in Flux's namespace.
	Kind   string
	Owners []object.Reference
	// Ties holds the objects that stay with the main controller for the sake of another one.
	Ties map[object.ID]Tie
	// Claimed holds objects that are in scope for a key that they no longer carry.
	Claimed map[object.ID]bool
}

func (s *Scope) hasPins() bool {
	for _, ns := range s.Namespaces {
		if ns.Pin != "" {
			return true
		}
	}
	return len(s.Pins) > 0
}

// PinOf returns the shard that the user asked for on behalf of o and its group, or
// "". A flag outranks an annotation. Unlike a declared key, such a pin gives way
// while its shard takes no work.
func (s *Scope) PinOf(group string, o *object.Object) string {
	if s.GroupBy.Profile != nil && !strings.Contains(group, ":") {
		return cmp.Or(s.Pins[group], strings.TrimSpace(s.Namespaces[group].Pin))
	}
	return cmp.Or(s.Pins[group], s.Pins[o.Namespace], strings.TrimSpace(s.Namespaces[o.Namespace].Pin))
}

// Exclusion says why o is out of scope.
func (s *Scope) Exclusion(o *object.Object) Exclusion {
	switch {
	case s.Disowns(o.Key):
		return ForeignKey
	case s.unwatched(o) != "":
		return s.unwatched(o)
	case s.undecided(o):
		return NamespaceUnknown
	case o.Key == object.MainKey && o.Contested():
		return KeyRemoved
	case s.Adopts(o.Key) || s.Claimed[o.ID]:
		return ""
	default:
		return s.excludes(o)
	}
}

// excludes judges an object as if it had no placeholder key and no claim.
func (s *Scope) excludes(o *object.Object) Exclusion {
	switch {
	case s.GroupBy.Profile != nil:
		return cmp.Or(s.GroupBy.Profile.Excludes(o), s.unselected(o))
	case slices.ContainsFunc(s.Others, func(other labels.Selector) bool { return other.Matches(o.Labels) }):
		return OtherController
	case s.whyEssential(o) != "":
		return s.whyEssential(o)
	case s.Ties[o.ID].Why != "":
		return s.Ties[o.ID].Why
	default:
		return s.unselected(o)
	}
}

func (s *Scope) unselected(o *object.Object) Exclusion {
	if s.ObjectSelector != nil && !s.ObjectSelector.Matches(o.Labels) {
		return NotSelected
	}
	if s.NamespaceSelector == nil {
		return ""
	}
	switch ns, known := s.Namespaces[o.Namespace]; {
	case !known:
		return NamespaceUnknown
	case !s.NamespaceSelector.Matches(ns.Labels):
		return NamespaceLeftOut
	default:
		return ""
	}
}

// needsClaim reports whether an object that is in scope would not be on a shard,
// but for its placeholder key or a claim.
func (s *Scope) needsClaim(o *object.Object) bool {
	return (s.Adopts(o.Key) || s.Claimed[o.ID]) && s.excludes(o) != ""
}
