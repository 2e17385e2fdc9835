package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

var (
	seed      = flag.Uint64("seed", 0, "replay this one history and print its trace")
	histories = flag.Uint64("histories", 0, "how many histories of each sort to run")
	times     = flag.Uint64("times", 1, "run this many times the usual number of histories")
	explore   = flag.Duration("explore", 0, "run rounds of random seeds for this long")
	models    = []simulated{helmController{}, kustomizeController{}}
)

// firstSeed and historiesRun belong to TestMain's rounds.
var (
	firstSeed    = uint64(1)
	historiesRun atomic.Uint64
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *explore == 0 {
		os.Exit(m.Run())
	}
	rounds, failed := 0, 0
	for start := time.Now(); time.Since(start) < *explore; rounds++ {
		firstSeed = 1 + rand.Uint64N(1e12) //nolint:gosec // A seed is no secret.
		if m.Run() != 0 {
			failed++
		}
	}
	fmt.Printf("%d histories in %d rounds, of which %d rounds failed\n", historiesRun.Load(), rounds, failed)
	os.Exit(min(failed, 1))
}

// usualSeeds reports whether the fixed seeds run. Only those are known to meet every case that a test is about.
func usualSeeds() bool { return *seed == 0 && *explore == 0 }

// simulate runs a sort of history for each kind, with count seeds in a row.
func simulate(t *testing.T, count uint64, history func(*world)) tally {
	t.Helper()
	return simulateKinds(t, models, count, history)
}

// simulateKustomizations is for what only Kustomizations do.
func simulateKustomizations(t *testing.T, count uint64, history func(*world)) tally {
	t.Helper()
	return simulateKinds(t, []simulated{kustomizeController{}}, count, history)
}

func simulateKinds(t *testing.T, kinds []simulated, count uint64, history func(*world)) tally {
	t.Helper()
	t.Parallel()
	var total tally
	for _, m := range kinds {
		t.Run(m.kind().Say.Kind, func(t *testing.T) {
			total.add(runSeeds(t, m, cmp.Or(*histories, count**times), history))
		})
	}
	return total
}

func runSeeds(t *testing.T, m simulated, count uint64, history func(*world)) (total tally) {
	t.Helper()
	first, trace := firstSeed, (func(string))(nil)
	if *seed != 0 {
		first, count, trace = *seed, 1, func(line string) { t.Log(line) }
	}
	failures := 0
	harms := map[string]int{}
	historiesRun.Add(count)
	for n := first; n < first+count; n++ {
		w := newWorld(m, n, trace)
		history(w)
		w.close()
		total.add(w.tally)
		if w.broken == "" {
			continue
		}
		failures++
		harms[w.harm]++
		if harms[w.harm] <= 3 {
			t.Errorf("seed %d, %s\nreplay: go test ./test/simulation -v -run '^%s$' -seed %d", n, w.broken, t.Name(), n)
		}
	}
	t.Logf("%d histories, %d failed: %s", count, failures, total)
	for _, harm := range slices.Sorted(maps.Keys(harms)) {
		t.Logf("%d times: %s", harms[harm], harm)
	}
	return total
}
