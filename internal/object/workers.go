package object

import "time"

// Workers is what a controller's metrics say of its workers.
type Workers struct {
	// Active are running a reconcile, and Queued objects wait for one.
	Active, Queued int
	// Oldest is for how long the longest of those reconciles has run, and Total for how long all of them have.
	Oldest, Total time.Duration
}
