package model

import (
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runActions runs actions until the release is in sync or has failed, and each sort once at most.
// No action starts unless its marker was saved.
func (r *helmRun) runActions() error {
	done := map[string]bool{}
	for {
		name, err := r.nextAction()
		releases := name == Install || name == Upgrade
		switch {
		case err != nil:
			return err
		case name == "":
			r.unset(reconciling)
			r.summarize()
			return nil
		case done[name] || releases && done[Install]:
			return r.retry()
		}

		action := r.action(name, r.storageKey())
		marker := fmt.Sprintf("Running '%s' action with timeout of %s", name, action.Timeout)
		r.progress(marker)
		if releases {
			r.set(ready, metav1.ConditionUnknown, progressing, marker)
		}
		if err := r.save(); err != nil {
			return err
		}
		if err := r.performAndSave(action); err != nil {
			return err
		}
		done[name] = true
	}
}

// performAndSave returns an error unless the reconcile is to go on. A rollback always ends it, so that
// one patch shows the release at rest and writes its history.
func (r *helmRun) performAndSave(action Action) error {
	err := r.perform(action)
	r.summarize()
	switch {
	case err != nil:
		return err
	case action.Name != Rollback:
		return r.save()
	case r.release.GetActiveRemediation().RetriesExhausted(r.release):
		return r.giveUp()
	default:
		return r.retry()
	}
}

// retry leaves the next action to another reconcile.
func (r *helmRun) retry() error {
	r.set(reconciling, metav1.ConditionTrue, fluxmeta.ProgressingWithRetryReason, r.condition(ready).Message)
	return ErrAgain
}

func (r *helmRun) giveUp() error {
	attempts := r.release.GetActiveRemediation().GetFailureCount(r.release)
	message := fmt.Sprintf("Failed to %s after %d attempt(s)", r.release.Status.LastAttemptedReleaseAction, attempts)
	r.unset(reconciling)
	r.set(stalled, metav1.ConditionTrue, "RetriesExceeded", message)
	return errStalled
}

// nextAction compares the storage with the spec and the history. It returns "" if nothing is due.
func (r *helmRun) nextAction() (string, error) {
	release := r.release
	forced := fluxmeta.ShouldHandleForceRequest(release)
	stored := r.helm.Stored(r.storageKey())
	last := release.Status.History.Latest()
	switch {
	case stored == nil:
		return Install, nil
	case strings.HasPrefix(stored.Status, pending):
		return Unlock, nil
	case last == nil || last.Digest != stored.Digest || last.Status != stored.Status:
		r.host.Notice(HistoryLost)
		release.Status.ClearHistory()
		return Upgrade, nil
	case forced:
		return Upgrade, nil
	case last.Status == failed:
		return r.remedy()
	case last.ConfigDigest == r.configDigest():
		return r.afterRelease(last)
	case release.GetUpgrade().GetRemediation().RetriesExhausted(release):
		return "", r.giveUp()
	default:
		return Upgrade, nil
	}
}

// afterRelease returns what is due for a release that is deployed as its spec says.
func (r *helmRun) afterRelease(last *helmv2.Snapshot) (string, error) {
	tested := r.release.GetTest().Enable
	switch {
	case tested && !last.HasBeenTested():
		return Test, nil
	case tested && last.HasTestInPhase("Failed"):
		return r.remedy()
	default:
		r.release.Status.History.Truncate(false)
		return "", nil
	}
}

// remedy returns what to do about a release that has failed.
func (r *helmRun) remedy() (string, error) {
	release := r.release
	remediation := release.GetActiveRemediation()
	switch {
	case remediation == nil || remediation.GetFailureCount(release) == 0:
		return Upgrade, nil
	case remediation.RetriesExhausted(release) && !remediation.MustRemediateLastFailure(),
		remediation.GetStrategy() != helmv2.RollbackRemediationStrategy,
		release.Status.History.Previous(false) == nil:
		return "", r.giveUp()
	default:
		release.Status.History.Truncate(false)
		return Rollback, nil
	}
}

func (r *helmRun) timeout(action string) time.Duration {
	release := r.release
	general := release.GetTimeout()
	switch action {
	case Install:
		return release.GetInstall().GetTimeout(general).Duration
	case Upgrade:
		return release.GetUpgrade().GetTimeout(general).Duration
	case Test:
		return release.GetTest().GetTimeout(general).Duration
	case Rollback:
		return release.GetRollback().GetTimeout(general).Duration
	case Uninstall:
		return release.GetUninstall().GetTimeout(general).Duration
	default:
		return general.Duration
	}
}

// summarize makes Ready repeat the outcome of the remediation, or else of the test, or else of the last release action.
func (r *helmRun) summarize() {
	if !r.release.GetTest().Enable {
		r.unset(helmv2.TestSuccessCondition)
	}
	if c := r.condition(helmv2.RemediatedCondition); c != nil {
		r.set(ready, metav1.ConditionFalse, c.Reason, c.Message)
		return
	}
	for _, kind := range []string{helmv2.TestSuccessCondition, helmv2.ReleasedCondition} {
		if c := r.condition(kind); c != nil {
			r.set(ready, c.Status, c.Reason, c.Message)
			return
		}
	}
}
