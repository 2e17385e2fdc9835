package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/isolation"
	"flux-sharder/internal/placement"
)

// measurePressure shows the monitor the latest survey.
func (s *step) measurePressure() map[string]placement.Conduct {
	var shards []isolation.Shard
	for _, sh := range s.Shards {
		if sh.Health.Alive && !sh.Foreign {
			a := s.Survey.On(sh.Key)
			shards = append(shards, isolation.Shard{
				Key: sh.Key, Workers: sh.Workers, Busy: a.Busy, Queued: max(a.Waiting, a.stirring-a.Busy), Churning: 2*a.stuck < a.Busy,
			})
		}
	}
	var conduct map[string]placement.Conduct
	s.Survey.Pressure, conduct = s.monitor.Observe(s.now, shards, s.Survey.work)
	s.Survey.work = nil
	return conduct
}

// mayRebalance holds off while any shard's fate is open, as its load would be missing
// from the mean. After a start it also waits until worker time has been measured
// again, unless a shard is new or empty.
func (s *step) mayRebalance() bool {
	const warmUp = 5 * time.Minute
	if s.mode != sound || s.Paused || s.count(placement.Holding) > 0 || s.emptying != "" {
		return false
	}
	return s.now.Sub(s.started) >= warmUp || slices.ContainsFunc(s.Shards, func(sh *Shard) bool {
		return sh.role != placement.Leaving && !sh.Foreign &&
			(s.Survey.On(sh.Key).Releases == 0 || sh.Deployment == nil || s.now.Sub(sh.Deployment.CreationTimestamp.Time) < 2*warmUp)
	})
}

// reportPressure gives one notice for all groups that leave a shard for one reason.
func (s *step) reportPressure() {
	fled, evened := map[string][]string{}, map[string][]string{}
	for _, t := range s.Plan.Transfers {
		if t.Reason == placement.Isolation {
			s.monitor.Fled(s.now, t.Group)
			fled[t.From] = append(fled[t.From], t.Group+" to "+t.To)
		} else {
			evened[t.From] = append(evened[t.From], t.Group+" to "+t.To)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fled)) {
		s.notify(Info, s.Shard(key).Deployment, "NeighboursMoving", fmt.Sprintf("all workers of %s are held: moving %s", key, some(fled[key])), "")
	}
	for _, key := range slices.Sorted(maps.Keys(evened)) {
		s.notify(Info, s.Shard(key).Deployment, "Rebalancing", fmt.Sprintf("%s has more than its share: moving %s", key, some(evened[key])), "")
	}
	if s.Survey.Saturated = s.allSaturated(); s.Survey.Saturated {
		s.notify(Warning, s.Source.Deployment, "AllShardsSaturated",
			"all workers of every shard are held, so no move would help and none is made",
			"raise --shard-concurrent or --shards, or find the stuck releases with flux get helmreleases -A --status-selector ready=unknown")
	}
}

func (s *step) allSaturated() bool {
	return s.count(placement.Open) > 0 &&
		!slices.ContainsFunc(s.Shards, func(sh *Shard) bool { return sh.Accepting() && !s.Survey.Pressure[sh.Key].Saturated })
}

// some lists the first few of many names.
func some(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
