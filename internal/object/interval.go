package object

// Interval is the time over which a controller's workers were measured.
type Interval struct {
	// Seconds is the length of the interval.
	Seconds float64
}

// Mean returns how many of something there were on average, given the seconds of all of them together.
func (i Interval) Mean(seconds float64) float64 {
	if i.Seconds == 0 {
		return 0
	}
	return seconds / i.Seconds
}
