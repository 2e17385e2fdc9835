// Package autoscale chooses how many shards are wanted.
package autoscale

import (
	"fmt"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
)

// Limits are how --shards=auto chooses the count.
type Limits struct {
	Min, Max int
	// PerShard is how many objects a shard should have at most.
	PerShard int
	// ShrinkAfter is for how long one shard fewer must have been enough.
	ShrinkAfter time.Duration
}

// Demand is what the count is chosen by.
type Demand struct {
	Objects, Groups int
	// Starved means that a group has work waiting and every shard is saturated.
	Starved bool
	// Pressed means that some shard is saturated, or was choked lately.
	Pressed bool
}

// Scaler chooses the shard count. It grows at once and shrinks one shard at a time.
type Scaler struct {
	// Auto is nil for a count that is fixed.
	Auto                   *Limits
	Count                  int
	starvedAt, sufficingAt time.Time
}

// starvedFor is how long work must wait on saturated shards before one is added.
const starvedFor = 30 * time.Second

// Defaults are those of the flags.
var Defaults = Limits{Min: 1, Max: 16, PerShard: 100, ShrinkAfter: 30 * time.Minute}

func (a Limits) clamp(n, groups int) int { return max(min(n, groups, a.Max), a.Min) }

// Needed is the count that the number of objects calls for.
func (a Limits) Needed(objects, groups int) int {
	return a.clamp((objects+a.PerShard-1)/a.PerShard, groups)
}

// Next updates Count, and returns why if it changed.
func (sc *Scaler) Next(now time.Time, say events.Words, d Demand) string {
	needed := sc.Auto.Needed(d.Objects, d.Groups)
	// A quarter of headroom keeps a fleet near a boundary from going up and down.
	ample := sc.Auto.Needed(d.Objects*5/4, d.Groups)
	if !d.Starved || sc.starvedAt.IsZero() {
		sc.starvedAt = now
	}
	if ample >= sc.Count || d.Pressed && sc.Count <= d.Groups || sc.sufficingAt.IsZero() {
		sc.sufficingAt = now
	}
	var why string
	switch {
	case needed > sc.Count:
		sc.Count, why = needed, say.Sprintf("%d {object}s at %d a shard", d.Objects, sc.Auto.PerShard)
	case now.Sub(sc.starvedAt) >= starvedFor && sc.Auto.clamp(sc.Count+1, d.Groups) > sc.Count:
		sc.Count, why = sc.Count+1, "work has been waiting while every shard is saturated"
	case ample < sc.Count && now.Sub(sc.sufficingAt) >= sc.Auto.ShrinkAfter && now.After(sc.sufficingAt):
		sc.Count, why = sc.Count-1, fmt.Sprintf("fewer have been enough for %s", sc.Auto.ShrinkAfter)
	default:
		return ""
	}
	sc.starvedAt, sc.sufficingAt = now, now
	return why
}

// Choose returns the count, given the last step's inventory and demand. It stands while the operator does not shard.
func (sc *Scaler) Choose(now time.Time, last *inventory.Inventory, d Demand) (_ int, said []events.Event) {
	if before := sc.Count; sc.Auto != nil && last.Main != nil && (last.Settings.Preview || !last.Blocked && !last.Paused && !last.Drained) {
		if why := sc.Next(now, last.Say, d); why != "" {
			said = append(said, last.Say.ShardsResized(last.Main.Deployment, last.Pool().Name(), before, sc.Count, why))
		}
		if sc.Count == 1 && d.Groups > 1 {
			said = append(said, last.Say.OneShard(last.Main.Deployment, last.Pool().Name()))
		}
	}
	return sc.Count, said
}
