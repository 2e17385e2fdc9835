package fakeflux

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/model"
)

// KustomizationPrefix comes before "namespace/name" in the name of a Kustomization.
const KustomizationPrefix = "kustomization/"

const commitsPath = "/gitrepository/"

// Step is a part of a Kustomization's reconciliation.
type Step string

// The steps, in their order. Check needs spec.wait, and Prune follows a deletion.
const (
	Fetch Step = "fetch"
	Build Step = "build"
	Apply Step = "apply"
	Check Step = "health check"
	Prune Step = "prune"
)

// Commit is one revision of a GitRepository. Real and simulated controllers obey it alike, except where noted.
type Commit struct {
	// ConfigMaps names those that it applies, each with the revision as its data.
	ConfigMaps []string
	// Broken fails the build, Refused the apply, and Unhealthy the health check. A simulated one fails without waiting for the timeout.
	Broken, Refused, Unhealthy bool

	// Files are added to the artifact, by path. Simulated controllers ignore them.
	Files map[string]string

	// Real controllers ignore the rest.

	// Inventory has more entries for status.inventory, each as namespace_name_group_kind.
	Inventory []string
	// Hold holds a step until [Kubelet.LetGo], and Kill crashes the controller in one.
	Hold, Kill Step
	// Duration is how long the apply takes.
	Duration time.Duration
}

// artifact is a published commit.
type artifact struct {
	Commit
	number int
	path   string
}

func (a *artifact) revision() string { return fmt.Sprintf("main@sha1:%040x", a.number) }

func (a *artifact) files() map[string]string {
	files := map[string]string{"README.md": a.revision()}
	for _, name := range a.ConfigMaps {
		files[name+".yaml"] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {revision: %q}}\n", name, a.revision())
	}
	if a.Broken {
		files["kustomization.yaml"] = "resources: [missing.yaml]\n"
	}
	if a.Refused {
		files["refused.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Refused}}\n"
	}
	if a.Unhealthy {
		files["claim.yaml"] = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + unboundClaim +
			"}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}\n"
	}
	maps.Copy(files, a.Files)
	return files
}

const unboundClaim = "unbound"

// inventory returns the IDs of what the commit applies to a namespace.
func (c *Commit) inventory(namespace string) []string {
	var ids []string
	for _, name := range c.ConfigMaps {
		ids = append(ids, namespace+"_"+name+"__ConfigMap")
	}
	if c.Unhealthy {
		ids = append(ids, namespace+"_"+unboundClaim+"__PersistentVolumeClaim")
	}
	return append(ids, c.Inventory...)
}

// sources plays source-controller.
type sources struct {
	mu       sync.Mutex
	latest   map[string]*artifact // by GitRepository
	packed   sync.Map             // for real controllers, the bytes by path
	watchers sync.Map             // the simulated controllers that lead
}

func (s *sources) get(source string) *artifact {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest[source]
}

func (s *sources) add(source string, commit Commit) *artifact {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := &artifact{Commit: commit, number: 1}
	if last := s.latest[source]; last != nil {
		a.number = last.number + 1
	}
	a.path = fmt.Sprintf("%s%s/%d.tar.gz", commitsPath, source, a.number)
	s.latest[source] = a
	return a
}

// Publish makes a commit the latest of a GitRepository, named "namespace/name", and returns its revision.
// Only real controllers need the GitRepository itself, so only for them is it written.
func (k *Kubelet) Publish(ctx context.Context, source string, commit Commit) (revision string, err error) {
	a := k.sources.add(source, commit)
	for watcher := range k.sources.watchers.Range {
		h := watcher.(*controller)
		for _, object := range h.cache.List() {
			if kustomization, ok := object.(*kustomizev1.Kustomization); ok && model.SourceOf(kustomization) == source {
				h.queue.Add(nameOf(kustomization))
			}
		}
	}
	if k.options.Mode == Real {
		err = k.writeSource(ctx, source, a)
	}
	return a.revision(), err
}

func (k *Kubelet) writeSource(ctx context.Context, source string, a *artifact) error {
	data, err := pack(a.files())
	if err != nil {
		return err
	}
	k.sources.packed.Store(a.path, data)
	object := sourceObject("GitRepository", source, a.path, "", a.revision(), data)
	if err = k.api.Patch(ctx, object, client.Merge); apierrors.IsNotFound(err) {
		return k.api.Create(ctx, object)
	}
	return err
}

func (c *container) serveCommit(w http.ResponseWriter, request *http.Request) {
	switch data, found := c.kubelet.sources.packed.Load(request.URL.Path); {
	case c.noCharts.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(data.([]byte)))
	}
}
