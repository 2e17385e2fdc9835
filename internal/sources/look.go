package sources

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/snapshot"
)

const (
	// slow is how long a reconcile runs before it counts as holding its worker. A poll that finds nothing new takes about a second.
	slow = 5 * time.Second
	// defaultTimeout is that of every kind of source.
	defaultTimeout = time.Minute
	// afterTimeout allows for what a reconcile does outside its timeout, such as storing the artifact.
	afterTimeout = 30 * time.Second
)

// Look is source-controller at one moment.
type Look struct {
	// Now is by the API server's clock.
	Now       time.Time
	Processes []Process
	// Items are the sources of the kinds that were read, by kind.
	Items map[string][]*snapshot.Item
}

// Watchers returns the controller of each process.
func (l *Look) Watchers() Watchers {
	var all Watchers
	for _, p := range l.Processes {
		all = append(all, p.Controller)
	}
	return all
}

// Suspicious returns the resources whose objects could explain what the metrics show.
func (l *Look) Suspicious() []snapshot.Resource { return resourcesFor(l.showsTrouble) }

func (l *Look) showsTrouble(kind string) bool {
	return slices.ContainsFunc(l.Processes, func(p Process) bool {
		return p.Backlogged(kind) || p.Queues[kind].Workers.Oldest >= slow
	})
}

// resourcesFor returns the resources of the wanted kinds. Charts bring their repositories, which have their timeouts.
func resourcesFor(wanted func(kind string) bool) []snapshot.Resource {
	return slices.DeleteFunc(slices.Clone(Resources), func(r snapshot.Resource) bool {
		return !wanted(r.Kind) && (r.Kind != helmRepository || !wanted(HelmChart))
	})
}

// Running returns for how long the status of a source has shown a reconcile, or 0. Only a
// reconcile of a new spec, of a request or of a new revision shows. A routine poll does not.
func (l *Look) Running(source *snapshot.Item) time.Duration {
	c := source.Reconciling
	if c.Status != metav1.ConditionTrue || c.Reason != meta.ProgressingReason || source.Suspended {
		return 0
	}
	return max(l.Now.Sub(c.LastTransitionTime.Time), 0)
}

var timeoutWords = []string{"context deadline exceeded", "i/o timeout", "Client.Timeout exceeded", "TLS handshake timeout"}

// TimedOut reports whether the last reconcile of a source ended in a timeout, so that the next will probably hold a worker too.
// source-controller gives that no reason of its own, so it goes by the words of Go's errors.
func TimedOut(source *snapshot.Item) bool {
	return source.Ready.Status == metav1.ConditionFalse && !source.Suspended &&
		slices.ContainsFunc(timeoutWords, func(words string) bool { return strings.Contains(source.Ready.Message, words) })
}

// Slow returns the sources of a process whose status shows that they hold workers for long.
func (l *Look) Slow(p Process, kind string) []*snapshot.Item {
	return slices.DeleteFunc(slices.Clone(l.Items[kind]), func(source *snapshot.Item) bool {
		return !p.Selects(source.Namespace, source.Labels) || !TimedOut(source) && l.Running(source) < slow
	})
}

// Held reports whether slow reconciles have all the workers for a kind, while other sources wait.
func (l *Look) Held(p Process, kind string) bool {
	return p.Backlogged(kind) && (p.Queues[kind].Workers.Oldest >= slow || len(l.Slow(p, kind)) > 0)
}

// Holders says in words who holds the workers for a kind, as in ", most by tenant-4 (repo-0)". It is "" if no status shows that.
func (l *Look) Holders(p Process, kind string) string {
	byNamespace := map[string][]string{}
	for _, source := range l.Slow(p, kind) {
		byNamespace[source.Namespace] = append(byNamespace[source.Namespace], source.Name)
	}
	if len(byNamespace) == 0 {
		return ""
	}
	bySources := func(a, b string) int { return len(byNamespace[a]) - len(byNamespace[b]) }
	most := slices.MaxFunc(slices.Sorted(maps.Keys(byNamespace)), bySources)
	return fmt.Sprintf(", most by %s (%s)", most, events.Some(byNamespace[most], 3))
}

// Hangs reports whether a reconcile of a kind has outlasted every timeout, as one does
// that talks to an SSH server which never answers. It is false if the timeouts were not read.
func (l *Look) Hangs(p Process, kind string) bool {
	longest := l.longestTimeout(kind)
	return longest > 0 && p.Queues[kind].Workers.Oldest > longest+afterTimeout
}

// Hanging returns the sources whose status shows a reconcile that has outlasted every timeout. A routine poll shows none.
func (l *Look) Hanging(p Process, kind string) []string {
	var names []string
	longest := l.longestTimeout(kind)
	for _, source := range l.Slow(p, kind) {
		if l.Running(source) > longest {
			names = append(names, source.ID.String())
		}
	}
	return names
}

func (l *Look) longestTimeout(kind string) time.Duration {
	if kind == HelmChart && len(l.Items[HelmChart]) > 0 {
		// A chart is downloaded within the timeout of its repository.
		return max(l.longestTimeout(helmRepository), defaultTimeout)
	}
	var longest time.Duration
	for _, source := range l.Items[kind] {
		longest = max(longest, cmp.Or(source.Timeout, defaultTimeout))
	}
	return longest
}

// Troubles returns what needs a person's attention.
func (l *Look) Troubles() []events.Event {
	var all []events.Event
	for _, p := range l.Processes {
		all = append(all, l.troubles(p)...)
	}
	return all
}

func (l *Look) troubles(p Process) []events.Event {
	var all []events.Event
	say := Program.Say
	if p.OutOfMemory(l.Now) {
		all = append(all, say.SourcesOutOfMemory(p.Name, p.MemoryFix()))
	}
	if p.Down() {
		all = append(all, say.SourcesDown(p.Name, p.Trouble, p.StartFix()))
	}
	for _, kind := range Kinds() {
		if l.Held(p, kind) {
			all = append(all, say.SourceWorkersHeld(p.Name, kind, p.Workers, l.Holders(p, kind)))
		}
		if l.Hangs(p, kind) {
			all = append(all, say.SourceWorkerHangs(p.Name, kind, l.Hanging(p, kind), p.RestartFix()))
		}
	}
	return all
}
