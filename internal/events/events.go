// Package events has one constructor for each thing that flux-sharder tells people: in a
// Kubernetes event, a log line, or the output of a command. docs/events.md is made from them.
package events

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/object"
)

// Severity is how much an Event matters.
type Severity string

// These are the severities.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Error   Severity = "error" // flux-sharder cannot do its job until someone acts
)

// These are the reasons that other packages look for.
const (
	ReasonNoMain       = "NoSource"
	ReasonPaused       = "Paused"
	ReasonStopped      = "ShardStopped"
	ReasonParked       = "SourceScaledToZero"
	ReasonMainNotReady = "MainNotReady"
	ReasonNotLeading   = "MainNotLeading"
	ReasonStrayKeys    = "KeysOnlyMainWatches"

	ReasonMainIsResized    = "MainIsResized"
	ReasonPinInOtherPool   = "PinInOtherPool"
	ReasonPoolsUnprotected = "PoolsUnprotected"
)

// PassedToStatus lists the reasons that one look at a cluster cannot find, or not with every user's permissions,
// so that the operator passes them on to status.
var PassedToStatus = []string{
	"WriteRefused", "DownloadsFailing", "AllShardsSaturated", "RolloutWaiting", "ChangesIgnored", ReasonPoolsUnprotected,
}

// Event is something that a person should know.
type Event struct {
	Severity Severity `json:"severity"`
	Text
	// Deployment or Object is what the event is about. Both may be nil.
	Deployment *appsv1.Deployment `json:"-"`
	Object     *object.Object     `json:"-"`
	// Remark marks what follows from the main controller's manifest alone, and is no news after a restart.
	Remark bool `json:"-"`
	// After is for how long the event must last before it is reported, as it also shows for a moment when all is well.
	After time.Duration `json:"-"`
}

// Text is what an Event says. It holds no age or other figure that changes by itself,
// since a changed text is reported again.
type Text struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Distinct joins lists of events, and keeps the first of those with the same text.
func Distinct(lists ...[]Event) []Event {
	seen := map[Text]bool{}
	return slices.DeleteFunc(slices.Concat(lists...), func(e Event) bool {
		repeated := seen[e.Text]
		seen[e.Text] = true
		return repeated
	})
}

type deployment = *appsv1.Deployment

func (w Words) event(severity Severity, reason string, d deployment, format string, args ...any) Event {
	return Event{Severity: severity, Text: Text{Reason: reason, Message: w.Sprintf(format, args...)}, Deployment: d}
}

func (e Event) fix(text string) Event {
	e.Fix = text
	return e
}

func (e Event) after(d time.Duration) Event {
	e.After = d
	return e
}

func (e Event) about(o *object.Object) Event {
	e.Object = o
	return e
}

// Some lists the first few of many names.
func Some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
