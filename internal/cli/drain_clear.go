package cli

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// clearAway is the drain of a cluster that has lost the CRD. With no release left to harm, it needs neither the
// guard nor the loop, which could not start. Where there is no sign of us, the missing CRD is the error that it was.
func (d *drain) clearAway(ctx context.Context, notServed error) error {
	view, err := d.lookAt(ctx, &object.Store{})
	if err != nil {
		return err
	}
	if view.Snapshot.Record.Version == "" && view.HoldsNothing() && !outlivedMain(view) && !d.uninstall {
		return notServed
	}
	if err := d.WriteRecord(ctx, map[string]string{snapshot.DrainedEntry: "true", snapshot.PausedEntry: ""}); err != nil {
		return err
	}
	view, err = d.awaitNoLeftovers(ctx)
	if err != nil {
		return err
	}
	if _, leads := view.Snapshot.Leader(d.now()); !leads {
		if err := d.DropRecord(ctx, func(snapshot.Record) bool { return !d.keepsRecord }); err != nil {
			return err
		}
	}
	const gone = "flux-sharder's shards are gone; the cluster has no {Kind} CRD, so there was nothing to hand back"
	_, err = fmt.Fprintln(d.Out, d.kind.Say.Sprintf(gone))
	return err
}

// awaitNoLeftovers deletes what is left of the shards until nothing is, and returns the decision that shows it.
func (d *drain) awaitNoLeftovers(ctx context.Context) (*fleet.Decision, error) {
	var view *fleet.Decision
	var lastErr error
	done := controller.Poll(ctx, d.app.clock, timing.Step, func() bool {
		view, lastErr = d.lookAt(ctx, &object.Store{})
		if lastErr != nil {
			return false
		}
		lastErr = d.removeLeftovers(ctx, view)
		return lastErr == nil && view.Leftovers(nil) == 0
	})
	if !done {
		notGone := errors.New("the shards are not gone yet: run the command again to go on")
		return nil, unfinished(ctx, errors.Join(notGone, lastErr))
	}
	return view, nil
}

func (d *drain) removeLeftovers(ctx context.Context, view *fleet.Decision) error {
	var failures []error
	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: d.settings.Namespace, Name: name}
	}
	for _, sh := range view.Inventory.Shards {
		if sh.Deployment != nil && sh.Ours() {
			failures = append(failures, d.Remove(ctx, sh.Deployment))
		}
	}
	for _, name := range view.Provision.UnusedServices {
		failures = append(failures, d.Remove(ctx, &corev1.Service{ObjectMeta: named(name)}))
	}
	for _, name := range view.Provision.UnusedLeases {
		failures = append(failures, d.Remove(ctx, &coordinationv1.Lease{ObjectMeta: named(name)}))
	}
	return errors.Join(failures...)
}
