package simulation

import (
	"cmp"
	"errors"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/internal/kinds"
	"flux-sharder/test/model"
)

var (
	errRender = errors.New("the chart does not render")
	errHook   = errors.New("a hook has failed")
)

// helmJob is the model.HelmHost of one reconcile.
type helmJob struct {
	*job
	o       *item
	release *helmv2.HelmRelease
	// again means that a new chart is waiting, so that the next reconcile follows at once.
	again bool
	// unfetched means that the download has failed, which the controller retries with its backoff.
	unfetched bool
}

func (helmController) reconcile(j *job) {
	h := &helmJob{job: j, o: j.objects[j.index], release: j.object.(*helmv2.HelmRelease)}
	after, err := model.ReconcileRelease(h, h.release)
	_, lacks := errors.AsType[*model.Failure](err)
	if err == nil {
		delete(j.failures, j.index)
	}
	switch {
	case err == nil && after == 0:
	case err == nil:
		j.enqueue(j.index, after)
	case h.again || errors.Is(err, model.ErrAgain):
		j.enqueue(j.index, 0)
	case h.unfetched || errors.Is(err, errRender):
		j.failures[j.index]++
		j.enqueue(j.index, time.Second<<min(j.failures[j.index], 10))
	case lacks || errors.Is(err, model.ErrDependency) || errors.Is(err, errHook):
		// Any change of the source may bring such a retry forward.
		j.enqueue(j.index, j.upTo(30*time.Second)-round+time.Second)
	default:
		j.enqueue(j.index, time.Second)
	}
}

func (h *helmJob) source() kinds.SourceRef {
	return kinds.SourceRef{Kind: h.release.Spec.ChartRef.Kind, Name: h.release.Spec.ChartRef.Name}
}

func (h *helmJob) Chart() (string, error) {
	switch {
	case h.during(h.o.lacks.until):
		return "", &model.Failure{Reason: h.o.lacks.reason, Message: "A prerequisite is missing"}
	case h.during(h.o.misnamed):
		return "", &model.Failure{Reason: helmv2.ArtifactFailedReason, Message: "could not get Source object: " + missingSource(h.source())}
	default:
		return cmp.Or(h.o.referred, h.release.Spec.Chart.Spec.Chart), nil
	}
}

func (h *helmJob) Download() error {
	err := h.download(h.o, h.source(), "Could not load chart: ")
	h.unfetched = err != nil
	return err
}

// storesFailure reports whether an action gets as far as a revision that has failed, which can be rolled back.
func (h *helmJob) storesFailure(action model.Action) bool {
	return h.o.fails && h.o.rollsBack && action.Name == model.Upgrade
}

func (h *helmJob) Render(action model.Action) error {
	o := h.o
	switch {
	case o.poison:
		return nil
	case o.failsOnce:
		o.failsOnce = false
		h.act(action.Name, o.takes)
		// The next reconcile reads the status from before this failure.
		h.behind[h.index] = h.cache[h.index]
		h.again = true
		return errRender
	case !o.fails || h.storesFailure(action):
		return nil
	case o.applied >= h.release.Generation:
		h.act(action.Name, 0)
	default:
		h.act(action.Name, o.takes)
	}
	o.applied = h.release.Generation
	o.remedied = 0
	return errRender
}

// Run lets an action outlast its timeout, as each hook gets all of that.
func (h *helmJob) Run(action model.Action) error {
	o := h.o
	switch action.Name {
	case model.Unlock:
		h.act(action.Name, 0)
	case model.Rollback:
		h.act(action.Name, round)
	case model.Uninstall:
		h.act(action.Name, o.uninstallTakes)
		if h.during(o.undeletable) {
			return errHook
		}
	default:
		fails := h.storesFailure(action)
		h.act(action.Name, o.takes)
		h.dieIfPoisoned(o)
		o.applied = h.release.Generation
		if fails {
			o.remedied = h.release.Generation
			return errHook
		}
	}
	return nil
}

func (h *helmJob) Stored(string) *helmv2.Snapshot { return h.o.stored }

func (h *helmJob) Store(_ string, revision *helmv2.Snapshot) {
	h.o.stored = revision
	h.o.unrecorded = cmp.Or(h.o.unrecorded, h.process)
	if revision == nil {
		h.o.applied = 0
		h.o.unrecorded = nil
	}
}
