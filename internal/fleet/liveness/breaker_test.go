package liveness_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/liveness"
)

const address = "http://source-controller"

func TestBreakerOpensOnlyWhenTheShardIsToBlame(t *testing.T) {
	newcomer := func(b *liveness.Breaker) { b.Failed(epoch, "shard0", address, true) }
	resident := func(b *liveness.Breaker) { b.Failed(epoch, "shard0", address, false) }
	success := func(b *liveness.Breaker) { b.Succeeded("shard0") }
	elsewhere := func(ago time.Duration) func(*liveness.Breaker) {
		return func(b *liveness.Breaker) { b.Failed(epoch.Add(-ago), "shard1", address, false) }
	}
	type events = []func(*liveness.Breaker)
	for _, tc := range []struct {
		name     string
		events   events
		releases int
		want     liveness.Fetch
	}{
		{name: "nothing failed", releases: 9, want: liveness.Fetches},
		{name: "one of many", events: events{newcomer}, releases: 9, want: liveness.Fetches},
		{name: "its only release", events: events{newcomer}, releases: 1, want: liveness.CannotFetch},
		{name: "two newcomers", events: events{newcomer, newcomer}, releases: 9, want: liveness.CannotFetch},
		{name: "a success between", events: events{newcomer, success, newcomer}, releases: 9, want: liveness.Fetches},
		{name: "residents", events: events{resident, resident}, releases: 9, want: liveness.Fetches},
		{name: "the server fails for all", events: events{elsewhere(time.Minute), newcomer, newcomer}, releases: 9, want: liveness.Fetches},
		{name: "the server failed long ago", events: events{elsewhere(time.Hour), newcomer, newcomer}, releases: 9, want: liveness.CannotFetch},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var b liveness.Breaker
			for _, happen := range tc.events {
				happen(&b)
			}
			got, fault := b.Judge(epoch, "shard0", "r1", tc.releases, timing)
			if got != tc.want || got == liveness.CannotFetch && fault.Address != address {
				t.Errorf("got %d with %+v, want %d", got, fault, tc.want)
			}
		})
	}
}

func wantFetch(t *testing.T, b *liveness.Breaker, now time.Time, revision string, want liveness.Fetch) {
	t.Helper()
	if got, _ := b.Judge(now, "shard0", revision, 1, timing); got != want {
		t.Fatalf("after %s the breaker is at %d, want %d", now.Sub(epoch), got, want)
	}
}

func TestOpenBreakerWaitsLongerAfterEachTrip(t *testing.T) {
	var b liveness.Breaker
	now := epoch
	for _, wait := range []time.Duration{5 * time.Minute, 10 * time.Minute, 20 * time.Minute} {
		b.Failed(now, "shard0", address, true)
		wantFetch(t, &b, now, "r1", liveness.CannotFetch)
		now = now.Add(wait)
		wantFetch(t, &b, now.Add(-time.Second), "r1", liveness.CannotFetch)
		wantFetch(t, &b, now, "r1", liveness.Unproven)
	}
	b.Succeeded("shard0")
	wantFetch(t, &b, now, "r1", liveness.Fetches)
}

func TestRestoredBreakerStaysOpenUntilTheTemplateChanges(t *testing.T) {
	var b liveness.Breaker
	b.Restore(epoch, map[string]liveness.Fault{"shard0": {Address: address, Revision: "r1"}})
	b.Succeeded("shard0")
	wantFetch(t, &b, epoch.Add(time.Minute), "r1", liveness.CannotFetch)
	wantFetch(t, &b, epoch.Add(time.Minute), "r2", liveness.Unproven)
	wantFetch(t, &b, epoch.Add(11*time.Minute), "r2", liveness.Fetches)
}

func TestNewShardDoesNotInheritADeletedOnesBreaker(t *testing.T) {
	var b liveness.Breaker
	b.Restore(epoch, map[string]liveness.Fault{"shard0": {Address: address, Revision: "r1"}})
	b.Retain(func(string) bool { return false })
	wantFetch(t, &b, epoch, "r1", liveness.Fetches)
}
