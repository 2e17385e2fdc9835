package fakeflux

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/model"
)

const pollPeriod = 10 * time.Millisecond

// host is the model.Host of one reconcile, over a real API server.
type host struct {
	*controller
	// ctx ends with the process.
	ctx context.Context
	// name is the object's key in the cache, and subject its name in the Storage.
	name, subject string
}

func (*host) Now() time.Time { return time.Now() }

func (h *host) Poll(limit time.Duration, done func() bool) {
	// The caller sees from done whether the limit was reached.
	_ = wait.PollUntilContextTimeout(h.ctx, pollPeriod, limit, true, func(context.Context) (bool, error) {
		return done(), nil
	})
}

func (h *host) Cached() model.Object { return h.cached(h.name) }

func (h *host) Get(id types.NamespacedName) model.Object {
	other := model.Copy(h.program.empty)
	err := h.api.Get().Namespace(id.Namespace).Resource(h.program.resource()).Name(id.Name).Do(h.ctx).Into(other)
	if err != nil {
		return nil
	}
	return other
}

func (h *host) WriteConditions(over model.Object, conditions []metav1.Condition) error {
	after := model.Copy(over)
	after.SetConditions(conditions)
	return h.send(client.MergeFromWithOptions(over, client.MergeFromWithOptimisticLock{}), after, "status")
}

func (h *host) WriteRest(before, after model.Object) error {
	finalizers := model.Copy(before)
	finalizers.SetFinalizers(after.GetFinalizers())
	finalizersErr := h.sendIfChanged(before, finalizers)

	status := model.Copy(after)
	status.SetFinalizers(before.GetFinalizers())
	status.SetConditions(before.GetConditions())
	return errors.Join(finalizersErr, h.sendIfChanged(before, status, "status"))
}

func (h *host) sendIfChanged(before, after model.Object, subresource ...string) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return h.send(client.MergeFrom(before), after, subresource...)
}

func (h *host) send(patch client.Patch, after model.Object, subresource ...string) error {
	data, err := patch.Data(after)
	if err != nil {
		return err
	}
	return h.api.Patch(types.MergePatchType).
		Namespace(after.GetNamespace()).Resource(h.program.resource()).Name(after.GetName()).SubResource(subresource...).
		Param("fieldManager", h.program.name).Body(data).Do(h.ctx).Error()
}

func (h *host) Notice(mishap model.Mishap) { h.storage.harm(HarmKind(mishap), h.container, h.subject) }

// conduct is how an action or a step behaves.
type conduct struct {
	// takes is how long it runs, unless it is held for longer or reaches its limit.
	takes, limit time.Duration
	held, kills  bool
}

// run records an action in the Storage, and lets it take its time. It fails at its limit, or if the process ends.
func (h *host) run(name string, c conduct) error {
	running := h.storage.begin(h.container, h.subject, name, c.held)
	if c.kills {
		h.stop(fmt.Errorf("killed by %s", h.subject))
	}
	limited, cancel := context.WithTimeout(h.ctx, c.limit)
	defer cancel()
	select {
	case <-time.After(c.takes):
	case <-limited.Done():
	}
	if c.held {
		select {
		case <-running.letGo:
		case <-limited.Done():
		}
	}
	err := limited.Err()
	if ended := h.gate.pass(h.ctx); ended != nil {
		h.storage.harm(Aborted, h.container, h.subject)
		err = ended
		if !terminated(h.ctx) {
			err = model.ErrKilled
		}
	}
	h.storage.end(running, err != nil)
	return err
}

// refusedDownload is what the real controller's HTTP client says of a host that refuses connections. Nothing is dialled.
func (h *host) refusedDownload(path string) string {
	server := "source-controller." + h.namespace + ".svc.cluster.local."
	for _, env := range h.spec.Env {
		if env.Name == "SOURCE_CONTROLLER_LOCALHOST" && env.Value != "" {
			server = env.Value
		}
	}
	url := "http://" + server + path
	return fmt.Sprintf("GET %s giving up after 10 attempt(s): Get %q: dial tcp %s: connect: connection refused", url, url, server)
}
