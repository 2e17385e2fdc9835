// Package play runs the recorded scenarios in a lab, whose controller may be real or simulated.
package play

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/recorded"
)

// All plays every scenario of a release, and returns the steps by its name.
func All(t *testing.T, options ...lab.Option) map[string][]recorded.Step {
	t.Helper()
	l := lab.New(t, append(options, lab.MainFlag("concurrent", "20"), lab.MainFlag("requeue-dependency", "4s"),
		lab.MainFlag("min-retry-delay", "4s"), lab.MainFlag("max-retry-delay", "4s"))...)
	var tapes []*tape
	for _, s := range recorded.Scenarios {
		r := &tape{lab: l, name: s.Name, reduce: reduceRelease, alone: slices.ContainsFunc(s.Acts, func(a recorded.Act) bool { return a.FailDownloads })}
		r.play, tapes = func(ctx context.Context) error { return r.playRelease(ctx, s) }, append(tapes, r)
	}
	return record(t, tapes, recorded.Sequence, &helmv2.HelmReleaseList{}, &corev1.SecretList{})
}

func (r *tape) playRelease(ctx context.Context, s recorded.Scenario) (err error) {
	if s.Installed != nil {
		if err = r.act(ctx, recorded.Act{Edit: s.Installed, Until: fixture.Ready}); err == nil {
			r.startHere()
		}
	}
	for i := 0; err == nil && i < len(s.Acts); i++ {
		err = r.act(ctx, s.Acts[i])
	}
	return err
}

func (r *tape) act(ctx context.Context, act recorded.Act) (err error) {
	defer r.failDownloads(act.FailDownloads)()
	var written int64
	switch release := fixture.Release(r.subject()); {
	case act.CreateDependency:
		err = r.lab.Client.Create(ctx, fixture.Release(r.name+"/"+recorded.Dependency))
	case act.Delete:
		err = r.lab.Client.Delete(ctx, release)
	case act.Edit != nil:
		written, err = r.edit(ctx, release, func() { act.Edit(release) })
	}
	if err == nil && act.LetGo {
		err = r.letGo(ctx)
	}
	if err != nil {
		return err
	}
	return r.await(ctx, written, act.Delete, func(o client.Object) bool { return act.Until(o.(*helmv2.HelmRelease)) })
}

func (r *tape) letGo(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return r.lab.Kubelet.Held(ctx, r.subject())
	})
	if err != nil {
		return fmt.Errorf("no action is held: %w", err)
	}
	time.Sleep(quiet)
	r.mu.Lock()
	r.versions[len(r.versions)-1].held = true
	r.mu.Unlock()
	_, err = r.lab.Kubelet.LetGo(ctx, r.subject())
	return err
}

func reduceRelease(o client.Object) json.RawMessage {
	r := o.(*helmv2.HelmRelease).DeepCopy()
	r.TypeMeta, r.ObjectMeta = metav1.TypeMeta{}, bare(&r.ObjectMeta)
	status := &r.Status
	status.Inventory, status.LastAttemptedConfigDigest, status.LastAttemptedReleaseActionDuration = nil, "", nil
	for i, s := range status.History {
		status.History[i] = &helmv2.Snapshot{Name: s.Name, Version: s.Version, Status: s.Status, ChartName: s.ChartName}
	}
	return encode(r)
}
