package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
)

// Roster is what status prints for one controller: its row, and who is on it.
type Roster struct {
	Kind string `json:"kind"`
	Row
	// Takes is the rule of its pool, if there are several.
	Takes string `json:"takes,omitempty"`
	// ByGroup has the busiest first, and then the largest.
	ByGroup []Share  `json:"byGroup"`
	Objects []Member `json:"objects"`
	say     events.Words
	now     time.Time
}

// Share is what one group has on a shard. What is not sharded has no group.
type Share struct {
	Group    string `json:"group"`
	Releases int    `json:"releases"`
	Busy     int    `json:"busy"`
	Leaving  int    `json:"leaving"`
}

// NewRoster lists who has a key, which is "" for the main controller. It fails if neither a controller nor an object has it.
func NewRoster(d *fleet.Decision, key string) (*Roster, error) {
	v := newView(d, &Live{})
	s := &Roster{Kind: v.say.Kind, Objects: v.members(func(o *object.Object) bool { return o.Key == key }), say: v.say, now: v.Now}
	s.ByGroup = shares(s.Objects)
	rows := v.rows()
	switch i := slices.IndexFunc(rows, func(r Row) bool { return r.Shard == object.Where(key) }); {
	case i >= 0:
		s.Row = rows[i]
	case len(s.Objects) > 0:
		s.Row = Row{Shard: object.Where(key), State: "Absent", Groups: len(s.ByGroup), Releases: len(s.Objects)}
	default:
		return nil, fmt.Errorf("there is no %s of %s in namespace %s: flux-sharder status lists the shards",
			Line(object.Where(key)), v.say.Program, v.Settings.Namespace)
	}
	if s.Pool != "" && len(v.Inventory.Pools) > 1 {
		s.Takes = v.takes(object.PoolOf(key))
	}
	return s, nil
}

func shares(members []Member) []Share {
	all := []Share{}
	index := map[string]int{}
	for _, m := range members {
		if _, seen := index[m.Group]; !seen {
			index[m.Group] = len(all)
			all = append(all, Share{Group: m.Group})
		}
		share := &all[index[m.Group]]
		share.Releases++
		if m.busy && m.Controlled {
			share.Busy++
		}
		if m.MovesTo != "" {
			share.Leaving++
		}
	}
	slices.SortFunc(all, func(a, b Share) int {
		return cmp.Or(b.Busy-a.Busy, b.Releases-a.Releases, cmp.Compare(a.Group, b.Group))
	})
	return all
}

// Failing returns an error if an object on the shard has no live controller.
func (s *Roster) Failing() error {
	if n := len(slices.DeleteFunc(slices.Clone(s.Objects), func(m Member) bool { return m.Controlled })); n > 0 {
		return withoutController(s.say, n)
	}
	return nil
}

// Text is the shard for people.
func (s *Roster) Text() string {
	p := newPage()
	if s.Takes != "" {
		p.linef("Pool %s takes %s.", s.Pool, s.Takes)
	}
	table := shardTable{page: p, wide: true, now: s.now}
	table.add(s.Shard, s.Row)
	if len(s.ByGroup) > 0 {
		p.row("")
		p.row("GROUP", strings.ToUpper(s.say.Object)+"S", "BUSY", "LEAVING")
	}
	for _, g := range s.ByGroup {
		p.row(cmp.Or(g.Group, "(not sharded)"), g.Releases, g.Busy, g.Leaving)
	}
	p.members(s.say, s.Objects, "GROUP", func(m Member) string { return m.Group })
	return strings.TrimLeft(p.String(), "\n")
}

// Ageless returns the text without what changes as time passes.
func (s *Roster) Ageless() string {
	ageless := *s
	ageless.now = time.Time{}
	return ageless.Text()
}
