// Package object holds the few facts that sharding needs of a Flux object, whatever its kind.
//
// An Object is a few hundred bytes whatever the size of its spec and status, and
// is never changed once it is in a Store, so it can be shared without a lock.
package object

import (
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ID names an object.
type ID = types.NamespacedName

// ParseID is the inverse of ID.String.
func ParseID(text string) ID {
	namespace, name, _ := strings.Cut(text, "/")
	return ID{Namespace: namespace, Name: name}
}

// Compare orders IDs by namespace, then name.
func Compare(a, b ID) int {
	if a.Namespace != b.Namespace {
		return strings.Compare(a.Namespace, b.Namespace)
	}
	return strings.Compare(a.Name, b.Name)
}

// Object is one version of an object.
type Object struct {
	ID
	UID             types.UID
	ResourceVersion string
	Labels          Labels
	// Writer is the field manager that has set the key without declaring it, if that is known.
	Writer string
	// OwnEntry is the index of ours among the managed fields, unless KeyWritten is 0.
	OwnEntry int
	// Install is the namespace of the flux-sharder that wrote the key, if its field manager names one.
	Install string
	// Applied is nil unless it has applied something of note, or waits for another object.
	Applied *Applied
	Source  Source
	// Edited is when its spec, or a request to reconcile it, was last written.
	// It is in Unix seconds by the API server's clock, or 0.
	Edited int64
	Placement
	Status
	Seen
}

// Source is where an object's artifact comes from.
type Source struct {
	// Name is the source's kind, namespace and name. It is "" for a HelmChart that a release has to itself.
	Name string
	// External marks an ExternalArtifact. source-controller does not serve those, and whoever makes one chooses its URL.
	External bool
}

// Placement is what decides where an object belongs, labels aside.
type Placement struct {
	// Key is the value of the key label, or "" without one.
	Key string
	// DeclaredBy is a field manager that will write Key again if it is changed.
	DeclaredBy string
	// KeyWritten is when flux-sharder wrote Key, in Unix seconds by the API
	// server's clock, or 0 if it did not.
	KeyWritten int64
	// Cluster names the other cluster that it installs into. In this one, Target is the namespace that its spec names, or "".
	Cluster, Target string
	// Inventoried means that Applied was read from a list of all that it has applied, which says more than Target does.
	Inventoried bool
	// InTransit means that the label holds the TransitKey of Key: it has left that controller, and reached no other.
	InTransit bool
}

// Activity is what an object's controller is doing with it.
type Activity uint8

// These are the activities. Working and Waiting are unclear: a reconcile could run, and do harm, without a change of the status.
const (
	Busy     Activity = iota // an action shows, or with no Action the download before it
	Working                  // a reconcile seems to run
	Waiting                  // none seems to
	Starting                 // its first reconcile runs, which has nothing to harm yet
	AtRest                   // its next reconcile must begin with a locked write, or has nothing to harm
)

// Status is what an object shows of its controller's work. Times are Unix seconds by the cluster's clocks.
type Status struct {
	Generation int64
	// Deleted is the deletion timestamp, or 0.
	Deleted int64
	// State is the kind's own word for Activity. WaitsFor ends "it waits for …" if it is Busy or Working.
	State, WaitsFor string
	// Concluded is when a reconcile wrote these conditions as its result. It writes the rest of the status
	// after them, with no lock. Concluded is 0 if the conditions are no result, so that nothing can follow.
	Concluded int64
	// Action is the one that the status names, and ActionExpires is 0 unless it may still run. That is well past its
	// timeout, and counts only where no controller can be asked.
	Action        string
	ActionExpires int64
	// TimesOut is when the controller gives the action up, or 0 if it has no time limit.
	TimesOut int64
	// Reconciling is since when the status has said so, or 0 if it does not.
	Reconciling int64
	// FirstStep is when the reconcile that shows began an earlier step than the present one, if the status tells that.
	FirstStep   int64
	Ready       metav1.ConditionStatus
	ReadyReason string
	// FetchFailure is the address from which its artifact could not be downloaded. Retry is
	// after how long that is tried again, or 0 if that time starts short and grows.
	FetchFailure string
	Retry        time.Duration
	Activity     Activity
	// FailsUnseen means that Action may have ended, though the status still names it.
	FailsUnseen bool
	// HasHistory means that it has been installed, and HasWork that a change or a request waits for a worker.
	HasHistory, HasWork bool
	// Observed means that status.observedGeneration is the generation.
	Observed, Suspended bool
}

// reported returns the status without the parts that an edit of the object changes.
func (s Status) reported() Status {
	s.Generation = 0
	s.HasWork = false
	s.Observed = false
	return s
}

// Untouched reports whether no controller has ever written a condition.
func (s Status) Untouched() bool { return s.Ready == "" && s.Reconciling == 0 }

// unfinished reports whether a reconcile that has nothing to harm yet may be running.
// Such an object moves with no proof that the reconcile has ended.
func (s Status) unfinished() bool {
	return s.Activity >= Starting && s.Reconciling != 0 && s.Concluded == 0 && !s.Suspended
}

// showsReconcile reports whether the status says that a reconcile is under way.
func (s Status) showsReconcile() bool { return s.Activity != Waiting && s.Activity != AtRest }

// Seen is what only watching an object can tell. Times are by our own clock.
type Seen struct {
	// First is when the object was first seen.
	First Instant
	// Changed is when Status last changed, or when the object was first seen.
	Changed Instant
	// Reported is like Changed, but counts only what a controller wrote, and no edit.
	Reported Instant
	// Began is when the latest reconcile first showed. For one that showed at first sight it is by its node's clock.
	Began Instant
	// Moved is when Key last changed, and Left what it was before. Moved is zero
	// if no change was seen.
	Moved Instant
	Left  string
	// Unfinished are the moves that took it from a controller whose first reconcile of it may have been running.
	Unfinished []Departure
	// Departed is when it was seen to go into transit, or zero.
	Departed Instant
	// Undone counts the times in a row that someone took off the key that we had written, or wrote back the one before.
	Undone int32
}

// Departure is when an object left a key.
type Departure struct {
	Key string
	At  time.Time
}

// contestedAt is more than a person who labels by hand is likely to try.
const contestedAt = 3

// Contested reports whether someone keeps undoing our writes of the key, so that the one it has is theirs to choose.
func (o *Object) Contested() bool { return o.Undone >= contestedAt && o.KeyWritten == 0 }

// InTransitSince returns when an object went into transit. For one that was found so, that is by the API server's clock.
func (o *Object) InTransitSince() time.Time {
	written := time.Unix(o.KeyWritten, 0)
	switch {
	case !o.Departed.IsZero():
		return o.Departed.Time()
	case written.Before(o.Reported.Time()):
		return written
	default:
		return o.Reported.Time()
	}
}

// Terminating reports whether the object is being deleted.
func (o *Object) Terminating() bool { return o.Deleted != 0 }

// SamePlacement reports whether a plan made for o holds for other too.
func (o *Object) SamePlacement(other *Object) bool {
	// Neither the time of the key's write nor the transit changes where an object belongs.
	placement := o.Placement
	placement.KeyWritten = other.KeyWritten
	placement.InTransit = other.InTransit
	if o.UID != other.UID || placement != other.Placement {
		return false
	}
	return slices.Equal(o.Labels, other.Labels) && o.Applied.equal(other.Applied)
}

// SameAction reports whether two versions of an object show the same running action, under the same key.
func (o *Object) SameAction(other *Object) bool {
	sameAction := o.Activity == other.Activity && o.Action == other.Action && o.Reconciling == other.Reconciling
	return sameAction && o.UID == other.UID && o.Key == other.Key
}

// WaitFor is the WaitsFor of an object on which an action runs.
func WaitFor(action string) string {
	return "the running " + strconv.Quote(action) + " action to finish"
}
