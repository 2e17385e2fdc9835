package advice

import (
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/usage"
)

// shortRequeue is the value of --requeue-dependency to advise. Each look takes a worker for a moment, and writes the status.
const shortRequeue = 5 * time.Second

// weighDependents adds the findings about the objects that wait for a dependency.
func (j *judge) weighDependents() {
	byHoldup := map[usage.Holdup][]usage.Dependent{}
	for _, d := range j.Dependents {
		if slices.ContainsFunc(j.loads, func(l *usage.Load) bool { return l.Name == d.Controller }) {
			byHoldup[d.Holdup] = append(byHoldup[d.Holdup], d)
		}
	}
	if waiting := byHoldup[usage.NextLook]; len(waiting) > 0 {
		j.find("DependencyRequeue", "%d of the {object}s waited only for the controller to look at a dependency again. "+
			"Each link of a chain can cost one --requeue-dependency, and the longest chain is %s.", len(waiting), longestChain(waiting))
		// More looks would lengthen the queue of a controller that is short of something.
		if j.Verdict == Enough && j.Input.RequeueDependency > shortRequeue {
			j.Advice.RequeueDependency = shortRequeue.String()
		}
	}
	if waiting := byHoldup[usage.Work]; len(waiting) > 0 {
		j.find("DependencyAtWork", "%d of the {object}s waited for a dependency that had not finished. The longest chain is %s.",
			len(waiting), longestChain(waiting))
	}
	if waiting := byHoldup[usage.Fault]; len(waiting) > 0 {
		j.find("DependencyBroken", "%d of the {object}s waited for a dependency that cannot become Ready by itself, "+
			"and flux-sharder explain %s says why. The longest chain is %s.",
			len(waiting), j.Say.Qualified(waiting[0].Chain[0].String()), longestChain(waiting))
	}
}

// longestChain names the links of the longest chain, in the order in which a change travels.
func longestChain(all []usage.Dependent) string {
	longest := slices.MaxFunc(all, func(a, b usage.Dependent) int { return len(a.Chain) - len(b.Chain) })
	var names []string
	for _, id := range slices.Backward(longest.Chain) {
		names = append(names, id.String())
	}
	return strings.Join(names, " -> ")
}
