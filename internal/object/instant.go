package object

import "time"

// Instant is a time.Time in a third of the space, which counts where every object has six. Like a time.Time that was
// read from the clock, it is compared by the monotonic clock. It counts nanoseconds since origin, and 0 is the zero time.
type Instant int64

// origin lends its monotonic reading to every Instant. So if the wall clock is set later on, an Instant goes on
// showing the old clock's time. origin lies a century back, so that no clock's time is taken for the zero Instant.
var origin = time.Now().Add(-100 * 365 * 24 * time.Hour) //nolint:forbidigo // Only the clock gives a monotonic reading.

// At returns the Instant of a time.
func At(t time.Time) Instant {
	if t.IsZero() {
		return 0
	}
	return Instant(t.Sub(origin))
}

// Time is the inverse of At.
func (i Instant) Time() time.Time {
	if i.IsZero() {
		return time.Time{}
	}
	return origin.Add(time.Duration(i))
}

// IsZero reports whether i is the zero time.
func (i Instant) IsZero() bool { return i == 0 }
