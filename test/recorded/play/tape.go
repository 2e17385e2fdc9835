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

// tape records one scenario, which runs in the namespace of its name.
type tape struct {
	lab  *lab.Lab
	name string
	// alone marks one that fails downloads, which they do for a whole controller.
	alone  bool
	play   func(context.Context) error
	reduce func(client.Object) json.RawMessage

	mu       sync.Mutex
	versions []version
	writes   []write
	gone     bool
	// first indexes the version that the recording starts with.
	first int
}

type version struct {
	client.Object
	at   time.Time
	held bool
}

// write is one to Helm's storage, or to what a Kustomization applies.
type write struct {
	revision int64
	what     string
}

// record plays the tapes, and returns the steps by name. One that gets stuck fails the test, and has the steps that were seen.
func record(t *testing.T, tapes []*tape, sequence func([]recorded.Step) []string, watched ...client.ObjectList) map[string][]recorded.Step {
	t.Helper()
	play := func(r *tape) {
		if err := r.run(t.Context(), watched); err != nil {
			t.Errorf("%s: %v after:\n%s", r.name, err, strings.Join(sequence(r.steps()), "\n"))
		}
	}
	var together sync.WaitGroup
	for _, r := range tapes {
		if !r.alone {
			together.Go(func() { play(r) })
		}
	}
	together.Wait()
	steps := map[string][]recorded.Step{}
	for _, r := range tapes {
		if r.alone {
			play(r)
		}
	}
	for _, r := range tapes {
		steps[r.name] = r.steps()
	}
	return steps
}

func (r *tape) subject() string { return r.name + "/" + recorded.Name }

func (r *tape) run(ctx context.Context, watched []client.ObjectList) error {
	ctx, cancel := context.WithTimeout(ctx, 3*lab.Patience)
	defer cancel()
	if err := fixture.CreateNamespace(ctx, r.lab.Client, r.name); err != nil {
		return err
	}
	for _, list := range watched {
		stream, err := r.lab.Client.Watch(ctx, list, client.InNamespace(r.name), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		if err != nil {
			return err
		}
		go func() {
			for event := range stream.ResultChan() {
				r.note(event)
			}
		}()
	}
	return r.play(ctx)
}

// startHere makes the latest version the first of the recording.
func (r *tape) startHere() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.first = len(r.versions) - 1
}

func (r *tape) note(event watch.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch o := event.Object.(type) {
	case *corev1.ConfigMap:
		r.writes = append(r.writes, write{revision(o), o.Name + " " + strings.ToLower(string(event.Type))})
	case *corev1.Secret:
		status := o.Labels["status"]
		if event.Type == watch.Deleted {
			status = "removed"
		}
		if name := o.Labels["name"]; name != recorded.Dependency {
			r.writes = append(r.writes, write{revision(o), fmt.Sprintf("%s.v%s %s", name, o.Labels["version"], status)})
		}
	case client.Object:
		if o.GetName() != recorded.Name {
			return
		}
		if r.gone = event.Type == watch.Deleted; !r.gone {
			r.versions = append(r.versions, version{Object: o, at: time.Now()})
		}
	}
}

// revision orders writes of any kind, as one etcd numbers them all.
func revision(o client.Object) int64 {
	n, _ := strconv.ParseInt(o.GetResourceVersion(), 10, 64)
	return n
}

// edit changes the object, or creates it, and returns the revision of the change.
func (r *tape) edit(ctx context.Context, object client.Object, edit func()) (int64, error) {
	api := r.lab.Client
	if err := api.Get(ctx, fixture.ObjectKey(r.subject()), object); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	patch := client.MergeFrom(object.DeepCopyObject().(client.Object))
	if edit(); object.GetUID() == "" {
		return 0, api.Create(ctx, object)
	}
	err := api.Patch(ctx, object, patch)
	return revision(object), err
}

// failDownloads lasts until heal is called.
func (r *tape) failDownloads(fail bool) (heal func()) {
	if !fail {
		return func() {}
	}
	r.lab.Kubelet.Inject(r.lab.MainName, fakeflux.Fault{NoCharts: true})
	return func() { r.lab.Kubelet.Heal(r.lab.MainName) }
}

// await waits until the object is gone if it was deleted, and otherwise for a version from written on that is done.
func (r *tape) await(ctx context.Context, written int64, deleted bool, done func(client.Object) bool) error {
	defer time.Sleep(quiet)
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if deleted || len(r.versions) == 0 {
			return r.gone, nil
		}
		latest := r.versions[len(r.versions)-1]
		return revision(latest) >= written && done(latest.Object), nil
	})
}

func (r *tape) steps() []recorded.Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	var steps []recorded.Step
	for i := r.first; i < len(r.versions); i++ {
		v, last := r.versions[i], i == len(r.versions)-1
		step := recorded.Step{User: i == 0, Held: v.held, Object: r.reduce(v.Object)}
		if i > 0 {
			step.User = v.GetGeneration() != r.versions[i-1].GetGeneration() || len(v.GetAnnotations()) != len(r.versions[i-1].GetAnnotations())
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

// bare returns the metadata that a recording keeps.
func bare(m *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, Generation: m.Generation,
		Annotations: m.Annotations, Finalizers: m.Finalizers, DeletionTimestamp: m.DeletionTimestamp,
	}
}

func encode(o client.Object) json.RawMessage {
	data, _ := json.Marshal(o) // API objects always encode
	data = times.ReplaceAll(data, []byte("2026-01-01T00:00:00Z"))
	return unset.ReplaceAll(ports.ReplaceAll(data, []byte("127.0.0.1:80")), nil)
}
