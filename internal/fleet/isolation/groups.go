package isolation

import (
	"math"
	"time"

	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/timing"
)

const (
	// hogShare is the share of a shard's workers from which on a group hogs them.
	hogShare = 0.5
	// negligibleShare is the average share below which a group is forgotten.
	negligibleShare = 0.005
)

// groupHistory is what one group has been doing.
type groupHistory struct {
	// held is its share of a shard's workers as of the last look, and share the average of that over time.
	held, share float64
	// hogSince is zero unless it hogs now. lastHogged is when it last did, and lastNoisy when it had last done so for long.
	hogSince, lastHogged, lastNoisy time.Time
	// moved is when it was last sent away from a saturated shard.
	moved time.Time
}

func (m *Memory) observeGroups(now time.Time, work map[string]survey.Work) map[string]Conduct {
	if m.groups == nil {
		m.groups = map[string]groupHistory{}
	}
	conduct := make(map[string]Conduct, len(work))
	for name, w := range work {
		conduct[name] = Conduct{Waiting: w.Waiting, Wanted: w.Wanted, Anchored: w.Active}
		if _, known := m.groups[name]; !known && w.Held > 0 {
			m.groups[name] = groupHistory{}
		}
	}
	weight := 1 - math.Exp(-now.Sub(m.measured).Seconds()/timing.Averaging.Seconds())
	for name, history := range m.groups {
		history.observe(now, work[name].Held, weight)
		c := history.judge(now, conduct[name])
		conduct[name] = c
		m.groups[name] = history
		if history.held == 0 && history.share < negligibleShare && !c.Settled && !c.Anchored {
			delete(m.groups, name)
		}
	}
	return conduct
}

// observe records the share of workers that a group holds. weight is what the time since the last look counts in the average.
func (h *groupHistory) observe(now time.Time, held, weight float64) {
	h.share += (h.held - h.share) * weight
	h.held = min(held, 1)
	h.hogSince = since(h.hogSince, now, held >= hogShare)
	if h.hogSince.IsZero() {
		return
	}
	h.lastHogged = now
	if now.Sub(h.hogSince) >= timing.Lasting {
		h.lastNoisy = now
	}
}

// judge adds a group's past to what it does now.
func (h *groupHistory) judge(now time.Time, c Conduct) Conduct {
	noisy := now.Sub(h.lastNoisy) < timing.Cooldown
	// A shard's last answer may still count the workers that this group has just let go.
	justHogged := now.Sub(h.lastHogged) < timing.Noticeable
	c.Share = h.share
	c.Anchored = c.Anchored || justHogged || noisy || now.Sub(h.moved) < timing.Lasting
	c.Settled = !h.hogSince.IsZero() || noisy || now.Sub(h.moved) < timing.Cooldown
	return c
}

// Moved starts the cooldown of the groups that were sent away from a saturated shard.
func (m *Memory) Moved(now time.Time, groups ...string) {
	for _, group := range groups {
		history := m.groups[group]
		history.moved = now
		m.groups[group] = history
	}
}
