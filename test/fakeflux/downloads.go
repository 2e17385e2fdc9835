package fakeflux

import (
	"encoding/json"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// Downloads says how a real controller's downloads of one HelmChart go. With the zero value each succeeds at once.
// It travels in the artifact's URL, so that every process's chart server knows it.
type Downloads struct {
	// Failing is the share that is not found, which the operator does not blame on the shard.
	// Slow is the share that succeeds after up to Longest.
	Failing, Slow float64
	Longest       time.Duration
	Seed          uint64
}

const downloadsParameter = "downloads"

func (d Downloads) query() string {
	if d == (Downloads{}) {
		return ""
	}
	raw, _ := json.Marshal(d) // finite numbers always encode
	return "?" + url.Values{downloadsParameter: {string(raw)}}.Encode()
}

// downloadDice decides the downloads of one process. The first that can go wrong seeds it.
type downloadDice struct {
	process string

	mu     sync.Mutex
	random *rand.Rand
}

// survives takes as long as the download should, and reports whether it succeeds.
func (dice *downloadDice) survives(request *http.Request) bool {
	var d Downloads
	if json.Unmarshal([]byte(request.URL.Query().Get(downloadsParameter)), &d) != nil {
		return true
	}
	fate, length := dice.roll(d.Seed)
	if fate >= 1-d.Slow {
		select {
		case <-request.Context().Done():
		case <-time.After(time.Duration(length * float64(d.Longest))):
		}
	}
	return fate >= d.Failing
}

func (dice *downloadDice) roll(seed uint64) (fate, length float64) {
	dice.mu.Lock()
	defer dice.mu.Unlock()
	if dice.random == nil {
		dice.random = rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(dice.process))))) //nolint:gosec // it chooses faults, not secrets
	}
	return dice.random.Float64(), dice.random.Float64()
}
