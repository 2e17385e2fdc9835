package fakeflux

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The actions, and the states of a revision, as Helm names them.
const (
	install   = "install"
	upgrade   = "upgrade"
	test      = "test"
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

// runActions runs actions until the release is in sync or has failed. No action starts unless its
// marker was saved.
func (r *reconciliation) runActions(ctx context.Context) error {
	for action := r.nextAction(); action != ""; action = r.nextAction() {
		marker := fmt.Sprintf("Running '%s' action with timeout of %s", action, r.release.GetTimeout().Duration)
		r.progress(marker)
		if action == install || action == upgrade {
			r.set(ready, metav1.ConditionUnknown, progressing, "%s", marker)
		}
		if err := r.save(ctx); err != nil {
			return err
		}
		err := r.perform(ctx, action)
		r.summarize()
		if err != nil {
			return err
		}
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	r.unset(reconciling)
	r.summarize()
	if last := r.release.Status.History.Latest(); last.Status == failed || last.HasTestInPhase("Failed") {
		r.set(stalled, metav1.ConditionTrue, "RetriesExceeded", "Failed to %s after 1 attempt(s)", r.release.Status.LastAttemptedReleaseAction)
	}
	return nil
}

// nextAction compares the storage with the spec and the history. It returns "" if nothing is due.
func (r *reconciliation) nextAction() string {
	stored, found := r.storage.latest(r.storageKey())
	last := r.release.Status.History.Latest()
	switch {
	case !found:
		return install
	case strings.HasPrefix(stored.snapshot.Status, pending):
		return unlock
	case last == nil || last.Version != stored.snapshot.Version || last.Status != stored.snapshot.Status:
		r.storage.harm(HistoryLost, r.container, r.name)
		r.release.Status.History = nil
		return upgrade
	case last.ConfigDigest != digest(r.release.Spec.Values):
		return upgrade
	case last.Status == deployed && r.release.GetTest().Enable && !last.HasBeenTested():
		return test
	default:
		return ""
	}
}

func (r *reconciliation) perform(ctx context.Context, action string) error {
	switch action {
	case unlock:
		r.unlock()
		return nil
	case test:
		return r.test(ctx)
	default:
		return r.deploy(ctx, action)
	}
}

// deploy installs or upgrades. It returns an error only if nothing was stored or the process is
// ending: a stored failure is not retried.
func (r *reconciliation) deploy(ctx context.Context, action string) error {
	values := ValuesOf(r.release)
	reason := map[string]string{install: "Install", upgrade: "Upgrade"}[action]
	r.release.Status.LastAttemptedReleaseAction = helmv2.ReleaseAction(action)
	r.unset(helmv2.TestSuccessCondition)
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
	case ctx.Err() != nil && !terminated(ctx):
		return err // a killed process leaves its revision pending
	default:
		next.snapshot.Status = failed
		fail(err)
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

// remember puts a snapshot at the head of the history, which keeps one before it.
func (r *reconciliation) remember(snapshot helmv2.Snapshot) {
	history := helmv2.Snapshots{&snapshot}
	if last := r.release.Status.History.Latest(); last != nil && last.Version < snapshot.Version {
		if last.Status == deployed && snapshot.Status == deployed {
			last.Status = "superseded"
		}
		history = append(history, last)
	}
	r.release.Status.History = history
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
	}
	last.SetTestHooks(map[string]*helmv2.TestHookStatus{last.Name + "-test": {Phase: phase}})
	r.set(helmv2.TestSuccessCondition, status, "Test"+phase, "Helm test %s for release %s with chart %s",
		strings.ToLower(phase), last.FullReleaseName(), last.VersionedChartName())
	return ctx.Err()
}

// uninstall removes the release that the history names. It sets no marker.
func (r *reconciliation) uninstall(ctx context.Context) error {
	status := &r.release.Status
	if last := status.History.Latest(); last != nil && status.StorageNamespace != "" {
		key := status.StorageNamespace + "/" + last.Name
		stored, _ := r.storage.latest(key)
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
	limited, cancel := context.WithTimeout(ctx, r.release.GetTimeout().Duration)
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
		r.storage.harm(Aborted, r.container, r.name)
		err = ended
	}
	r.storage.end(running, err != nil)
	return err
}
