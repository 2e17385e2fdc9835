// Package regression_test shows the main job and each promise once, with the built binary on a
// real API server and simulated controllers. It is the part of `make test` that has an API server.
//
// The controllers have Flux's own Lease of 35 s, and each test waits for facts alone. A case
// that is about time belongs in test/simulation, and a further variation in test/integration.
package regression_test

import (
	"testing"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// noRebalancing leaves releases where a test put them.
const noRebalancing = "--rebalance-threshold=1000"

// held is an edit whose action runs until the test lets it go.
var held = lab.Values(fakeflux.Values{Hold: true})
