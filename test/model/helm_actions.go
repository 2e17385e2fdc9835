package model

import (
	"errors"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The actions, as Helm names them.
const (
	Install   = "install"
	Upgrade   = "upgrade"
	Test      = "test"
	Rollback  = "rollback"
	Unlock    = "unlock"
	Uninstall = "uninstall"
)

// The states of a revision. The name of an action follows pending.
const (
	Deployed   = "deployed"
	superseded = "superseded"
	failed     = "failed"
	pending    = "pending-"
)

// Action is one run of Helm.
type Action struct {
	Name string
	// Key is that of the release in Helm's storage.
	Key     string
	Timeout time.Duration
}

func (r *helmRun) storageKey() string {
	return r.release.GetStorageNamespace() + "/" + r.release.GetReleaseName()
}

func (r *helmRun) action(name, key string) Action {
	return Action{Name: name, Key: key, Timeout: r.timeout(name)}
}

func (r *helmRun) perform(action Action) error {
	switch action.Name {
	case Unlock:
		return r.unlock(action)
	case Test:
		r.test(action)
		return nil
	case Rollback:
		return r.rollback(action)
	default:
		return r.deploy(action)
	}
}

// deploy installs or upgrades. It returns an error only if nothing was stored or the process was killed,
// which leaves the revision pending. A stored failure is left to the remediation.
func (r *helmRun) deploy(action Action) error {
	release := r.release
	release.Status.LastAttemptedReleaseAction = helmv2.ReleaseAction(action.Name)
	r.unset(helmv2.TestSuccessCondition)
	r.unset(helmv2.RemediatedCondition)
	if action.Name == Install {
		release.Status.ClearHistory()
	}
	next := r.nextRevision(action)
	if err := r.helm.Render(action); err != nil {
		r.deployFailed(action, next, err)
		return err
	}

	r.helm.Store(action.Key, new(next))
	err := r.helm.Run(action)
	switch {
	case errors.Is(err, ErrKilled):
		return err
	case err != nil:
		next.Status = failed
		r.deployFailed(action, next, err)
		release.GetActiveRemediation().IncrementFailureCount(release)
	default:
		next.Status = Deployed
		r.deploySucceeded(action, next)
	}
	r.record(action, next)
	return nil
}

func (r *helmRun) deployFailed(action Action, revision helmv2.Snapshot, err error) {
	reason := helmv2.UpgradeFailedReason
	if action.Name == Install {
		reason = helmv2.InstallFailedReason
	}
	message := fmt.Sprintf("Helm %s failed for release %s/%s with chart %s: %s",
		action.Name, revision.Namespace, revision.Name, revision.VersionedChartName(), err)
	r.release.Status.Failures++
	r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, reason, message)
}

func (r *helmRun) deploySucceeded(action Action, revision helmv2.Snapshot) {
	reason := helmv2.UpgradeSucceededReason
	if action.Name == Install {
		reason = helmv2.InstallSucceededReason
	}
	r.set(helmv2.ReleasedCondition, metav1.ConditionTrue, reason, "Helm "+action.Name+" succeeded for "+describe(&revision))
	if r.release.GetTest().Enable {
		r.set(helmv2.TestSuccessCondition, metav1.ConditionUnknown, "AwaitingTests", "Helm "+describe(&revision)+" is awaiting tests")
	}
}

func describe(revision *helmv2.Snapshot) string {
	return "release " + revision.FullReleaseName() + " with chart " + revision.VersionedChartName()
}

func (r *helmRun) nextRevision(action Action) helmv2.Snapshot {
	now := metav1.NewTime(r.host.Now())
	next := helmv2.Snapshot{
		Name:          r.release.GetReleaseName(),
		Namespace:     r.release.GetReleaseNamespace(),
		Version:       1,
		Status:        pending + action.Name,
		Action:        helmv2.ReleaseAction(action.Name),
		ChartName:     r.chart,
		ChartVersion:  ChartVersion,
		ConfigDigest:  r.configDigest(),
		FirstDeployed: now,
		LastDeployed:  now,
	}
	if stored := r.helm.Stored(action.Key); stored != nil {
		next.Version = stored.Version + 1
	}
	next.Digest = digest(fmt.Sprint(action.Key, next.Version, next.ChartName, next.ConfigDigest, now.UnixNano()))
	return next
}

// record stores a revision, and puts it at the head of the history. One that is deployed supersedes the others.
func (r *helmRun) record(action Action, revision helmv2.Snapshot) {
	r.helm.Store(action.Key, new(revision))
	status := &r.release.Status
	for _, earlier := range status.History {
		if earlier.Status == Deployed && revision.Status == Deployed {
			earlier.Status = superseded
		}
	}
	status.History = append(helmv2.Snapshots{&revision}, status.History...)
}

// rollback deploys the last good revision again.
func (r *helmRun) rollback(action Action) error {
	if err := r.helm.Run(action); err != nil {
		return err
	}
	previous := r.release.Status.History.Previous(false)
	next := r.nextRevision(action)
	next.Status = Deployed
	next.ConfigDigest = previous.ConfigDigest
	r.record(action, next)
	message := "Helm rollback to previous " + describe(previous) + " succeeded"
	r.set(helmv2.RemediatedCondition, metav1.ConditionTrue, helmv2.RollbackSucceededReason, message)
	return nil
}

// unlock marks a pending revision as failed, whether or not another controller is still at work on it.
func (r *helmRun) unlock(action Action) error {
	r.host.Notice(Unlocked)
	if err := r.helm.Run(action); err != nil {
		return err
	}
	stored := r.helm.Stored(action.Key)
	if stored == nil || !strings.HasPrefix(stored.Status, pending) {
		return nil
	}
	message := "Unlocked Helm " + describe(stored) + " in " + stored.Status + " state"
	r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, "PendingRelease", message)
	unlocked := *stored
	unlocked.Status = failed
	r.helm.Store(action.Key, &unlocked)
	return nil
}

func (r *helmRun) test(action Action) {
	phase := "Succeeded"
	status := metav1.ConditionTrue
	if r.helm.Run(action) != nil {
		phase = "Failed"
		status = metav1.ConditionFalse
		r.release.GetActiveRemediation().IncrementFailureCount(r.release)
	}
	last := r.release.Status.History.Latest()
	last.SetTestHooks(map[string]*helmv2.TestHookStatus{last.Name + "-test": {Phase: phase}})
	r.set(helmv2.TestSuccessCondition, status, "Test"+phase, "Helm test "+strings.ToLower(phase)+" for "+describe(last))
}

// uninstall removes the release that the history names. It sets no marker and takes no lock.
func (r *helmRun) uninstall() error {
	status := &r.release.Status
	last := status.History.Latest()
	if last != nil && status.StorageNamespace != "" {
		err := r.remove(r.action(Uninstall, status.StorageNamespace+"/"+last.Name), last)
		r.summarize()
		if err != nil {
			return err
		}
	}
	status.History = nil
	status.StorageNamespace = ""
	return nil
}

func (r *helmRun) remove(action Action, last *helmv2.Snapshot) error {
	if stored := r.helm.Stored(action.Key); stored != nil && stored.Digest != last.Digest {
		r.host.Notice(Uninstalled)
	}
	if err := r.helm.Run(action); err != nil {
		message := fmt.Sprintf("Helm uninstall failed for %s: %s", describe(last), err)
		r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, helmv2.UninstallFailedReason, message)
		return err
	}
	r.helm.Store(action.Key, nil)
	r.unset(helmv2.TestSuccessCondition)
	r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, helmv2.UninstallSucceededReason, "Helm uninstall succeeded for "+describe(last))
	return nil
}
