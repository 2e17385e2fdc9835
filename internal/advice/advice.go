// Package advice says, from measured worker time, whether shards would help, or only more workers. It is pure.
package advice

import (
	"math"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
	"flux-sharder/internal/usage"
)

// A sample says nothing if it is shorter than leastSeconds. One in which nothing is short needs leastReconciles as well.
const (
	leastSeconds    = 10
	leastReconciles = 20
)

// Verdict is what would help. The values are in JSON output and stay as they are.
type Verdict string

// These are the verdicts.
const (
	Unknown Verdict = "unknown" // the sample is too small
	Enough  Verdict = "enough"
	Workers Verdict = "workers"
	Shards  Verdict = "shards"
)

// Advice is for the shards of one pool, or for the main controller while the default pool has none.
type Advice struct {
	Pool    string  `json:"pool"`
	Verdict Verdict `json:"verdict"`
	// ShardsNow is 0 for the main controller. Shards and Workers, in each of them, are what to have.
	ShardsNow  int `json:"shardsNow"`
	WorkersNow int `json:"workersNow"`
	Shards     int `json:"shards"`
	Workers    int `json:"workers"`
	// RequeueDependency is the value to give to the main controller's flag of that name, or "". Shards inherit it.
	RequeueDependency string `json:"requeueDependency,omitempty"`
	// Findings are the reasons, each with its numbers.
	Findings []Finding `json:"findings"`
	NewPools []NewPool `json:"newPools"`
}

// Finding is one thing that was measured, and what follows from it.
type Finding struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Input is one kind's sample.
type Input struct {
	*usage.Summary
	Say events.Words
	// Serial is the action that a process runs for one object at a time, or "".
	Serial string
	// RequeueDependency is after how long the controllers look at a dependency again. It is 0 if that is not known.
	RequeueDependency time.Duration
}

// Advise returns the advice for each pool that has controllers, the default one first.
func Advise(in Input) []Advice {
	pools := []object.Pool{object.DefaultPool}
	loads := map[object.Pool][]*usage.Load{}
	for _, l := range in.Loads {
		if pool := object.PoolOf(l.Name); l.Ours {
			loads[pool] = append(loads[pool], l)
			if !slices.Contains(pools, pool) {
				pools = append(pools, pool)
			}
		}
	}
	all := make([]Advice, len(pools))
	for i, pool := range pools {
		j := &judge{
			Input:  in,
			Advice: Advice{Pool: pool.Name(), ShardsNow: len(loads[pool]), Findings: []Finding{}, NewPools: []NewPool{}},
			loads:  loads[pool],
		}
		if j.ShardsNow == 0 {
			j.loads = slices.DeleteFunc(slices.Clone(in.Loads), func(l *usage.Load) bool { return !l.Main })
		}
		j.decide()
		all[i] = j.Advice
	}
	for _, l := range in.Loads {
		if !l.Main && !l.Ours {
			message := l.Name + " is left out, as it is not one of flux-sharder's shards."
			all[0].Findings = append(all[0].Findings, Finding{Reason: "NotOurs", Message: message})
		}
	}
	return all
}

// judge makes one Advice.
type judge struct {
	Input
	Advice
	loads []*usage.Load
}

func (j *judge) find(reason, format string, args ...any) {
	j.Findings = append(j.Findings, Finding{Reason: reason, Message: j.Say.Sprintf(format, args...)})
}

func (j *judge) decide() {
	for _, l := range j.loads {
		j.WorkersNow = max(j.WorkersNow, l.Workers)
	}
	j.Verdict = Enough
	j.Shards = j.ShardsNow
	j.Workers = j.WorkersNow
	j.keepMeasured()
	if len(j.loads) == 0 {
		j.Verdict = Unknown
		return
	}
	for _, l := range j.loads {
		j.weighMemory(l)
		j.weighCauses(l)
	}
	j.weighDependents()
	if j.Verdict == Enough && len(j.NewPools) == 0 && j.Advice.RequeueDependency == "" {
		j.weighCalm()
	}
	if j.Verdict != Unknown && j.Shards > 0 {
		j.weighShares()
	}
}

// weighCauses stops at the first cause that fits, as more workers help only if none of the other causes holds.
func (j *judge) weighCauses(l *usage.Load) {
	for _, fits := range []func(*usage.Load) bool{j.weighTenant, j.weighSerial, j.weighCPU, j.weighQueue} {
		if fits(l) {
			return
		}
	}
}

// keepMeasured leaves out the controllers that were not read for long enough.
func (j *judge) keepMeasured() {
	if len(j.loads) == 0 {
		j.find("NotRead", "no main {program} runs.")
	}
	var brief []string
	j.loads = slices.DeleteFunc(slices.Clone(j.loads), func(l *usage.Load) bool {
		short := math.Round(l.Seconds) < leastSeconds
		if short && l.Unread != "" {
			j.find("NotRead", "%s is left out, as it could be read for only %.0f s: %s.", l.Name, l.Seconds, l.Unread)
		} else if short {
			brief = append(brief, l.Name)
		}
		return short
	})
	if len(brief) > 0 {
		j.find("SampleTooSmall", "%s: %.0f s were measured, and advice needs %d s. Give a longer --interval.",
			strings.Join(brief, ", "), j.Seconds, leastSeconds)
	}
}

// weighCalm adds the finding for controllers that are short of nothing.
func (j *judge) weighCalm() {
	var busy, queued float64
	var workers, reconciles int
	for _, l := range j.loads {
		busy += l.Mean(l.Busy)
		queued += l.Mean(l.Queued)
		workers += l.Workers
		for _, use := range l.Uses {
			reconciles += use.Reconciles
		}
	}
	if reconciles < leastReconciles {
		j.Verdict = Unknown
		j.find("SampleTooSmall", "%d reconciles ended in %.0f s, and advice needs %d, or a controller that is short of something. "+
			"Give a longer --interval, or measure while Flux is slow.", reconciles, j.Seconds, leastReconciles)
		return
	}
	j.find("WorkersFree", "over %d reconciles, %.1f of %d workers were busy and %.1f {object}s waited, on average. "+
		"Shards would still keep a stuck tenant or a crash from the others.", reconciles, busy, workers, queued)
}

// adviseShards asks for a number of shards, and never for only one, which neither isolates nor fails over.
func (j *judge) adviseShards(count int) {
	j.Verdict = Shards
	j.Shards = min(max(j.Shards, count, 2), clone.Max)
}
