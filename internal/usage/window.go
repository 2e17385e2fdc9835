package usage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
)

// Load is what one controller did in a Window.
type Load struct {
	inventory.Controller
	object.Interval
	// Unread is why the controller was not measured for longer, or "".
	Unread string
	// Busy is the time of all its workers, and CPU that of its process. Memory is the most bytes that it had.
	Busy, CPU, Memory float64
	// Queued is the time of all that waited while every worker was held.
	Queued float64
	// Serial is the time of the workers that held, or waited for, the lock of the kind's serial work.
	Serial float64
	// Full is for how long every worker was held, and SerialWhileFull the part of Serial that falls in that time.
	Full, SerialWhileFull float64
	Uses                  map[object.ID]Use
}

// Limit returns a limit of the controller's container, in cores or bytes, or 0 if it has none.
func (l *Load) Limit(name corev1.ResourceName) float64 {
	for _, c := range l.Deployment.Spec.Template.Spec.Containers {
		if limit := c.Resources.Limits[name]; c.Name == l.Container {
			return limit.AsApproximateFloat64()
		}
	}
	return 0
}

// Window adds up the steps of one interval. Its zero value is empty.
type Window struct {
	Loads []*Load
	// failures counts the times that an object turned to failing.
	failures map[object.ID]int
}

func (w *Window) load(c inventory.Controller) *Load {
	i := slices.IndexFunc(w.Loads, func(l *Load) bool { return l.Name == c.Name })
	if i < 0 {
		i = len(w.Loads)
		w.Loads = append(w.Loads, &Load{Uses: map[object.ID]Use{}})
	}
	w.Loads[i].Controller = c
	return w.Loads[i]
}

// Expect lists the controllers that are about to be read, so that their order is not that of their answers.
func (w *Window) Expect(all []inventory.Controller) {
	for _, c := range all {
		w.load(c)
	}
}

// Miss notes why a controller was not read.
func (w *Window) Miss(c inventory.Controller, why string) { w.load(c).Unread = why }

// Add takes in a sample, and the step that the Meter made of it.
func (w *Window) Add(s *Sample, step *Step) {
	l := w.load(s.Controller)
	l.Memory = max(l.Memory, s.Memory)
	if step == nil {
		if s.replaced {
			l.Unread = "its process was replaced"
		}
		return
	}
	l.Seconds += step.Seconds
	l.Busy += step.Busy
	l.CPU += step.CPU
	if s.Workers.Active >= l.Workers {
		l.Queued += float64(s.Workers.Queued) * step.Seconds
		l.Full += step.Seconds
		l.SerialWhileFull += float64(s.InSerial) * step.Seconds
	}
	for id, use := range l.Uses {
		use.Running = 0
		l.Uses[id] = use
	}
	for id, use := range step.Uses {
		before := l.Uses[id]
		l.Uses[id] = Use{
			Seconds:    min(before.Seconds+use.Seconds, l.Seconds),
			Queued:     before.Queued + use.Queued,
			Reconciles: before.Reconciles + use.Reconciles,
			Running:    use.Running,
		}
	}
	l.Serial += float64(s.InSerial) * step.Seconds
}

// Observe is told of each change to an object. The metrics do not say which reconciles failed.
func (w *Window) Observe(old, o *object.Object) {
	if failing(o) && !failing(old) {
		if w.failures == nil {
			w.failures = map[object.ID]int{}
		}
		w.failures[o.ID]++
	}
}

func failing(o *object.Object) bool {
	return o != nil && o.Ready == metav1.ConditionFalse && !o.WaitsForDependency() && !o.Suspended
}

// failed returns how many of an object's reconciles failed. All did if it was failing throughout.
func (w *Window) failed(id object.ID, o *object.Object, reconciles int) int {
	if turns := w.failures[id]; turns > 0 || !failing(o) {
		return min(turns, reconciles)
	}
	return reconciles
}
