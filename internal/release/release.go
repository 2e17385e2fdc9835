// Package release holds the few facts of a HelmRelease that sharding depends on.
//
// A Release is a few hundred bytes whatever the size of its values and history,
// and is never changed once it is in a Store, so it can be shared without a lock.
package release

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// EmptyKey stands for a key label that is present with an empty value. No
// selector treats that as a missing label, and no real value is spelled so.
const EmptyKey = "(empty)"

// ID names a HelmRelease.
type ID = types.NamespacedName

// Compare orders IDs by namespace, then name.
func Compare(a, b ID) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// Release is one version of a HelmRelease.
type Release struct {
	ID
	UID             types.UID
	ResourceVersion string
	Labels          Labels
	Placement
	Status
	Seen
}

// Placement is what decides where a release belongs, labels aside.
type Placement struct {
	// Key is the value of the key label, or "" without one.
	Key string
	// DeclaredBy is a field manager that will write Key again if it is changed.
	DeclaredBy string
	// KeyWritten is when flux-sharder wrote Key, in Unix seconds by the API
	// server's clock, or 0 if it did not.
	KeyWritten int64
	// Target is the namespace of this cluster that the release installs into,
	// or "" if it installs into another cluster.
	Target string
	// Sharder marks the release that installs flux-sharder itself.
	Sharder bool
}

// Phase is what the Reconciling condition says.
type Phase uint8

// The phases of a reconcile.
const (
	// AtRest means that there is no Reconciling condition.
	AtRest Phase = iota
	// Preparing is "Fulfilling prerequisites".
	Preparing
	// Running is the marker that helm-controller sets before a Helm action.
	Running
	// Retrying is the reason ProgressingWithRetry.
	Retrying
	// Unrecognised is a Reconciling condition that says something else.
	Unrecognised
)

// Status is what a release shows of its controller's work. Times are Unix seconds.
type Status struct {
	Generation int64
	// Deleted is the deletion timestamp, or 0.
	Deleted int64
	// PhaseSince is when the Reconciling condition last changed.
	PhaseSince int64
	// UninstallFailed is when an uninstall last failed, or 0.
	UninstallFailed int64
	// Action and ActionTimeout are what the marker names.
	Action        string
	ActionTimeout time.Duration
	// UninstallTimeout bounds the uninstalls, which set no marker.
	UninstallTimeout time.Duration
	Ready            metav1.ConditionStatus
	ReadyReason      string
	// FetchFailure is the address from which the chart could not be downloaded.
	FetchFailure string
	Phase        Phase

	HasConditions bool
	HasHistory    bool
	HasFinalizer  bool
	Stalled       bool
	// ReadyIsOld means that a reconcile has begun on a later generation than Ready speaks of.
	ReadyIsOld bool
	Suspended  bool
	// Observed means that status.observedGeneration is the generation.
	Observed bool
	// HasWork means that no condition knows this generation yet, or that a
	// reconcile request is open. status.observedGeneration cannot tell: it lags
	// for as long as a dependency is missing.
	HasWork bool
	// Retargeted means that the release name, target namespace or storage
	// namespace differ from the history's.
	Retargeted bool
	// ChartRenamed means that the spec names another chart than the history.
	ChartRenamed bool
}

// Seen is what only watching a release can tell. Times are by our own clock.
type Seen struct {
	// Changed is when Status last changed, or when the release was first seen.
	Changed time.Time
	// Moved is when Key last changed, and Left what it was before. Moved is zero
	// if no change was seen.
	Moved time.Time
	Left  string
}

// Terminating reports whether the release is being deleted.
func (r *Release) Terminating() bool { return r.Deleted != 0 }

// SamePlacement reports whether a plan made for r holds for other too.
func (r *Release) SamePlacement(other *Release) bool {
	a, b := r.Placement, other.Placement
	a.KeyWritten, b.KeyWritten = 0, 0
	return r.UID == other.UID && a == b && slices.Equal(r.Labels, other.Labels)
}
