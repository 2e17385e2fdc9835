package fakeflux

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The actions, and the states of a revision, as Helm names them.
const (
	install   = "install"
	upgrade   = "upgrade"
	test      = "test"
	rollback  = "rollback"
	unlock    = "unlock"
	uninstall = "uninstall"

	deployed = "deployed"
	failed   = "failed"
	pending  = "pending-"
)

var errRender = errors.New("execution error at (templates/broken.yaml): broken on purpose")

func (r *reconciliation) storageKey() string {
	return r.release.GetStorageNamespace() + "/" + r.release.GetReleaseName()
}

// runActions runs actions until the release is in sync or has failed, and each kind once at most.
// No action starts unless its marker was saved.
func (r *reconciliation) runActions(ctx context.Context) error {
	done := map[string]bool{}
	for {
		action, err := r.nextAction()
		releases := action == install || action == upgrade
		switch {
		case err != nil:
			return err
		case action == "":
			r.unset(reconciling)
			r.summarize()
			return nil
		case done[action] || releases && done[install]:
			return r.retry()
		}
		marker := fmt.Sprintf("Running '%s' action with timeout of %s", action, r.timeout(action))
		r.progress(marker)
		if releases {
			r.set(ready, metav1.ConditionUnknown, progressing, "%s", marker)
		}
		if err := r.save(ctx); err != nil {
			return err
		}
		err = r.perform(ctx, action)
		r.summarize()
		switch {
		case err != nil:
			return err
		case action == rollback && r.release.GetActiveRemediation().RetriesExhausted(r.release):
			return r.giveUp()
		case action == rollback:
			return r.retry()
		}
		if err := r.save(ctx); err != nil {
			return err
		}
		done[action] = true
	}
}

// retry leaves the next action to another reconciliation.
func (r *reconciliation) retry() error {
	r.set(reconciling, metav1.ConditionTrue, "ProgressingWithRetry", "%s", meta.FindStatusCondition(r.release.Status.Conditions, ready).Message)
	return errAgain
}

func (r *reconciliation) giveUp() error {
	r.unset(reconciling)
	r.set(stalled, metav1.ConditionTrue, "RetriesExceeded", "Failed to %s after %d attempt(s)",
		r.release.Status.LastAttemptedReleaseAction, r.release.GetActiveRemediation().GetFailureCount(r.release))
	return errStalled
}

// nextAction compares the storage with the spec and the history. It returns "" if nothing is due.
func (r *reconciliation) nextAction() (string, error) {
	release, forced := r.release, fluxmeta.ShouldHandleForceRequest(r.release)
	stored, found := r.storage.latest(r.storageKey())
	last, tested := release.Status.History.Latest(), release.GetTest().Enable
	switch {
	case !found:
		return install, nil
	case strings.HasPrefix(stored.snapshot.Status, pending):
		return unlock, nil
	case last == nil || last.Digest != stored.snapshot.Digest || last.Status != stored.snapshot.Status:
		r.storage.harm(HistoryLost, r.container, r.name)
		release.Status.ClearHistory()
		return upgrade, nil
	case forced:
		return upgrade, nil
	case last.Status == failed:
		return r.remedy()
	case last.ConfigDigest != digest(release.Spec.Values):
		if release.GetUpgrade().GetRemediation().RetriesExhausted(release) {
			return "", r.giveUp()
		}
		return upgrade, nil
	case tested && !last.HasBeenTested():
		return test, nil
	case tested && last.HasTestInPhase("Failed"):
		return r.remedy()
	default:
		release.Status.History.Truncate(false)
		return "", nil
	}
}

// remedy returns what to do about a release that has failed.
func (r *reconciliation) remedy() (string, error) {
	switch remediation := r.release.GetActiveRemediation(); {
	case remediation == nil || remediation.GetFailureCount(r.release) == 0:
		return upgrade, nil
	case remediation.RetriesExhausted(r.release) && !remediation.MustRemediateLastFailure(),
		remediation.GetStrategy() != helmv2.RollbackRemediationStrategy, r.release.Status.History.Previous(false) == nil:
		return "", r.giveUp()
	default:
		r.release.Status.History.Truncate(false)
		return rollback, nil
	}
}

func (r *reconciliation) timeout(action string) time.Duration {
	of := map[string]func(metav1.Duration) metav1.Duration{
		install: r.release.GetInstall().GetTimeout, upgrade: r.release.GetUpgrade().GetTimeout, test: r.release.GetTest().GetTimeout,
		rollback: r.release.GetRollback().GetTimeout, uninstall: r.release.GetUninstall().GetTimeout,
	}[action]
	if of == nil {
		return r.release.GetTimeout().Duration
	}
	return of(r.release.GetTimeout()).Duration
}

func (r *reconciliation) perform(ctx context.Context, action string) error {
	switch action {
	case unlock:
		r.unlock()
		return nil
	case test:
		return r.test(ctx)
	case rollback:
		r.rollback()
		return nil
	default:
		return r.deploy(ctx, action)
	}
}

// deploy installs or upgrades. It returns an error only if nothing was stored or the process is
// ending: a stored failure is left to the remediation.
func (r *reconciliation) deploy(ctx context.Context, action string) error {
	values := ValuesOf(r.release)
	reason := map[string]string{install: "Install", upgrade: "Upgrade"}[action]
	r.release.Status.LastAttemptedReleaseAction = helmv2.ReleaseAction(action)
	r.unset(helmv2.TestSuccessCondition)
	r.unset(helmv2.RemediatedCondition)
	if action == install {
		r.release.Status.ClearHistory()
	}
	next := r.nextRevision(action, values)
	fail := func(err error) {
		r.release.Status.Failures++
		r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, reason+"Failed", "Helm %s failed for release %s/%s with chart %s: %s",
			action, next.snapshot.Namespace, next.snapshot.Name, next.snapshot.VersionedChartName(), err)
	}

	running := r.storage.begin(r.container, r.name, action, values.Hold && !values.Broken)
	if values.Broken {
		r.storage.end(running, true)
		fail(errRender)
		return errRender
	}
	r.storage.put(r.storageKey(), next)
	if values.Kill {
		r.stop(fmt.Errorf("killed by release %s", r.name))
	}
	err := r.await(ctx, running, values.Duration)
	switch {
	case err == nil:
		next.snapshot.Status = deployed
		r.set(helmv2.ReleasedCondition, metav1.ConditionTrue, reason+"Succeeded", "Helm %s succeeded for release %s with chart %s",
			action, next.snapshot.FullReleaseName(), next.snapshot.VersionedChartName())
		if r.release.GetTest().Enable {
			r.set(helmv2.TestSuccessCondition, metav1.ConditionUnknown, "AwaitingTests", "Helm release %s with chart %s is awaiting tests",
				next.snapshot.FullReleaseName(), next.snapshot.VersionedChartName())
		}
	case ctx.Err() != nil && !terminated(ctx):
		return err // a killed process leaves its revision pending
	default:
		next.snapshot.Status = failed
		fail(err)
		r.release.GetActiveRemediation().IncrementFailureCount(r.release)
	}
	r.storage.put(r.storageKey(), next)
	r.remember(next.snapshot)
	return ctx.Err()
}

func (r *reconciliation) nextRevision(action string, values Values) revision {
	stored, _ := r.storage.latest(r.storageKey())
	now := metav1.Now()
	snapshot := helmv2.Snapshot{
		Name: r.release.GetReleaseName(), Namespace: r.release.GetReleaseNamespace(),
		Version: stored.snapshot.Version + 1, Status: pending + action, Action: helmv2.ReleaseAction(action),
		ChartName: r.chartName(), ChartVersion: chartVersion, ConfigDigest: digest(r.release.Spec.Values),
		FirstDeployed: now, LastDeployed: now,
	}
	snapshot.Digest = digest(snapshot)
	return revision{snapshot, values}
}

// remember puts a snapshot at the head of the history. One that is deployed supersedes the others.
func (r *reconciliation) remember(snapshot helmv2.Snapshot) {
	for _, earlier := range r.release.Status.History {
		if earlier.Status == deployed && snapshot.Status == deployed {
			earlier.Status = "superseded"
		}
	}
	r.release.Status.History = append(helmv2.Snapshots{&snapshot}, r.release.Status.History...)
}

// rollback deploys the last good revision again, and always succeeds.
func (r *reconciliation) rollback() {
	defer r.storage.end(r.storage.begin(r.container, r.name, rollback, false), false)
	previous, next := r.release.Status.History.Previous(false), r.nextRevision(rollback, Values{})
	next.snapshot.Status, next.snapshot.ConfigDigest = deployed, previous.ConfigDigest
	r.storage.put(r.storageKey(), next)
	r.remember(next.snapshot)
	r.set(helmv2.RemediatedCondition, metav1.ConditionTrue, helmv2.RollbackSucceededReason,
		"Helm rollback to previous release %s with chart %s succeeded", previous.FullReleaseName(), previous.VersionedChartName())
}

func (r *reconciliation) unlock() {
	running := r.storage.begin(r.container, r.name, unlock, false)
	defer r.storage.end(running, false)
	r.storage.harm(Unlocked, r.container, r.name)
	stored, found := r.storage.latest(r.storageKey())
	if !found || !strings.HasPrefix(stored.snapshot.Status, pending) {
		return
	}
	r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, "PendingRelease", "Unlocked Helm release %s with chart %s in %s state",
		stored.snapshot.FullReleaseName(), stored.snapshot.VersionedChartName(), stored.snapshot.Status)
	stored.snapshot.Status = failed
	r.storage.put(r.storageKey(), stored)
}

func (r *reconciliation) test(ctx context.Context) error {
	last := r.release.Status.History.Latest()
	phase, status := "Succeeded", metav1.ConditionTrue
	if r.await(ctx, r.storage.begin(r.container, r.name, test, ValuesOf(r.release).HoldTest), 0) != nil {
		phase, status = "Failed", metav1.ConditionFalse
		r.release.GetActiveRemediation().IncrementFailureCount(r.release)
	}
	last.SetTestHooks(map[string]*helmv2.TestHookStatus{last.Name + "-test": {Phase: phase}})
	r.set(helmv2.TestSuccessCondition, status, "Test"+phase, "Helm test %s for release %s with chart %s",
		strings.ToLower(phase), last.FullReleaseName(), last.VersionedChartName())
	return ctx.Err()
}

// uninstall removes the release that the history names. It sets no marker and takes no lock.
func (r *reconciliation) uninstall(ctx context.Context) error {
	status := &r.release.Status
	if last := status.History.Latest(); last != nil && status.StorageNamespace != "" {
		key := status.StorageNamespace + "/" + last.Name
		stored, found := r.storage.latest(key)
		if found && stored.snapshot.Digest != last.Digest {
			r.storage.harm(Uninstalled, r.container, r.name)
		}
		defer r.summarize()
		if err := r.await(ctx, r.storage.begin(r.container, r.name, uninstall, stored.values.HoldUninstall), 0); err != nil {
			r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, helmv2.UninstallFailedReason,
				"Helm uninstall failed for release %s with chart %s: %s", last.FullReleaseName(), last.VersionedChartName(), err)
			return err
		}
		r.storage.remove(key)
		r.unset(helmv2.TestSuccessCondition)
		r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, helmv2.UninstallSucceededReason,
			"Helm uninstall succeeded for release %s with chart %s", last.FullReleaseName(), last.VersionedChartName())
	}
	status.History, status.StorageNamespace = nil, ""
	return nil
}

// await lets an action take its time, and ends it. It fails on a timeout or if the process ends.
func (r *reconciliation) await(ctx context.Context, running *run, duration time.Duration) error {
	return r.awaitWithin(ctx, running, duration, r.timeout(running.Name))
}

func (r *patcher) awaitWithin(ctx context.Context, running *run, duration, limit time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	select {
	case <-time.After(duration):
	case <-limited.Done():
	}
	if running.letGo != nil {
		select {
		case <-running.letGo:
		case <-limited.Done():
		}
	}
	err := limited.Err()
	if ended := r.gate.pass(ctx); ended != nil {
		r.storage.harm(Aborted, r.container, running.Release)
		err = ended
	}
	r.storage.end(running, err != nil)
	return err
}

// summarize makes Ready repeat the outcome of the remediation, or else of the test, or else of the last release action.
func (r *reconciliation) summarize() {
	if !r.release.GetTest().Enable {
		r.unset(helmv2.TestSuccessCondition)
	}
	for _, kind := range []string{helmv2.RemediatedCondition, helmv2.TestSuccessCondition, helmv2.ReleasedCondition} {
		if c := meta.FindStatusCondition(r.release.Status.Conditions, kind); c != nil {
			status := c.Status
			if kind == helmv2.RemediatedCondition {
				status = metav1.ConditionFalse
			}
			r.set(ready, status, c.Reason, "%s", c.Message)
			return
		}
	}
}
