// Package handover decides whether an object may change controllers now. It is pure.
package handover

import (
	"time"

	"flux-sharder/internal/object"
)

// The states that the guard adds to those of a kind.
const (
	Unattended = "Unattended" // no controller can be running it
	Stale      = "Stale"      // marked as busy for longer than that can last
	Running    = "Running"
	Settling   = "Settling"
	JustMoved  = "JustMoved"
	Fencing    = "Fencing"
)

// Verdict is the result of judging one version of an object. Its zero value is busy.
type Verdict struct {
	Activity object.Activity
	// State names what it is doing. WaitsFor ends "it waits for …", or is "" for a movable object.
	State, WaitsFor string
	// Until is when the verdict changes even if the object does not, or zero.
	Until time.Time
}

// Busy reports whether the object holds one of its controller's workers.
func (v Verdict) Busy() bool { return v.Activity < object.Starting }

// Active reports whether the object is busy or about to be.
func (v Verdict) Active() bool { return v.Activity != object.AtRest }

// Movable reports whether the key may be changed.
func (v Verdict) Movable() bool { return !v.Busy() && v.WaitsFor == "" }

// Classify judges an object that a controller may be running.
func Classify(o *object.Object, now time.Time) Verdict {
	v := Verdict{Activity: o.Activity, State: o.State, WaitsFor: o.WaitsFor}
	if o.Expires != 0 {
		v.Until = time.Unix(o.Expires, 0)
	} else if o.ExpiresAfter != 0 {
		v.Until = o.Changed.Add(o.ExpiresAfter)
	}
	if !v.Until.IsZero() && !now.Before(v.Until) {
		return Verdict{Activity: object.AtRest, State: Stale}
	}
	return v
}
