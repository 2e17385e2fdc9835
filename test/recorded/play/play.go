// Package play runs the recorded scenarios in a lab, whose controller may be real or simulated.
package play

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/recorded"
)

// quiet follows each act, so that the next does not overtake the controller's last write. The
// controller's retries are set well beyond it.
const quiet = 500 * time.Millisecond

// All plays every scenario, and returns the steps by its name. One that gets stuck fails the test,
// and has the steps that were seen.
func All(t *testing.T, options ...lab.Option) map[string][]recorded.Step {
	t.Helper()
	l := lab.New(t, append(options, lab.MainFlag("concurrent", "20"), lab.MainFlag("requeue-dependency", "4s"),
		lab.MainFlag("min-retry-delay", "4s"), lab.MainFlag("max-retry-delay", "4s"))...)
	runs := make([]*run, len(recorded.Scenarios))
	play := func(r *run) {
		if err := r.play(t.Context()); err != nil {
			t.Errorf("%s: %v after:\n%s", r.Name, err, strings.Join(recorded.Sequence(r.steps()), "\n"))
		}
	}
	// Downloads fail for a whole controller, so those scenarios come last, one by one.
	var together sync.WaitGroup
	var alone []*run
	for i, scenario := range recorded.Scenarios {
		runs[i] = &run{Scenario: scenario, lab: l}
		if slices.ContainsFunc(scenario.Acts, func(a recorded.Act) bool { return a.FailDownloads }) {
			alone = append(alone, runs[i])
		} else {
			together.Go(func() { play(runs[i]) })
		}
	}
	together.Wait()
	for _, r := range alone {
		play(r)
	}
	steps := map[string][]recorded.Step{}
	for _, r := range runs {
		steps[r.Name] = r.steps()
	}
	return steps
}

type run struct {
	recorded.Scenario
	lab *lab.Lab

	mu       sync.Mutex
	versions []version
	writes   []write
	gone     bool
	// first indexes the version that the recording starts with.
	first int
}

type version struct {
	*helmv2.HelmRelease
	at   time.Time
	held bool
}

// write is one to Helm's storage.
type write struct {
	revision int64
	what     string
}

func (r *run) release() string { return r.Name + "/" + recorded.Name }

func (r *run) play(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*lab.Patience)
	defer cancel()
	if err := fixture.CreateNamespace(ctx, r.lab.Client, r.Name); err != nil {
		return err
	}
	for _, list := range []client.ObjectList{&helmv2.HelmReleaseList{}, &corev1.SecretList{}} {
		stream, err := r.lab.Client.Watch(ctx, list, client.InNamespace(r.Name), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		if err != nil {
			return err
		}
		go func() {
			for event := range stream.ResultChan() {
				r.note(event)
			}
		}()
	}
	if r.Installed != nil {
		if err := r.act(ctx, recorded.Act{Edit: r.Installed, Until: fixture.Ready}); err != nil {
			return err
		}
		r.mu.Lock()
		r.first = len(r.versions) - 1
		r.mu.Unlock()
	}
	for _, act := range r.Acts {
		if err := r.act(ctx, act); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) note(event watch.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch o := event.Object.(type) {
	case *helmv2.HelmRelease:
		if o.Name != recorded.Name {
			return
		}
		if r.gone = event.Type == watch.Deleted; !r.gone {
			r.versions = append(r.versions, version{HelmRelease: o, at: time.Now()})
		}
	case *corev1.Secret:
		status := o.Labels["status"]
		if event.Type == watch.Deleted {
			status = "removed"
		}
		if name := o.Labels["name"]; name != recorded.Dependency {
			r.writes = append(r.writes, write{revision(o), fmt.Sprintf("%s.v%s %s", name, o.Labels["version"], status)})
		}
	}
}

// revision orders writes of any kind, as one etcd numbers them all.
func revision(o client.Object) int64 {
	n, _ := strconv.ParseInt(o.GetResourceVersion(), 10, 64)
	return n
}

func (r *run) act(ctx context.Context, act recorded.Act) error {
	if act.FailDownloads {
		r.lab.Kubelet.Inject(r.lab.MainName, fakeflux.Fault{NoCharts: true})
		defer r.lab.Kubelet.Heal(r.lab.MainName)
	}
	written, err := r.change(ctx, act)
	if err == nil && act.LetGo {
		err = r.letGo(ctx)
	}
	if err != nil {
		return err
	}
	defer time.Sleep(quiet)
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if act.Delete || len(r.versions) == 0 {
			return r.gone, nil
		}
		latest := r.versions[len(r.versions)-1]
		return revision(latest) >= written && act.Until(latest.HelmRelease), nil
	})
}

// change returns the revision of an edit.
func (r *run) change(ctx context.Context, act recorded.Act) (int64, error) {
	api, release := r.lab.Client, fixture.Release(r.release())
	switch {
	case act.CreateDependency:
		return 0, api.Create(ctx, fixture.Release(r.Name+"/"+recorded.Dependency))
	case act.Delete:
		return 0, api.Delete(ctx, release)
	case act.Edit == nil:
		return 0, nil
	}
	if err := api.Get(ctx, fixture.ObjectKey(r.release()), release); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	patch := client.MergeFrom(release.DeepCopy())
	if act.Edit(release); release.UID == "" {
		return 0, api.Create(ctx, release)
	}
	err := api.Patch(ctx, release, patch)
	return revision(release), err
}

func (r *run) letGo(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return r.lab.Kubelet.Held(ctx, r.release())
	})
	if err != nil {
		return fmt.Errorf("no action is held: %w", err)
	}
	time.Sleep(quiet)
	r.mu.Lock()
	r.versions[len(r.versions)-1].held = true
	r.mu.Unlock()
	_, err = r.lab.Kubelet.LetGo(ctx, r.release())
	return err
}

func (r *run) steps() []recorded.Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	var steps []recorded.Step
	for i := r.first; i < len(r.versions); i++ {
		v, last := r.versions[i], i == len(r.versions)-1
		step := recorded.Step{User: i == 0, Held: v.held, Object: reduce(v.HelmRelease)}
		if i > 0 {
			step.User = v.Generation != r.versions[i-1].Generation || len(v.Annotations) != len(r.versions[i-1].Annotations)
		}
		if !last {
			step.Millis = r.versions[i+1].at.Sub(v.at).Round(10 * time.Millisecond).Milliseconds()
		}
		for _, w := range r.writes {
			if w.revision > revision(v) && (last || w.revision < revision(r.versions[i+1])) {
				step.Storage = append(step.Storage, w.what)
			}
		}
		step.Storage = slices.Compact(step.Storage)
		steps = append(steps, step)
	}
	return steps
}

var (
	times = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	ports = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	// unset matches what the API's types cannot omit.
	unset = regexp.MustCompile(`"\w+":(""|null),|,"\w+":(""|null)`)
)

func reduce(r *helmv2.HelmRelease) json.RawMessage {
	r = r.DeepCopy()
	r.TypeMeta, r.ObjectMeta = metav1.TypeMeta{}, metav1.ObjectMeta{
		Namespace: r.Namespace, Name: r.Name, Generation: r.Generation,
		Annotations: r.Annotations, Finalizers: r.Finalizers, DeletionTimestamp: r.DeletionTimestamp,
	}
	status := &r.Status
	status.Inventory, status.LastAttemptedConfigDigest, status.LastAttemptedReleaseActionDuration = nil, "", nil
	for i, s := range status.History {
		status.History[i] = &helmv2.Snapshot{Name: s.Name, Version: s.Version, Status: s.Status, ChartName: s.ChartName}
	}
	data, _ := json.Marshal(r) // API objects always encode
	data = times.ReplaceAll(data, []byte("2026-01-01T00:00:00Z"))
	return unset.ReplaceAll(ports.ReplaceAll(data, []byte("127.0.0.1:80")), nil)
}
