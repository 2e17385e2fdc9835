package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
)

// Groups explains a group or a namespace, over every kind.
type Groups struct {
	Groups []*Group `json:"groups"`
}

// Group is where one belongs, and why. Objects that are not sharded stand together, by their reason and with no name.
type Group struct {
	Kind  string `json:"kind"`
	Group string `json:"group,omitempty"`
	Pool  string `json:"pool,omitempty"`
	Rule  string `json:"rule,omitempty"`
	// Shard is the one that it belongs on, if any.
	Shard      string          `json:"shard,omitempty"`
	ShardState string          `json:"shardState,omitempty"`
	Why        string          `json:"why"`
	LastMove   *fleet.LastMove `json:"lastMove,omitempty"`
	Stays      string          `json:"stays,omitempty"`
	// Objects are those that were asked for, which for a namespace may not be all of the group.
	Objects []Member `json:"objects"`
	say     events.Words
	now     time.Time
}

// Selection picks objects.
type Selection func(*placement.Scope, *object.Object) bool

// InNamespace picks all that a namespace has.
func InNamespace(name string) Selection {
	return func(_ *placement.Scope, o *object.Object) bool { return o.Namespace == name }
}

// InGroup picks a group. Without a pool before it, a name stands for that group of every pool.
func InGroup(name string) Selection {
	return func(s *placement.Scope, o *object.Object) bool {
		group := s.Group(o)
		named := group == name || strings.HasSuffix(group, ":"+name) || object.DefaultPool.Name()+":"+group == name
		return named && s.Exclusion(o) == ""
	}
}

// NewGroups explains the groups of some objects, given a decision for each kind.
func NewGroups(decisions []*fleet.Decision, picks Selection) *Groups {
	all := &Groups{Groups: []*Group{}}
	for _, d := range decisions {
		all.Groups = append(all.Groups, newView(d, &Live{}).groups(picks)...)
	}
	return all
}

// groups explains the groups of the picked objects of one kind, by name.
func (v view) groups(picks Selection) []*Group {
	type identity struct{ group, whyExcluded string }
	var groups []*Group
	found := map[identity]*Group{}
	for _, m := range v.members(func(o *object.Object) bool { return picks(v.Placement.Scope, o) }) {
		id := identity{group: m.Group}
		if m.Group == "" {
			id.whyExcluded = v.whyExcluded(m.object)
		}
		if found[id] == nil {
			found[id] = &Group{Kind: v.say.Kind, Group: m.Group, Pool: m.Pool, Why: id.whyExcluded, say: v.say, now: v.Now}
			groups = append(groups, found[id])
		}
		found[id].Objects = append(found[id].Objects, m)
	}
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(a.Group, b.Group) })
	for _, g := range groups {
		if g.Group != "" {
			v.explainGroup(g)
		}
	}
	return groups
}

func (v view) explainGroup(g *Group) {
	home := v.Placement.Homes[g.Group]
	away := func(m Member) bool { return m.object.Key != home && m.PinnedBy == "" && !m.Suspect }
	// A member that is not yet on the group's shard speaks for the group, or else one that is there.
	i := slices.IndexFunc(g.Objects, away)
	if i < 0 {
		i = max(slices.IndexFunc(g.Objects, func(m Member) bool { return m.object.Key == home }), 0)
	}
	o := g.Objects[i].object
	g.Shard = home
	g.Rule = v.rule(o)
	g.Why = v.whyGroup(o, g.Group)
	g.LastMove = v.lastMove(o)
	if sh := v.Inventory.Shard(home); sh != nil {
		g.ShardState = v.state(sh)
		if o.Key == home {
			g.Stays = v.stays(o, g.Group)
		}
	}
}

// Failing returns an error if any of the objects has no live controller.
func (all *Groups) Failing() error {
	for _, g := range all.Groups {
		if i := slices.IndexFunc(g.Objects, func(m Member) bool { return !m.Controlled }); i >= 0 {
			return fmt.Errorf("%s has no live controller", g.say.Qualified(g.Objects[i].Release))
		}
	}
	return nil
}

// Text is the groups for people.
func (all *Groups) Text() string { return sections(all.Groups, (*Group).text) }

func (g *Group) text() string {
	p := newPage()
	p.field("Group", cmp.Or(g.Group, "none")+" ("+plural(len(g.Objects), g.say.Object)+")")
	p.place(g.Shard, g.ShardState, g.Pool, g.Rule)
	p.field("Why", g.Why)
	p.history(g.LastMove, g.Stays, g.now)
	p.members(g.say, g.Objects, "SHARD", func(m Member) string { return m.Shard })
	return p.String()
}
