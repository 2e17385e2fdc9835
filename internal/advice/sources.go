package advice

import (
	"fmt"
	"math"

	"flux-sharder/internal/sources"
)

// SourceAdvice is for one source-controller that is short of something.
type SourceAdvice struct {
	Controller string    `json:"controller"`
	WorkersNow int       `json:"workersNow"`
	Workers    int       `json:"workers"`
	Findings   []Finding `json:"findings"`
	// Flags are those to add. Patch adds them as JSON, and Fix says where to put them in this install.
	Flags []string `json:"flags,omitempty"`
	Patch string   `json:"patch,omitempty"`
	Fix   string   `json:"fix,omitempty"`
}

// ForSources returns the advice for each process that needs any.
func ForSources(sample *sources.Sample) []SourceAdvice {
	var all []SourceAdvice
	for _, p := range sample.Processes {
		a := SourceAdvice{Controller: p.Name, WorkersNow: p.Workers, Workers: p.Workers}
		if p.OutOfMemory(sample.Now) {
			a.Flags = p.IndexCacheFlags()
			a.find("OutOfMemory", "it has been killed for want of memory within the last hour. "+
				"Raise the memory limit of container %s.", p.Container)
		}
		for _, load := range sample.Loads {
			if load.Process == p.Name {
				a.weigh(sample, p, load)
			}
		}
		if len(a.Flags) > 0 {
			a.Patch = sources.Program.FlagsPatch(p.Deployment, a.Flags...)
			a.Fix = sources.Program.FlagsFix(p.Deployment, a.Flags...)
		}
		if len(a.Findings) > 0 {
			all = append(all, a)
		}
	}
	return all
}

func (a *SourceAdvice) find(reason, format string, args ...any) {
	a.Findings = append(a.Findings, Finding{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// weigh judges the workers for one kind of source. Sources that time out are retried after
// a growing pause, so a sample may catch them with some workers free and no queue.
func (a *SourceAdvice) weigh(sample *sources.Sample, p sources.Process, load *sources.Load) {
	if sample.Hangs(p, load.Kind) {
		a.find("WorkerHangs", "a %s worker has been held for longer than any timeout, and %s", load.Kind, p.RestartFix())
	}
	busy := load.Mean(load.Busy)
	queued := load.Mean(load.Queued)
	workers := float64(p.Workers)
	waited := queued > 0 && busy >= workers/2
	couldFill := sample.CountSlow(load) >= p.Workers && busy >= workers/4
	if math.Round(load.Seconds) < leastSeconds || !waited && !couldFill && busy < 0.9*workers {
		return
	}
	a.Workers, a.Flags = p.MoreWorkers()
	a.find("WorkersHeld", "%.1f of its %d %s workers were held%s, and %.1f sources waited, on average. %d of its sources were slow.",
		busy, p.Workers, load.Kind, sample.Holders(p, load.Kind), queued, sample.CountSlow(load))
}
