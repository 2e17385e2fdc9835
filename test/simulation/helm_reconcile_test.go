package simulation

import (
	"cmp"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

// job is a reconcile. It works on the copy that it read as it began, whatever has become of the release since.
type job struct {
	*process
	index int
	began time.Time
	// status is that copy, and patched what it was at the last patch that succeeded.
	status
	patched helm.Release
	// next is what it does once ends has come. It is over when there is nothing.
	next func()
	ends time.Time
	// action is the Helm action that runs, and since when.
	action string
	since  time.Time
	// overtaken means that the release has been given to another controller. Only the checks know that.
	overtaken bool
}

func (p *process) newJob(index int) *job {
	// A cache that lags here lets a reconcile begin which no proof can see.
	if r := p.cache[index]; r != nil && r != p.objects[index].current && !r.beginsWithLock() {
		p.stalled = time.Time{}
		p.watch()
	}
	r := p.cache[index]
	if r == nil {
		return nil
	}
	j := &job{process: p, index: index, began: p.now, status: status{new(r.document), p.clock}, patched: r.document}
	j.next = j.start
	return j
}

// advance reports whether the reconcile is over.
func (j *job) advance() bool {
	for j.next != nil && !j.during(j.ends) && j.slot.process() == j.process {
		next := j.next
		j.next, j.action = nil, ""
		next()
	}
	return j.next == nil
}

func (j *job) after(d time.Duration, next func()) { j.ends, j.next = j.now.Add(d), next }

// patch is Flux's patch helper. It writes only what has changed: first the conditions, under a lock with the
// version in the cache, and then the finalizers and the rest of the status, with no lock and even if that failed.
func (j *job) patch() bool {
	o, was, is := j.objects[j.index], j.patched.Status, j.Status
	if o.current == nil {
		return false
	}
	ok := slices.Equal(was.Conditions, is.Conditions)
	if !ok && j.cache[j.index] == o.current {
		ok = true
		j.update(j.index, func(r *helm.Release) {
			r.Status.Conditions = rebased(r.Status.Conditions, was.Conditions, is.Conditions)
		})
	}
	if !slices.Equal(j.patched.Metadata.Finalizers, j.Metadata.Finalizers) {
		if o.current.Terminating() && len(j.Metadata.Finalizers) == 0 {
			j.checkNothingLeft(j.index)
			j.remove(j.index)
			return ok
		}
		j.update(j.index, func(r *helm.Release) { r.Metadata.Finalizers = j.Metadata.Finalizers })
	}
	to := o.current.document.Status
	history := !slices.Equal(was.History, is.History)
	if history {
		j.checkHistory(j)
		to.History = is.History
	}
	observed := take(&to.ObservedGeneration, was.ObservedGeneration, is.ObservedGeneration)
	if take(&to.LastAttemptedGeneration, was.LastAttemptedGeneration, is.LastAttemptedGeneration) || observed || history {
		j.update(j.index, func(r *helm.Release) { r.Status = to })
	}
	if j.watch(); ok {
		j.patched = *j.Release
	}
	return ok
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

// finish ends one that is not.
func (j *job) finish() {
	if j.Status.ObservedGeneration = j.Metadata.Generation; !j.patch() {
		j.enqueue(j.index, time.Second)
	}
}

func (j *job) start() {
	o := j.objects[j.index]
	if j.Metadata.DeletionTimestamp != nil {
		j.uninstall(func() { j.Metadata.Finalizers = nil; j.finish() })
		return
	}
	if len(j.Metadata.Finalizers) == 0 {
		j.Metadata.Finalizers = []string{helmv2.HelmReleaseFinalizer}
		if !j.patch() {
			return
		}
	}
	switch j.preparing(); {
	case !j.patch():
		j.retry(time.Second)
	case j.during(o.lacks.until):
		j.lacking(o.lacks.reason)
		j.backOff()
	default:
		chart := cmp.Or(o.referred, j.Spec.Chart.Spec.Chart)
		j.after(j.downloadTime(o), func() { j.downloaded(chart) })
	}
}

func (j *job) downloadTime(o *release) time.Duration {
	switch {
	case j.during(o.slowUntil):
		return time.Second * time.Duration(1+j.rng.IntN(int(o.download/time.Second)))
	case o.applied < j.Metadata.Generation && j.oneIn(3):
		return round
	default:
		return 0
	}
}

func (j *job) downloaded(chart string) {
	o, history := j.objects[j.index], j.Status.History
	switch {
	case j.pod.image == blindImage || j.during(o.unfetchable) || j.during(j.chartOutage):
		j.cannotFetch()
		j.backOff()
	case len(history) > 0 && history[0].ChartName != chart:
		j.uninstall(func() { j.retry(0) })
	default:
		j.Status.LastAttemptedGeneration = j.Metadata.Generation
		j.release(chart)
	}
}

// release installs or upgrades, if that is due.
func (j *job) release(chart string) {
	o, action := j.objects[j.index], "upgrade"
	switch {
	case o.stored == helm.Revision{}:
		action = "install"
	case len(j.Status.History) == 0 || j.Status.History[0] != o.stored:
		// Someone else has made a revision, so the history is of no use.
		j.Status.History = nil
	case o.applied >= j.Metadata.Generation && !o.fails:
		j.reconciled()
		j.finish()
		return
	}
	j.mark(action, chart)
}

func (j *job) mark(action, chart string) {
	o := j.objects[j.index]
	if j.marked(action); !j.patch() {
		j.retry(time.Second)
		return
	}
	takes := o.takes
	if o.applied >= j.Metadata.Generation && o.fails {
		takes = 0
	}
	j.act(action, takes, func() {
		if o.poison {
			if !slices.Contains(o.killed, j.key) {
				o.killed = append(o.killed, j.key)
			}
			j.crash("poison " + o.current.String())
			return
		}
		if o.applied = j.Metadata.Generation; o.fails {
			j.failed(action)
			j.failures[j.index]++
			j.retry(time.Second << min(j.failures[j.index], 10))
			return
		}
		o.stored = helm.Revision{Version: o.stored.Version + 1, ChartName: chart}
		j.Status.History = append([]helm.Revision{o.stored}, j.Status.History...)
		j.succeeded(action)
		j.patch()
		j.reconciled()
		j.finish()
	})
}

// uninstall sets no marker, and writes nothing before it begins.
func (j *job) uninstall(then func()) {
	o := j.objects[j.index]
	if len(j.Status.History) == 0 {
		then()
		return
	}
	j.act("uninstall", o.uninstallTakes, func() {
		if j.during(o.undeletable) {
			j.uninstalled(helmv2.UninstallFailedReason)
			j.backOff()
			return
		}
		j.uninstalled(helmv2.UninstallSucceededReason)
		o.stored, o.applied, j.Status.History = helm.Revision{}, 0, nil
		then()
	})
}

// act runs a Helm action. It goes on whatever becomes of the release's key.
func (j *job) act(action string, takes time.Duration, then func()) {
	j.logf("%s begins the %s of %s", object.Where(j.key), action, j.Metadata.Name)
	j.action, j.since = action, j.now
	j.checkAction(j)
	j.tally.actions++
	j.after(takes, then)
}
