package kube_test

import (
	"context"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// emptyCluster lists nothing, and keeps its watches open. It is older than watches that begin with a list.
func emptyCluster(w http.ResponseWriter, req *http.Request) {
	switch query := req.URL.Query(); {
	case query.Has("sendInitialEvents"):
		answer(http.StatusUnprocessableEntity, status(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid))(w, req)
	case query.Get("watch") == "true":
		send(w, "")
		<-req.Context().Done()
	case strings.Contains(req.Header.Get("Accept"), "PartialObjectMetadata") && path.Base(req.URL.Path) == "namespaces":
		send(w, `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadataList","metadata":{"resourceVersion":"1"},"items":[]}`)
	default:
		send(w, `{"metadata":{"resourceVersion":"1"},"items":[]}`)
	}
}

func TestEveryWatchTellsOfItsFailureAndOfItsEnd(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithTimeout(t.Context(), patience)
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		granted atomic.Bool
	)
	defer running.Wait()
	defer stop()
	client := connect(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Query().Get("watch") == "true" && !granted.Load() {
			answer(http.StatusForbidden, status(http.StatusForbidden, metav1.StatusReasonForbidden))(w, req)
		} else {
			emptyCluster(w, req)
		}
	})
	resources := []string{"configmaps", "deployments", "helmreleases", "leases", "namespaces", "pods", "services"}
	failed, recovered := map[string]bool{}, map[string]bool{}
	failing := func(resource string, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failed[resource] = true
		} else if recovered[resource] = true; !granted.Load() {
			t.Errorf("%s is said to run while it can only be listed", resource)
		}
		if granted.Store(len(failed) == len(resources)); len(recovered) == len(resources) {
			stop()
		}
	}
	mgr, err := client.NewManager(kube.ManagerOptions{Log: logr.Discard()})
	if err != nil {
		t.Fatal(err)
	}
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil {
			t.Error(err)
		}
	})
	<-mgr.Elected()
	if err := client.Watch(ctx, kube.Watcher{
		Objects: &object.Store{}, Failing: failing, NamespaceChanged: func(string, *snapshot.Namespace) {},
		Go: func(run func(context.Context)) { running.Go(func() { run(ctx) }) },
	}); err != nil && ctx.Err() == nil {
		t.Fatal(err)
	}
	running.Wait()
	mu.Lock()
	defer mu.Unlock()
	for _, resource := range resources {
		if !failed[resource] || !recovered[resource] {
			t.Errorf("%s: told of its failure %t, and of the end %t", resource, failed[resource], recovered[resource])
		}
	}
}
