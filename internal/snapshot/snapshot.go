// Package snapshot is one look at a cluster, as plain values: kube reads it, and the rules decide on it.
package snapshot

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Snapshot is one look at the cluster. Nothing that decides changes it.
type Snapshot struct {
	// These are all in Flux's namespace.
	Deployments []appsv1.Deployment
	Pods        []corev1.Pod
	Leases      []coordinationv1.Lease
	Services    []corev1.Service

	// Uncached means that the Deployments and pods were just read from the API server.
	Uncached bool
	// Readings are the latest of the controllers' metrics, by key.
	Readings map[string]Reading
	// Refusals are the writes that keep failing, in order.
	Refusals []Refusal

	// Fetches are the reconciles that were seen to get their artifact since the last snapshot.
	Fetches []Fetch
	// Probed is when the API server last answered a probe, or zero. LeaseRefused means
	// that it has failed a write to a Lease since the last snapshot, as it may the shards' too.
	Probed       time.Time
	LeaseRefused bool
	// Admitted maps each group that a new object has started since the last plan to its shard.
	Admitted map[string]string

	APIServerIP string
	// Webhooks names the other operators whose webhook is known to be registered.
	Webhooks []string
	// PoolPolicy is the admission policy that protects the pools.
	PoolPolicy PoolPolicy
	// ServerClock means that the time given with it is by the API server's clock.
	ServerClock bool
	Record      Record
	Objects     *object.Store
	Namespaces  map[string]Namespace
	// NamespacesVersion changes whenever Namespaces does.
	NamespacesVersion uint64
	// Unread are the parts that a command was forbidden to read. The operator's snapshots have none.
	Unread []Unread
}

// Versions identifies the Deployments and Services as they are now.
func (s *Snapshot) Versions() (all []string) {
	for i := range s.Deployments {
		all = append(all, string(s.Deployments[i].UID)+s.Deployments[i].ResourceVersion)
	}
	for i := range s.Services {
		all = append(all, string(s.Services[i].UID)+s.Services[i].ResourceVersion)
	}
	slices.Sort(all)
	return all
}

// Refusal is a write that failed the last time it was tried.
type Refusal struct {
	// Task is what it was for, such as "roll shard1", and Error what the API server said.
	Task, Error string
	// Waiting means that it is too early to try again.
	Waiting bool
}

// Refusal returns the refusal of a task, which is zero if there is none.
func (s *Snapshot) Refusal(task string) Refusal {
	if i := slices.IndexFunc(s.Refusals, func(r Refusal) bool { return r.Task == task }); i >= 0 {
		return s.Refusals[i]
	}
	return Refusal{}
}

// Fetch is a reconcile that has got its artifact.
type Fetch struct {
	Key    string
	Source object.Source
	// Began and Ended are by our own clock.
	Began, Ended time.Time
}

// FetchBetween returns the Fetch that the change of an object shows, if it shows one: a reconcile
// that had begun no action begins one, or ends well. old is nil for a new object.
func FetchBetween(old, o *object.Object, now time.Time) (Fetch, bool) {
	if old == nil || old.Key != o.Key || old.Reconciling == 0 || old.Action != "" {
		return Fetch{}, false
	}
	succeeded := o.Reconciling == 0 && o.Ready == "True"
	return Fetch{Key: o.Key, Source: old.Source, Began: old.Changed.Time(), Ended: now}, o.Action != "" || succeeded
}

// Namespace is what placement reads of a namespace. Pin is the value of PinAnnotation.
type Namespace struct {
	Labels object.Labels
	Pin    string
}

// PinAnnotation on a namespace names the shard for its objects.
const PinAnnotation = "flux-sharder/pin"

// Record is the content of our ConfigMap.
type Record struct {
	Entries map[string]string
	// Version is its resourceVersion, or "" if there is no ConfigMap.
	Version string
	// OtherKind means that an operator has stored settings, which shard only another kind.
	OtherKind bool
}

// The entries of a Record.
const (
	SettingsEntry = "settings" // a JSON object of the running operator's flags, by name
	MemoryEntry   = "memory"   // a fleet.Stored as JSON
	ReportEntry   = "report"   // a fleet.Report as JSON
	PausedEntry   = "paused"   // "true" after the command pause
	DrainedEntry  = "drained"  // "true" after the command drain --all
	// UninstallEntry is "draining" after drain --all --uninstall.
	// An undo makes it the time of that undo, or of the last retry that was refused since.
	UninstallEntry = "uninstall"
)

// HasOperator reports whether an operator has stored its settings.
func (r Record) HasOperator() bool { return r.Entries[SettingsEntry] != "" }

// LeaderLease is the Lease, in Flux's namespace, on which the operator's replicas elect one of them.
const LeaderLease = "flux-sharder-leader-election"

// DrainHolder starts the name under which the command drain holds LeaderLease, while it does the work itself.
const DrainHolder = "flux-sharder/drain_"

// HeldByDrain reports whether the command drain holds a Lease, which may be nil.
func HeldByDrain(lease *coordinationv1.Lease) bool {
	return strings.HasPrefix(Holder(lease), DrainHolder)
}

// Leader reports whether the operator has a Lease, and whether a replica holds it.
func (s *Snapshot) Leader(now time.Time) (known, alive bool) {
	lease := s.Lease(LeaderLease)
	if lease == nil || lease.Spec.RenewTime == nil || HeldByDrain(lease) {
		return false, false
	}
	return true, Holder(lease) != "" && now.Sub(RenewedAt(lease)) < timing.FluxLease.Probation()
}

// Operator returns the Deployment that the operator is installed as, or nil.
func (s *Snapshot) Operator() *appsv1.Deployment {
	isOperator := func(d appsv1.Deployment) bool { return d.Name == object.Manager && d.DeletionTimestamp == nil }
	if i := slices.IndexFunc(s.Deployments, isOperator); i >= 0 {
		return &s.Deployments[i]
	}
	return nil
}

// Lease returns the Lease with a name, or nil.
func (s *Snapshot) Lease(name string) *coordinationv1.Lease {
	for i := range s.Leases {
		if s.Leases[i].Name == name {
			return &s.Leases[i]
		}
	}
	return nil
}

// FenceHolder is the holder of a Lease that we have taken to keep its shard out.
const FenceHolder = "flux-sharder/fence"

// Holder is who holds a Lease, which may be nil, or "".
func Holder(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// RenewedAt returns when a Lease was last renewed, or zero. The Lease may be nil.
//
// The renewTime of a Lease is by its holder's clock, which may be wrong. The API server notes the
// same write in the managedFields, in whole seconds by its own clock, so the result is kept within
// that second. For a Lease without managedFields, the holder's word is all there is.
func RenewedAt(lease *coordinationv1.Lease) time.Time {
	if lease == nil || lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	claimed := lease.Spec.RenewTime.Time
	written := renewalWritten(lease)
	switch {
	case written.IsZero():
		return claimed
	case claimed.Before(written):
		return written
	case claimed.After(written.Add(time.Second)):
		return written.Add(time.Second)
	default:
		return claimed
	}
}

// renewalWritten returns the second in which the API server stored the renewTime of a Lease, or zero.
func renewalWritten(lease *coordinationv1.Lease) time.Time {
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:renewTime"`) {
			return entry.Time.Time
		}
	}
	return time.Time{}
}
