package simulation

import (
	"cmp"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/internal/kinds/helm"
)

// finish ends a reconcile that is not to be repeated.
func (j *job) finish() {
	if j.Status.ObservedGeneration = j.Metadata.Generation; !j.patch() {
		j.enqueue(j.index, time.Second)
	}
}

func (helmController) reconcile(j *job) {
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

func (j *job) downloaded(chart string) {
	o, history := j.objects[j.index], j.Status.History
	switch {
	case j.cannotDownload(o):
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
		if j.poisoned(o) {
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
	j.act(uninstall, o.uninstallTakes, func() {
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
