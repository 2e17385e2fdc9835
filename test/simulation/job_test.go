package simulation

import (
	"slices"
	"time"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// job is a reconcile. It works on the copy that it read as it began, whatever has become of the object since.
type job struct {
	*process
	index int
	began time.Time
	// status is that copy, and patched what it was at the last patch that succeeded.
	status
	patched document
	// next is what it does once ends has come. It is over when there is nothing.
	next func()
	ends time.Time
	// action is the one that runs, and since when.
	action string
	since  time.Time
	// overtaken means that the object has been given to another controller. Only the checks know that.
	overtaken bool
}

func (p *process) newJob(index int) *job {
	// A cache that lags here lets a reconcile begin which no proof can see.
	if r := p.cache[index]; r != nil && r != p.objects[index].current && !p.model.beginsWithLock(r) {
		p.stalled = time.Time{}
		p.watch()
	}
	r := p.cache[index]
	if r == nil {
		return nil
	}
	j := &job{process: p, index: index, began: p.now, status: status{new(r.document), p.clock}, patched: r.document}
	j.next = func() { p.model.reconcile(j) }
	return j
}

// advance gives the worker back once the reconcile is over.
func (j *job) advance() {
	for j.next != nil && !j.during(j.ends) && j.slot.process() == j.process {
		next := j.next
		j.next, j.action = nil, ""
		next()
	}
	if j.next == nil {
		j.jobs = slices.DeleteFunc(j.jobs, func(other *job) bool { return other == j })
	}
}

func (j *job) after(d time.Duration, next func()) { j.ends, j.next = j.now.Add(d), next }

// patch is Flux's patch helper. It writes only what has changed: first the conditions, under a lock with the
// version in the cache, and then the finalizers and the rest of the status, with no lock and even if that failed.
func (j *job) patch() bool { return j.patchRest(j.patchConditions()) }

func (j *job) patchConditions() bool {
	was, is := j.patched.Status.Conditions, j.Status.Conditions
	switch current := j.objects[j.index].current; {
	case slices.Equal(was, is):
		return true
	case current == nil || j.cache[j.index] != current:
		return false
	}
	j.update(j.index, func(r *document) { r.Status.Conditions = rebased(r.Status.Conditions, was, is) })
	return true
}

func (j *job) patchRest(ok bool) bool {
	o := j.objects[j.index]
	if o.current == nil {
		return false
	}
	if !slices.Equal(j.patched.Metadata.Finalizers, j.Metadata.Finalizers) {
		if o.current.Terminating() && len(j.Metadata.Finalizers) == 0 {
			j.checkNothingLeft(j.index)
			j.remove(j.index)
			return ok
		}
		j.update(j.index, func(r *document) { r.Metadata.Finalizers = j.Metadata.Finalizers })
	}
	if j.patchStatus(o); o.unrecorded == j.process {
		o.unrecorded = nil
	}
	if j.watch(); ok {
		j.patched = *j.document
	}
	return ok
}

func (j *job) patchStatus(o *item) {
	to, was, is := o.current.document, &j.patched, j.document
	history, inventory := !slices.Equal(was.Status.History, is.Status.History), !slices.Equal(was.inventory, is.inventory)
	if history {
		j.checkHistory(j)
		to.Status.History = is.Status.History
	}
	if inventory {
		to.inventory = is.inventory
	}
	if slices.Contains([]bool{
		history, inventory, take(&to.lastApplied, was.lastApplied, is.lastApplied), take(&to.lastAttempted, was.lastAttempted, is.lastAttempted),
		take(&to.Status.ObservedGeneration, was.Status.ObservedGeneration, is.Status.ObservedGeneration),
		take(&to.Status.LastAttemptedGeneration, was.Status.LastAttemptedGeneration, is.Status.LastAttemptedGeneration),
	}, true) {
		j.update(j.index, func(r *document) { *r = to })
		j.noteEssentials()
	}
}

// take is a merge patch of one field, and reports whether that is a change.
func take(stored *int64, was, is int64) bool {
	if was == is || *stored == is {
		return false
	}
	*stored = is
	return true
}

// rebased makes in stored the changes from was to is.
func rebased(stored, was, is []metav1.Condition) []metav1.Condition {
	changed := slices.DeleteFunc(slices.Clone(is), func(c metav1.Condition) bool { return slices.Contains(was, c) })
	return append(slices.DeleteFunc(slices.Clone(stored), func(c metav1.Condition) bool {
		return apimeta.FindStatusCondition(changed, c.Type) != nil ||
			apimeta.FindStatusCondition(was, c.Type) != nil && apimeta.FindStatusCondition(is, c.Type) == nil
	}), changed...)
}

// retry ends a reconcile that is to be repeated.
func (j *job) retry(after time.Duration) {
	j.patch()
	j.enqueue(j.index, after)
}

// backOff is for a prerequisite or a download, whose retries any change of the source may bring forward.
func (j *job) backOff() { j.retry(j.upTo(30*time.Second) - round + time.Second) }

func (j *job) downloadTime(o *item) time.Duration {
	switch {
	case j.during(o.slowUntil):
		return time.Second * time.Duration(1+j.rng.IntN(int(o.download/time.Second)))
	case o.applied < j.Metadata.Generation && j.oneIn(3):
		return round
	default:
		return 0
	}
}

func (j *job) cannotDownload(o *item) bool {
	return j.pod.image == blindImage || j.during(o.unfetchable) || j.during(j.chartOutage)
}

// poisoned crashes the process if the object is poison.
func (j *job) poisoned(o *item) bool {
	if o.poison {
		if !slices.Contains(o.killed, j.key) {
			o.killed = append(o.killed, j.key)
		}
		j.crash("poison " + o.current.String())
	}
	return o.poison
}

// The actions that set no marker.
const uninstall, prune = "uninstall", "prune"

func (j *job) unmarked() bool { return j.action == uninstall || j.action == prune }

// act runs an action. It goes on whatever becomes of the object's key.
func (j *job) act(action string, takes time.Duration, then func()) {
	j.logf("%s begins the %s of %s", object.Where(j.key), action, j.Metadata.Name)
	j.action, j.since = action, j.now
	j.checkAction(j)
	j.tally.actions++
	j.after(takes, then)
}
