// Package autoscale chooses how many shards are wanted in a pool whose count is auto.
package autoscale

import (
	"fmt"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/timing"
)

// Limits are how the count is chosen.
type Limits struct {
	Min, Max int
	// PerShard is how many objects a shard should have at most.
	PerShard int
	// ShrinkAfter is for how long one shard fewer must have been enough.
	ShrinkAfter time.Duration
}

// Defaults are those of the flags.
var Defaults = Limits{Min: 1, Max: 16, PerShard: 100, ShrinkAfter: 30 * time.Minute}

func (l Limits) clamp(count, groups int) int { return max(min(count, groups, l.Max), l.Min) }

// Needed returns the count that a number of objects calls for.
func (l Limits) Needed(objects, groups int) int {
	return l.clamp((objects+l.PerShard-1)/l.PerShard, groups)
}

// Demand is what the count is chosen by.
type Demand struct {
	Objects, Groups int
	// Starved means that a group has work waiting and every shard is saturated.
	Starved bool
	// Pressed means that some shard is saturated, or was blocked lately.
	Pressed bool
}

// Memory is the count, and for how long the demand has called for another.
type Memory struct {
	Count                     int
	starvedSince, enoughSince time.Time
}

// Next updates Count, and returns why if it changed. It grows at once and shrinks one shard at a time.
func (m *Memory) Next(now time.Time, limits Limits, say events.Words, d Demand) string {
	needed := limits.Needed(d.Objects, d.Groups)
	// A quarter of headroom keeps a fleet near a boundary from going up and down.
	ample := limits.Needed(d.Objects*5/4, d.Groups)
	if !d.Starved || m.starvedSince.IsZero() {
		m.starvedSince = now
	}
	if ample >= m.Count || d.Pressed && m.Count <= d.Groups || m.enoughSince.IsZero() {
		m.enoughSince = now
	}

	var why string
	switch {
	case needed > m.Count:
		m.Count = needed
		why = say.Sprintf("%d {object}s at %d a shard", d.Objects, limits.PerShard)
	case now.Sub(m.starvedSince) >= timing.Lasting && limits.clamp(m.Count+1, d.Groups) > m.Count:
		m.Count++
		why = "work has been waiting while every shard is saturated"
	case now.After(m.enoughSince) && now.Sub(m.enoughSince) >= limits.ShrinkAfter:
		m.Count--
		why = fmt.Sprintf("fewer have been enough for %s", limits.ShrinkAfter)
	default:
		return ""
	}
	m.starvedSince = now
	m.enoughSince = now
	return why
}

// Choose updates the Count that a pool has from the next decision on. The count stands while the operator does not shard.
func (m *Memory) Choose(now time.Time, limits Limits, inv *inventory.Inventory, pool *shards.Pool, d Demand) []events.Event {
	shardsNow := !pool.Blocked && pool.Allowed.Has(shards.Delete) && !inv.Drained
	if inv.Main == nil || !shardsNow && !inv.Settings.Preview {
		return nil
	}
	var said []events.Event
	before := m.Count
	if why := m.Next(now, limits, inv.Say, d); why != "" {
		said = append(said, inv.Say.ShardsResized(inv.Main.Deployment, pool.Name.Name(), before, m.Count, why))
	}
	if m.Count == 1 && d.Groups > 1 {
		said = append(said, inv.Say.OneShard(inv.Main.Deployment, pool.Name.Name()))
	}
	return said
}
