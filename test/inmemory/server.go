// Package inmemory is the one API server in memory. It has optimistic locks and watches, and nothing
// that acts by itself: a test plays the kubelet and the controllers, and decides the fate of each request.
package inmemory

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"flux-sharder/internal/snapshot"
)

// The server's answers to a write whose precondition fails.
var (
	ErrConflict = apierrors.NewConflict(schema.GroupResource{}, "it", errors.New("it has a newer version"))
	ErrExists   = apierrors.NewAlreadyExists(schema.GroupResource{}, "it")
	ErrNotFound = apierrors.NewNotFound(schema.GroupResource{}, "it")
)

// Server holds Flux's namespace. A test reads and writes it directly, while no Client is in a request.
type Server struct {
	Deployments Collection[appsv1.Deployment]
	Pods        Collection[corev1.Pod]
	Leases      Collection[coordinationv1.Lease]
	Services    Collection[corev1.Service]
	// Now is the server's clock.
	Now func() time.Time

	mu      sync.Mutex
	version int
	// namespaces is replaced on each change, and namespaceEdits counts those.
	namespaces     map[string]snapshot.Namespace
	namespaceEdits int
}

// NewServer returns an empty Server.
func NewServer(now func() time.Time) *Server {
	s := &Server{Now: now}
	s.Deployments.server = s
	s.Pods.server = s
	s.Leases.server = s
	s.Services.server = s
	return s
}

// NextVersion returns a resourceVersion that nothing has had.
func (s *Server) NextVersion() string {
	s.version++
	return strconv.Itoa(s.version)
}

// HasNamespace reports whether a namespace exists.
func (s *Server) HasNamespace(name string) bool {
	_, exists := s.namespaces[name]
	return exists
}

// StoreNamespace creates or replaces a namespace.
func (s *Server) StoreNamespace(name string, facts snapshot.Namespace) {
	next := map[string]snapshot.Namespace{}
	maps.Copy(next, s.namespaces)
	next[name] = facts
	s.namespaces = next
	s.namespaceEdits++
}

// Collection holds the objects of one type, in the order of their names. None is changed once it is stored.
type Collection[T any] struct {
	server *Server
	items  []*T
	// listed is the last result of List, or nil after a write.
	listed []T
}

func metaOf[T any](o *T) metav1.Object { return any(o).(metav1.Object) }

func (c *Collection[T]) find(name string) (int, bool) {
	return slices.BinarySearchFunc(c.items, name, func(o *T, name string) int {
		return strings.Compare(metaOf(o).GetName(), name)
	})
}

// Get returns an object, or nil.
func (c *Collection[T]) Get(name string) *T {
	i, found := c.find(name)
	if !found {
		return nil
	}
	return c.items[i]
}

// Version returns the resourceVersion of an object, or "" if there is none.
func (c *Collection[T]) Version(name string) string {
	if o := c.Get(name); o != nil {
		return metaOf(o).GetResourceVersion()
	}
	return ""
}

// List returns all objects. Later writes do not change the result.
func (c *Collection[T]) List() []T {
	if c.listed == nil {
		c.listed = make([]T, len(c.items))
		for i, o := range c.items {
			c.listed[i] = *o
		}
	}
	return c.listed
}

// Store gives an object a new resourceVersion, and stores a shallow copy of it whatever was there.
func (c *Collection[T]) Store(o *T) {
	metaOf(o).SetResourceVersion(c.server.NextVersion())
	i, found := c.find(metaOf(o).GetName())
	if found {
		c.items[i] = new(*o)
	} else {
		c.items = slices.Insert(c.items, i, new(*o))
	}
	c.listed = nil
}

// Delete removes an object, if there is one.
func (c *Collection[T]) Delete(name string) {
	if i, found := c.find(name); found {
		c.items = slices.Delete(c.items, i, i+1)
		c.listed = nil
	}
}

// swappable is the compare of compare-and-swap. A version of "" stands for an object that does not exist.
func swappable(stored, expected string) error {
	switch {
	case stored == expected:
		return nil
	case expected == "":
		return ErrExists
	case stored == "":
		return ErrNotFound
	default:
		return ErrConflict
	}
}
