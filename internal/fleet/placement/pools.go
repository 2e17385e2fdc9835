package placement

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Rule says which objects a named pool takes, and how it groups them. A nil selector selects everything.
type Rule struct {
	Pool                object.Pool
	Namespaces, Objects labels.Selector
	GroupBy             GroupBy
}

// String says what the rule asks, for people.
func (r *Rule) String() string {
	var terms []string
	if r.Namespaces != nil {
		terms = append(terms, "namespaceSelector "+strconv.Quote(r.Namespaces.String()))
	}
	if r.Objects != nil {
		terms = append(terms, "selector "+strconv.Quote(r.Objects.String()))
	}
	return strings.Join(terms, " and ")
}

// RuleOf returns the first rule that takes an object, or nil if the default pool does.
func (s *Scope) RuleOf(o *object.Object) *Rule {
	if len(s.Rules) == 0 {
		return nil
	}
	return s.firstRule(o, s.poolNamespace(o))
}

func (s *Scope) firstRule(o *object.Object, namespace string) *Rule {
	var ofNamespace labels.Labels = s.Namespaces[namespace].Labels
	for i := range s.Rules {
		r := &s.Rules[i]
		if r.Objects != nil && !r.Objects.Matches(o.Labels) {
			continue
		}
		if r.Namespaces == nil || r.Namespaces.Matches(ofNamespace) {
			return r
		}
	}
	return nil
}

// poolNamespace returns the namespace whose labels choose an object's pool. That is its own, except for an object
// in Flux's namespace whose target is selected by a pool. Only the platform writes those, so no tenant can choose this way.
func (s *Scope) poolNamespace(o *object.Object) string {
	if o.Namespace != s.FluxNamespace {
		return o.Namespace
	}
	if _, exists := s.Namespaces[o.Target]; !exists {
		return o.Namespace
	}
	if r := s.firstRule(o, o.Target); r == nil || r.Namespaces == nil {
		return o.Namespace
	}
	return o.Target
}

// PoolOf returns the pool that an object belongs to.
func (s *Scope) PoolOf(o *object.Object) object.Pool {
	if r := s.RuleOf(o); r != nil {
		return r.Pool
	}
	return object.DefaultPool
}

// Group names the group of an object. In a named pool that starts with the pool's name and a colon.
func (s *Scope) Group(o *object.Object) string {
	r := s.RuleOf(o)
	if r == nil {
		return s.GroupBy.Group(o)
	}
	group := r.GroupBy.Group(o)
	if group == o.Namespace {
		group = s.poolNamespace(o)
	}
	return r.Pool.Name() + ":" + group
}

// undecided reports whether an object's pool depends on a namespace that has not been seen yet.
func (s *Scope) undecided(o *object.Object) bool {
	if len(s.Rules) == 0 {
		return false
	}
	_, known := s.Namespaces[o.Namespace]
	return !known && slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Namespaces != nil })
}

// within returns the bins of one pool, which lie together.
func within(bins []bin, pool object.Pool) []bin {
	from := slices.IndexFunc(bins, func(b bin) bool { return b.pool == pool })
	if from < 0 {
		return nil
	}
	to := from
	for to < len(bins) && bins[to].pool == pool {
		to++
	}
	return bins[from:to]
}

// elsewhere stands for a shard of another pool than an object's.
var elsewhere = &bin{Shard: &shards.Shard{Status: shards.Status{State: shards.Draining, MoveReason: handover.Repool}}}
