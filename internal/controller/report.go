package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/metrics"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// reporter turns what happens into log lines, events and metrics, each once.
type reporter struct {
	log logr.Logger
	// events is nil unless start was called.
	events  record.EventRecorder
	metrics *metrics.Metrics
	// standing holds the notices of the last step. It belongs to the loop.
	standing map[shard.Problem]bool

	mu       sync.Mutex
	troubles map[string]string
}

func (r *reporter) start(ctx context.Context, client *cluster.Client) error {
	core, err := typedcorev1.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return fmt.Errorf("setting up events: %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	r.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: shard.Manager})
	return nil
}

// trouble logs a task's error unless it is the same as the last time. A nil error ends it.
func (r *reporter) trouble(ctx context.Context, task string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		delete(r.troubles, task)
	case errors.Is(ctx.Err(), context.Canceled):
	case r.troubles[task] != err.Error():
		if r.troubles == nil {
			r.troubles = map[string]string{}
		}
		r.troubles[task] = err.Error()
		r.log.Error(err, "cannot go on with this until it is put right, and will keep trying", "task", task)
	}
}

// notices reports those that did not stand at the last step. resumed says that an
// operator has run here before, and has already made the remarks into events.
func (r *reporter) notices(notices []fleet.Notice, resumed bool) {
	standing := make(map[shard.Problem]bool, len(notices))
	for _, n := range notices {
		if n.Remark && resumed && r.standing == nil {
			n.Deployment = nil
		}
		if !r.standing[n.Problem] && !standing[n.Problem] {
			r.notice(n)
		}
		standing[n.Problem] = true
	}
	r.standing = standing
}

func (r *reporter) notice(n fleet.Notice) {
	log, text := r.log.WithValues("reason", n.Reason), n.Message
	if n.Fix != "" {
		log, text = log.WithValues("fix", n.Fix), text+". Fix: "+n.Fix
	}
	kind := corev1.EventTypeWarning
	switch n.Severity {
	case fleet.Error:
		log.Error(nil, n.Message)
	case fleet.Warning:
		log.Info(n.Message, "warning", true)
	default:
		log.Info(n.Message)
		kind = corev1.EventTypeNormal
	}
	if r.events == nil {
		return
	}
	if rel := n.Release; rel != nil {
		r.events.Event(&corev1.ObjectReference{
			APIVersion: helmv2.GroupVersion.String(), Kind: helmv2.HelmReleaseKind, Namespace: rel.Namespace, Name: rel.Name, UID: rel.UID,
		}, kind, n.Reason, text)
	} else if d := n.Deployment; d != nil {
		r.events.Event(&corev1.ObjectReference{
			APIVersion: "apps/v1", Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, UID: d.UID,
		}, kind, n.Reason, text)
	}
}

func (r *reporter) about(rel *release.Release, severity fleet.Severity, reason, message, fix string) {
	r.notice(fleet.Notice{Severity: severity, Release: rel, Problem: shard.Problem{Reason: reason, Message: message, Fix: fix}})
}

// Moved implements handover.Reporter. A move gets no event: that would double the writes.
func (r *reporter) Moved(move placement.Move, rel *release.Release) {
	r.metrics.Moved(move)
	log := r.log
	if move.Reason == placement.Place {
		log = log.V(1)
	}
	log.Info("moved a release", "release", rel.String(), "from", fleet.Where(rel.Key), "to", fleet.Where(move.To), "reason", move.Reason)
	if move.Reason == placement.Restore {
		r.about(rel, fleet.Warning, "KeyRestored",
			fmt.Sprintf("the key of %s was changed while %s was running an action on it, and has been put back", rel.ID, move.To),
			"leave the label "+shard.KeyLabel+" to flux-sharder, or change it while the release is idle")
	}
}

// Deferred implements handover.Reporter.
func (r *reporter) Deferred(move placement.Move, rel *release.Release, verdict handover.Verdict) {
	r.metrics.Deferred()
	r.about(rel, fleet.Info, "MoveWaiting", fmt.Sprintf("%s moves from %s to %s (%s), and waits for %s",
		rel.ID, fleet.Where(rel.Key), fleet.Where(move.To), move.Reason, verdict.WaitsFor(rel)), "")
}

// Failed implements handover.Reporter.
func (r *reporter) Failed(move placement.Move, err error, attempt int) {
	if r.metrics.Failed(); attempt == 1 && !errors.Is(err, context.Canceled) {
		r.about(move.Release, fleet.Warning, "MoveFailed",
			fmt.Sprintf("cannot move %s to %s, and will keep trying: %v", move.Release.ID, fleet.Where(move.To), err),
			"let flux-sharder change the label "+shard.KeyLabel+" of this release")
	}
}
