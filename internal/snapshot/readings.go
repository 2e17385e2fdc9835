package snapshot

import (
	"time"

	"flux-sharder/internal/object"
)

// Target is the process that works under a key, and where it serves its metrics.
type Target struct {
	Pod, IP string
	Port    int32
	// Lease is the one that it leads with, and Holder its name there. Both are "" without leader election.
	Lease, Holder string
}

// Reading is one attempt to ask a Target. Its times are by our own clock.
type Reading struct {
	Target
	Asked, Ended time.Time
	Workers      object.Workers
	// Failure is why there was no answer, or "".
	Failure string
}
