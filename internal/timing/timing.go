// Package timing has every duration that the operator goes by, each with its reason. Most derive from
// the controllers' Lease, and the figures in the comments are for Flux's own: 35 s, renewed every 5 s.
package timing

import "time"

// Lease is a controller's leader election settings.
type Lease struct {
	// Duration is how long the Lease lasts. Leader election assumes that no controller is further behind
	// than that, and so does the operator. Every wait that safety rests on ends with a fact, or after this long.
	Duration time.Duration
	// Retry is how often the Lease is renewed.
	Retry time.Duration
}

// FluxLease is that of Flux's controllers, and of the operator.
var FluxLease = Lease{Duration: 35 * time.Second, Retry: 5 * time.Second}

// Fresh is how long one renewal counts as a sign of life. Two may be missed: 15 s.
func (l Lease) Fresh() time.Duration { return 3 * l.Retry }

// RenewDeadline is after how long a leader that cannot renew exits: 30 s.
func (l Lease) RenewDeadline() time.Duration { return l.Duration - l.Retry }

// DeadAfter is the silence after which a holder must have exited by itself: 45 s.
func (l Lease) DeadAfter() time.Duration { return l.Duration + 2*l.Retry }

// Trial is how long something new is watched before it is believed: a pod that starts or has a new
// template, or a shard that has been given a suspect. That is 30 s.
func (l Lease) Trial() time.Duration { return 6 * l.Retry }

// ShortTrial is the Trial of a template that another shard has passed with: 10 s.
func (l Lease) ShortTrial() time.Duration { return 2 * l.Retry }

// Probation is how long a shard that has failed must work before it is trusted again: 1 min.
func (l Lease) Probation() time.Duration { return 12 * l.Retry }

// StartLimit is how long a controller may take to get going. It exits by itself if its caches take longer: 2 min.
func (l Lease) StartLimit() time.Duration { return 24 * l.Retry }

// LongestBackoff is the most that the kubelet waits before a restart, and about as long as a controller tries a download: 5 min.
func (l Lease) LongestBackoff() time.Duration { return 60 * l.Retry }

// Recent is for how long a restart or a failed download counts against a shard: 10 min.
func (l Lease) Recent() time.Duration { return 120 * l.Retry }

// LongestRetry is about the most that a controller waits before it tries a failed reconcile again: 17 min.
func (l Lease) LongestRetry() time.Duration { return 200 * l.Retry }

// Transit is the longest that an object stays between two keys, given the duration of a Lease. It is one Lease
// for its controller's cache, and one more for the reconciles that began in that time: 70 s.
func Transit(lease time.Duration) time.Duration { return 2 * lease }

// Patience is the longest wait for something that may be an action, or may never end.
// It outlasts the default timeout of an action, which is five minutes: 350 s.
func Patience(lease time.Duration) time.Duration { return 10 * lease }

// These are facts of Kubernetes.
const (
	// TokenCache is for how long the API server goes on accepting the token of a pod that is gone.
	TokenCache = 10 * time.Second
	// StartTolerance is how far the start of a process may be from that of its container. Both are
	// rounded, and a container runtime notes the time only after it has created the process.
	StartTolerance = 5 * time.Second
	// LongestSkew is how far the operator's clock may be from the API server's.
	LongestSkew = time.Hour
)

// These set the pace of the operator's own work.
const (
	// Step is the longest time between two reconciles of a kind. A reconcile reads the API server
	// only after our own writes, while a watch fails, and to prove an absence.
	Step = 500 * time.Millisecond
	// Sweep is how often the moves that wait for a time are looked at.
	Sweep = 100 * time.Millisecond
	// Recheck is the wait before something is looked at again, when no event is sure to bring it up.
	Recheck = time.Second
	// Refresh is how often what nothing waits for is brought up to date: a plan, or the metrics of an idle controller.
	Refresh = 30 * time.Second
	// Round is how often worker time is read, as a controller's metrics have thirteen lines for each object.
	Round = time.Minute
	// Scrape bounds a reading of a controller's workers. An older one proves little.
	Scrape = 4 * time.Second
	// QuickRequest bounds a request whose answer is worth nothing when it is late, and those made at an exit.
	QuickRequest = 5 * time.Second
	// KeyWrite bounds the write of a key or of a Deployment's template, as far as anything waits for it to land.
	KeyWrite = 15 * time.Second
	// Request bounds any other request.
	Request = 30 * time.Second
	// TaskRetry is the most that a write which keeps failing waits, and MoveRetry the same for a key. Both begin at one Step.
	TaskRetry = 10 * time.Second
	MoveRetry = time.Minute
	// Hung is after how long a reconcile has outlasted every timeout in it, so that only a restart can help.
	Hung = 5 * time.Minute
)

// PlanEvery is the shortest time between two plans for changed objects. A plan reads
// every object, so this keeps its share of a processor the same in a fleet of any size.
func PlanEvery(objects int) time.Duration {
	return Recheck + time.Duration(objects/1000)*100*time.Millisecond
}

// These are the times of a fence, which is a Lease that the operator holds to keep a dead shard out.
const (
	// Fence is how long it lasts after each write, and FenceRenewal how often it is written.
	Fence        = time.Minute
	FenceRenewal = 10 * time.Second
	// FenceTrusted is how much of it is relied on, so that a key whose write begins at the end still lands in time.
	FenceTrusted = Fence - KeyWrite - QuickRequest
)

// These say when something that is seen begins to count. No safety rests on them.
const (
	// Moment is how long a change may take to show: in a status, in a queue or in the metrics.
	Moment = 3 * time.Second
	// Noticeable is after how long a reconcile counts as long, and workers that are all busy as saturated.
	Noticeable = 5 * time.Second
	// Stuck is after how long an object that shows the same thing is not taken for a part of a moving queue.
	Stuck = 20 * time.Second
	// Lasting is after how long a condition is more than a restart of something: a failing watch, a
	// missing main controller, unreachable metrics, a stalled download or a saturated shard.
	Lasting = 30 * time.Second
	// Persistent is after how long a condition that a start or an upgrade also brings about is worth reporting.
	Persistent = time.Minute
)

// These keep placement from going back and forth.
const (
	// WarmUp is for how long worker time is measured after a start before it is gone by.
	WarmUp = 5 * time.Minute
	// Cooldown is how long a saturated shard is avoided, a noisy group stays and a group that has moved is left alone.
	// It is also the longest pause between two tries of a move by answer, and the least wait before harm is accepted.
	Cooldown = 10 * time.Minute
	// Averaging is the time constant with which worker time is averaged.
	Averaging = 15 * time.Minute
	// ContestedRetry is when a key that someone keeps taking off is tried again, as nothing shows that the cause has gone.
	ContestedRetry = time.Hour
	// Forgiven is after how long earlier failures no longer lengthen a probation.
	Forgiven = 2 * time.Hour
)
