package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
)

// Text is the status for people: a verdict, what needs attention, and one table of all controllers.
func (all *Statuses) Text() string {
	p := all.page(all.now)
	if all.Style.Colour {
		return p.coloured()
	}
	return p.String()
}

// Ageless returns the text without what changes as time passes.
func (all *Statuses) Ageless() string { return all.page(time.Time{}).String() }

// page gives times and no ages if now is zero.
func (all *Statuses) page(now time.Time) *page {
	p := newPage()
	attention := all.attention()
	all.verdict(p, attention)
	for _, s := range all.All {
		s.rollouts(p)
	}
	p.events("Needs attention:", attention)
	all.table(p, now)
	p.unread("Not read:", all.Unread)
	if all.Style.Wide {
		for _, s := range all.All {
			s.details(p)
		}
	}
	return p
}

func (all *Statuses) verdict(p *page, attention []events.Event) {
	counts := map[events.Severity]int{}
	for _, e := range attention {
		counts[e.Severity]++
	}
	word := "Healthy"
	tint := green
	switch {
	case all.Failing() != nil || counts[events.Error] > 0:
		word = "Failing"
		tint = red
	case counts[events.Warning] > 0:
		word = "Degraded"
		tint = yellow
	case len(all.Unread) > 0:
		word = "Healthy, as far as it was read"
		tint = plain
	}
	var parts []string
	for _, s := range all.All {
		parts = append(parts, s.summary())
	}
	p.linef("%s: %s%s", word, strings.Join(parts, "; "), all.All[0].halt())
	p.tint(tint)
}

func (s *Status) summary() string {
	text := plural(s.Releases, s.say.Object) + " for " + plural(s.ShardsWanted, "shard")
	if s.ShardsWanted == 0 {
		text = plural(s.Releases, s.say.Object) + ", not sharded"
	}
	if s.PendingMoves > 0 {
		text += ", " + plural(s.PendingMoves, "move") + " pending"
	}
	return text
}

// halt names a pause and a drain, which hold for every kind.
func (s *Status) halt() string {
	text := ""
	if s.Paused {
		text += " (PAUSED)"
	}
	if s.Drained {
		text += " (DRAINED)"
	}
	return text
}

func (s *Status) rollouts(p *page) {
	if s.Rollout != nil {
		p.linef("Rollout of %s: %s", s.say.Program, s.Rollout.text())
	}
	for _, pool := range s.Pools {
		if pool.Rollout != nil && pool.Name != object.DefaultPool.Name() {
			p.linef("Rollout of %s in pool %s: %s", s.say.Program, pool.Name, pool.Rollout.text())
		}
	}
}

func (r *Rollout) text() string {
	text := fmt.Sprintf("%d of %s at revision %s", r.Done, plural(r.Total, "shard"), r.Revision)
	switch {
	case r.Halted:
		return text + "; halted"
	case r.OnTrial != "":
		return text + "; " + r.OnTrial + " is on trial"
	case r.Waiting != "":
		return text + "; waiting for " + r.Waiting + " to be idle"
	default:
		return text
	}
}

// table names each controller as the commands take it.
func (all *Statuses) table(p *page, now time.Time) {
	rows := shardTable{page: p, wide: all.Style.Wide, now: now}
	for _, s := range all.All {
		for _, r := range s.Shards {
			rows.add(s.say.Shard(r.Shard), r)
		}
	}
	if all.Sources != nil {
		for _, r := range all.Sources.Controllers {
			rows.addSource(r)
		}
	}
}

// details are what -o wide adds for one kind.
func (s *Status) details(p *page) {
	p.heading(fmt.Sprintf("%ss in scope: %d, in %s", s.say.Kind, s.Releases, plural(s.Groups, "group")))
	p.main(s.Main)
	if o := s.Operator; o != nil {
		p.linef("Operator: version %s, leader %s", cmp.Or(o.Version, unknown), cmp.Or(o.Leader, "not elected"))
	}
	if s.Uneven != "" {
		p.linef("The load is uneven, but %s.", s.Uneven)
	}
	p.pools(s.say, s.Pools)
	p.outOfScope(s.say, s.OutOfScope)
}
