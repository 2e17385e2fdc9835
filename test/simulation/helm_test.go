package simulation

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/test/model"
)

// helmController is what the histories need to know of the simulated helm-controller.
type helmController struct{}

func (helmController) kind() kinds.Kind { return helm.Kind }

func (helmController) gracePeriod() int64 { return 600 }

func (helmController) read(d *document) *object.Object {
	r := helm.Release{Metadata: d.Metadata}
	r.Spec.TargetNamespace = d.target
	r.Spec.DependsOn = dependencies(d.dependsOn)
	r.Spec.ChartRef = d.source
	r.Status.Conditions = d.conditions
	r.Status.ObservedGeneration = d.release.ObservedGeneration
	r.Status.LastAttemptedGeneration = d.release.LastAttemptedGeneration
	for _, revision := range d.release.History {
		r.Status.History = append(r.Status.History, helm.Revision{Status: revision.Status})
	}
	return r.Object()
}

// expand leaves out the target, as a change of that is not meant to reinstall the release.
func (helmController) expand(_ *item, v *version) model.Object {
	d := &v.document
	r := &helmv2.HelmRelease{ObjectMeta: v.objectMeta(), Status: d.release}
	r.Status.Conditions = d.conditions
	r.Spec.Interval.Duration = d.interval
	r.Spec.Values = &apiextensionsv1.JSON{Raw: strconv.AppendInt(nil, d.values, 10)}
	r.Spec.Upgrade = &helmv2.Upgrade{Remediation: &helmv2.UpgradeRemediation{RemediateLastFailure: new(true)}}
	r.Spec.ChartRef = &helmv2.CrossNamespaceSourceReference{Kind: d.source.Kind, Name: d.source.Name}
	r.Spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{Chart: d.chart}}
	for _, id := range d.dependsOn {
		r.Spec.DependsOn = append(r.Spec.DependsOn, helmv2.DependencyReference{Namespace: id.Namespace, Name: id.Name})
	}
	return r
}

func (helmController) sameRecord(a, b model.Object) bool {
	return model.SameHistory(a.(*helmv2.HelmRelease).Status.History, b.(*helmv2.HelmRelease).Status.History)
}

func (c helmController) patchStatus(j *job, d *document, before, after model.Object) bool {
	var m merge
	stored := &d.release
	was := &before.(*helmv2.HelmRelease).Status
	is := &after.(*helmv2.HelmRelease).Status
	take(&m, &stored.ObservedGeneration, was.ObservedGeneration, is.ObservedGeneration)
	take(&m, &stored.LastAttemptedGeneration, was.LastAttemptedGeneration, is.LastAttemptedGeneration)
	take(&m, &stored.LastAttemptedReleaseAction, was.LastAttemptedReleaseAction, is.LastAttemptedReleaseAction)
	take(&m, &stored.LastAttemptedConfigDigest, was.LastAttemptedConfigDigest, is.LastAttemptedConfigDigest)
	take(&m, &stored.StorageNamespace, was.StorageNamespace, is.StorageNamespace)
	take(&m, &stored.InstallFailures, was.InstallFailures, is.InstallFailures)
	take(&m, &stored.UpgradeFailures, was.UpgradeFailures, is.UpgradeFailures)
	if c.sameRecord(before, after) {
		return m.changed
	}
	j.checkHistory(j, is.History)
	stored.History = is.History.DeepCopy()
	if o := j.objects[j.index]; o.hasRecorded(stored.History) {
		o.unrecorded = nil
	}
	return true
}

// hasRecorded reports whether a history has the latest revision in Helm's storage.
func (o *item) hasRecorded(history helmv2.Snapshots) bool {
	return o.stored != nil && slices.ContainsFunc(history, func(s *helmv2.Snapshot) bool { return s.Digest == o.stored.Digest })
}

func (helmController) fill(w *world, o *item, r *document) {
	r.release.ObservedGeneration = -1
	if w.oneIn(3) {
		o.referred = "app"
	} else {
		r.chart = "app"
	}
}

func (helmController) edit(w *world, index int) {
	o := w.objects[index]
	o.rollsBack = o.fails && w.oneIn(2)
	o.failsOnce = !o.fails && w.oneIn(10)
	w.logf("user edits %s, whose action takes %s", o.current.ID, o.takes)
	w.update(index, (*document).changeValues)
}

func (helmController) done(o *item) bool {
	r := o.current
	if r.Terminating() || o.applied != r.Generation {
		return false
	}
	if o.fails {
		return true
	}
	return o.hasRecorded(r.document.release.History) &&
		o.stored.Status == model.Deployed &&
		o.stored.ChartName == cmp.Or(o.referred, r.document.chart)
}

func (helmController) skipsLock(r *version) bool {
	c := r.reconciling()
	return !r.Terminating() && c != nil && c.Message == model.Preparing && c.ObservedGeneration == r.Generation
}

func (helmController) showsAction(r *version) bool {
	c := r.reconciling()
	if c == nil || !strings.HasPrefix(c.Message, "Running") {
		return false
	}
	return r.Ready == metav1.ConditionUnknown || strings.Contains(c.Message, model.Rollback)
}
