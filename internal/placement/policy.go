package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// DefaultThreshold is the spread, as a share of the mean load, that starts a rebalance.
const DefaultThreshold = 0.25

// Policy is what the user chose.
type Policy struct {
	GroupBy GroupBy
	// NamespaceSelector and ReleaseSelector narrow the scope. Nil selects everything.
	NamespaceSelector, ReleaseSelector labels.Selector
	// AdoptKeys are placeholder keys that mean "place me".
	AdoptKeys []string
	// Pins maps a group or a namespace to the key of its shard.
	Pins      map[string]string
	Threshold float64
}

// GroupBy says which releases stay together. Its zero value is by namespace.
type GroupBy struct {
	kind  string
	label string
}

const (
	byNamespace = ""
	byRelease   = "release"
	byLabel     = "label"
	byTenant    = "cozystack"
)

// ParseGroupBy reads the value of --group-by.
func ParseGroupBy(text string) (GroupBy, error) {
	if name, ok := strings.CutPrefix(text, "label:"); ok {
		if problems := validation.IsQualifiedName(name); len(problems) > 0 {
			return GroupBy{}, fmt.Errorf("%q is not a label name: write one such as label:example.com/team", name)
		}
		if name == shard.KeyLabel {
			return GroupBy{}, fmt.Errorf("%s is the label that flux-sharder writes: group by one of your own", name)
		}
		return GroupBy{kind: byLabel, label: name}, nil
	}
	switch text {
	case "namespace":
		return GroupBy{}, nil
	case byRelease, byTenant:
		return GroupBy{kind: text}, nil
	default:
		return GroupBy{}, errors.New("use namespace, release, label:<key> or cozystack")
	}
}

func (g GroupBy) String() string {
	switch g.kind {
	case byNamespace:
		return "namespace"
	case byLabel:
		return "label:" + g.label
	default:
		return g.kind
	}
}

// Group names the group of a release: "namespace", "namespace/name" or
// "label=value". A release that lacks the label is grouped by its namespace.
func (g GroupBy) Group(r *release.Release) string {
	switch g.kind {
	case byRelease:
		return r.String()
	case byTenant:
		return tenantOf(r)
	case byLabel:
		if value, ok := r.Labels.Lookup(g.label); ok {
			return g.label + "=" + value
		}
	}
	return r.Namespace
}

// Namespace is what placement reads of a namespace.
type Namespace struct {
	Labels release.Labels
	// Pin is the value of PinAnnotation.
	Pin string
}

// PinAnnotation on a namespace names the shard for its releases.
const PinAnnotation = "flux-sharder/pin"

// Scope decides which releases are sharded. It is the policy and what the cluster adds to it.
type Scope struct {
	Policy
	FluxNamespace string
	// OwnNamespaceOnly is set when the source has --watch-all-namespaces=false.
	OwnNamespaceOnly bool
	// Main is the main controller's selector.
	Main       labels.Selector
	Namespaces map[string]Namespace
	// Foreign holds the shard<i> keys that a Deployment of someone else's watches.
	Foreign map[string]bool
	// Retiring holds the other keys that are ours to empty.
	Retiring map[string]bool
	// Claimed holds releases that are in scope for a key that they no longer carry.
	Claimed map[release.ID]bool
}

// Adopts reports whether key is a placeholder.
func (s *Scope) Adopts(key string) bool {
	return key != "" && slices.Contains(s.AdoptKeys, key)
}

// Owns reports whether key is that of one of our shards, be there such a shard or
// not, or of one that we retire.
func (s *Scope) Owns(key string) bool {
	_, ok := shard.Index(key)
	return ok && !s.Foreign[key] || !ok && s.Retiring[key] && !s.Adopts(key)
}

// Disowns reports whether key is someone else's: set, and neither ours nor a placeholder.
func (s *Scope) Disowns(key string) bool {
	return key != "" && !s.Adopts(key) && !s.Owns(key)
}

// Pinned reports whether something keeps declaring the release's key, so that
// changing it would start a fight.
func (s *Scope) Pinned(r *release.Release) bool {
	// Cozystack's webhook turned its charts' placeholder into a shard's key after
	// helm-controller had been recorded as the writer.
	if r.DeclaredBy == release.HelmManager && s.GroupBy.Cozystack() {
		return false
	}
	return r.DeclaredBy != "" && !s.Adopts(r.Key)
}

func (s *Scope) hasPins() bool {
	for _, ns := range s.Namespaces {
		if ns.Pin != "" {
			return true
		}
	}
	return len(s.Pins) > 0
}

// PinOf returns the shard that the user asked for on behalf of r and its group, or
// "". A flag outranks an annotation. Unlike a declared key, such a pin gives way
// while its shard takes no work.
func (s *Scope) PinOf(group string, r *release.Release) string {
	if s.GroupBy.Cozystack() {
		return cmp.Or(s.Pins[group], strings.TrimSpace(s.Namespaces[group].Pin))
	}
	return cmp.Or(s.Pins[group], s.Pins[r.Namespace], strings.TrimSpace(s.Namespaces[r.Namespace].Pin))
}

// Exclusion says why r is out of scope.
func (s *Scope) Exclusion(r *release.Release) Exclusion {
	switch {
	case s.Disowns(r.Key):
		return ForeignKey
	case s.OwnNamespaceOnly && r.Namespace != s.FluxNamespace:
		return OtherNamespace
	case s.Adopts(r.Key) || s.Claimed[r.ID]:
		return ""
	default:
		return s.excludes(r)
	}
}

// excludes judges a release as if it had no placeholder key and no claim.
func (s *Scope) excludes(r *release.Release) Exclusion {
	switch {
	case s.GroupBy.Cozystack():
		return s.cozystackExcludes(r)
	case s.Main != nil && !s.Main.Matches(r.Labels):
		return NotMains
	case r.Target == metav1.NamespaceSystem || r.Target == s.FluxNamespace:
		// The main controller may be the only one that works without the pod network.
		return System
	case r.Sharder:
		return OwnRelease
	default:
		return s.unselected(r)
	}
}

func (s *Scope) unselected(r *release.Release) Exclusion {
	if s.ReleaseSelector != nil && !s.ReleaseSelector.Matches(r.Labels) {
		return NotSelected
	}
	if s.NamespaceSelector == nil {
		return ""
	}
	switch ns, known := s.Namespaces[r.Namespace]; {
	case !known:
		return NamespaceUnknown
	case !s.NamespaceSelector.Matches(ns.Labels):
		return NamespaceLeftOut
	default:
		return ""
	}
}

// needsClaim reports whether a release that is in scope would not be on a shard,
// but for its placeholder key or a claim.
func (s *Scope) needsClaim(r *release.Release) bool {
	return (s.Adopts(r.Key) || s.Claimed[r.ID]) && s.excludes(r) != ""
}
