package play

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/recorded"
)

// Kustomizations is All for the scenarios of a Kustomization.
func Kustomizations(t *testing.T, options ...lab.Option) map[string][]recorded.Step {
	t.Helper()
	l := lab.New(t, append(options, lab.KustomizeFlag("concurrent", "20"), lab.KustomizeFlag("requeue-dependency", "4s"))...)
	var tapes []*tape
	for _, s := range recorded.KustomizeScenarios {
		r := &tape{lab: l, name: s.Name, reduce: reduceKustomization, alone: slices.ContainsFunc(s.Acts, func(a recorded.KustomizeAct) bool { return a.FailDownloads })}
		r.play, tapes = func(ctx context.Context) error { return r.playKustomization(ctx, s) }, append(tapes, r)
	}
	return record(t, tapes, recorded.KustomizeSequence, &kustomizev1.KustomizationList{}, &corev1.ConfigMapList{})
}

func (r *tape) playKustomization(ctx context.Context, s recorded.KustomizeScenario) (err error) {
	if s.Applied {
		if err = r.kustomizeAct(ctx, recorded.FirstCommit); err == nil {
			r.startHere()
		}
	}
	for i := 0; err == nil && i < len(s.Acts); i++ {
		err = r.kustomizeAct(ctx, s.Acts[i])
	}
	return err
}

func (r *tape) kustomizeAct(ctx context.Context, act recorded.KustomizeAct) (err error) {
	defer r.failDownloads(act.FailDownloads)()
	if act.Push != nil {
		if _, err := r.lab.Kubelet.Publish(ctx, r.subject(), *act.Push); err != nil {
			return err
		}
	}
	var written int64
	switch k, dependency := fixture.Kustomization(r.subject()), r.name+"/"+recorded.Dependency; {
	case act.CreateDependency:
		_, err = r.lab.Kubelet.Publish(ctx, dependency, fakeflux.Commit{})
		err = errors.Join(err, r.lab.Client.Create(ctx, fixture.Kustomization(dependency)))
	case act.Delete:
		err = r.lab.Client.Delete(ctx, k)
	case act.Edit != nil:
		written, err = r.edit(ctx, k, func() { act.Edit(k) })
	}
	if err != nil {
		return err
	}
	return r.await(ctx, written, act.Delete, func(o client.Object) bool { return act.Until(o.(*kustomizev1.Kustomization)) })
}

func reduceKustomization(o client.Object) json.RawMessage {
	k := o.(*kustomizev1.Kustomization).DeepCopy()
	k.TypeMeta, k.ObjectMeta, k.Status.History = metav1.TypeMeta{}, bare(&k.ObjectMeta), nil
	return workDirs.ReplaceAll(encode(k), []byte("/tmp/kustomization"))
}

var workDirs = regexp.MustCompile(`/[\w./-]*/kustomization-\d+`)
