package downloads_test

import (
	"strconv"
	"testing"
	"time"

	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/object"
)

const address = "http://source-controller"

// failed shows so many of a shard's objects as having failed at a time, each in a group of its own.
func failed(at time.Time, n, of int) liveness.Downloads {
	d := liveness.Downloads{Objects: of, SeveralGroups: of > 1}
	for i := range n {
		d.Failures = append(d.Failures, liveness.Failure{At: at, Group: strconv.Itoa(i), Address: address})
	}
	return d
}

// twoThat shows two failures of nine objects, each changed.
func twoThat(change func(*liveness.Failure)) liveness.Downloads {
	d := failed(epoch, 2, 9)
	for i := range d.Failures {
		change(&d.Failures[i])
	}
	return d
}

func TestBreakerOpensOnlyWhenTheShardIsToBlame(t *testing.T) {
	const never = time.Hour
	shared, external := object.Source{Name: "GitRepository/flux-system/fleet"}, object.Source{Name: "ExternalArtifact/a/b", External: true}
	two := failed(epoch, 2, 9)
	stalled := twoThat(func(f *liveness.Failure) { f.Address = "" })
	oneGroup := twoThat(func(f *liveness.Failure) { f.Group = "a" })
	atWatcher := twoThat(func(f *liveness.Failure) { f.Source = external })
	elsewhere := twoThat(func(f *liveness.Failure) {
		f.Source = shared
		f.Elsewhere = true
	})
	// gets has the reconciles of keys begin, and get the artifact of a source, so many seconds after the failure.
	gets := func(source object.Source, began, ended time.Duration, keys ...string) func(*liveness.Breaker, time.Time) {
		return func(b *liveness.Breaker, now time.Time) {
			for _, key := range keys {
				if now.Equal(epoch.Add(ended * time.Second)) {
					b.Succeeded(now, key, source, epoch.Add(began*time.Second))
				}
			}
		}
	}
	works := func(began, ended time.Duration, keys ...string) func(*liveness.Breaker, time.Time) {
		return gets(object.Source{}, began, ended, keys...)
	}
	for name, tc := range map[string]struct {
		own, mains liveness.Downloads
		rolled     bool
		happens    func(*liveness.Breaker, time.Time)
		after      time.Duration
	}{
		"nothing failed":                    {happens: works(1, 2, "shard1"), after: never},
		"one of many":                       {own: failed(epoch, 1, 9), happens: works(1, 2, "shard1"), after: never},
		"its only object":                   {own: failed(epoch, 1, 1), happens: works(1, 2, "shard1"), after: never},
		"its only object on a new template": {own: failed(epoch, 1, 1), rolled: true, happens: works(1, 2, "shard1"), after: 14 * time.Second},
		"one group of several":              {own: oneGroup, happens: works(1, 2, "shard1"), after: never},
		"one group on a new template":       {own: oneGroup, rolled: true, happens: works(1, 2, "shard1"), after: never},
		"source-watcher is down":            {own: atWatcher, happens: works(1, 2, "shard1"), after: never},
		"a third party serves another":      {own: atWatcher, happens: gets(object.Source{Name: "ExternalArtifact/c/d", External: true}, 1, 2, "shard1"), after: never},
		"source-watcher serves another":     {own: atWatcher, happens: gets(external, 1, 2, "shard1"), after: 14 * time.Second},
		"an unknown server":                 {own: elsewhere, happens: works(1, 2, "shard1"), after: never},
		"an unknown server serves another":  {own: elsewhere, happens: gets(shared, 1, 2, "shard1"), after: 14 * time.Second},
		"another shard works":               {own: two, happens: works(1, 2, "shard1"), after: 14 * time.Second},
		"main works":                        {own: two, happens: works(1, 2, ""), after: 14 * time.Second},
		"its backoff has grown":             {own: two, happens: works(99, 100, "shard1"), after: 210 * time.Second},
		"it works again too":                {own: two, happens: works(1, 2, "shard1", "shard0"), after: never},
		"the other began before":            {own: two, happens: works(-1, 2, "shard1"), after: never},
		"no witness":                        {own: two, after: never},
		"no witness of a new template":      {own: two, rolled: true, after: 5 * time.Minute},
		"a new template in an outage":       {own: two, mains: two, rolled: true, after: never},
		"stalled on a template that works":  {own: stalled, happens: works(1, 2, "shard1"), after: never},
		"stalled on a new template":         {own: stalled, rolled: true, happens: works(1, 2, "shard1"), after: 14 * time.Second},
	} {
		var b liveness.Breaker
		if tc.rolled {
			b.Note("shard0", "r0", liveness.Downloads{})
		}
		after, fault := time.Duration(0), liveness.Fault{}
		for ; after < never; after += time.Second {
			if tc.happens != nil {
				tc.happens(&b, epoch.Add(after))
			}
			b.Note("shard0", "r1", tc.own)
			b.Note("", "", tc.mains)
			var got liveness.Fetch
			if got, fault, _ = b.Judge(epoch.Add(after), "shard0", timing); got == liveness.CannotFetch {
				break
			}
		}
		want := liveness.Fault{Address: "their source", Revision: "r1"}
		if len(tc.own.Failures) > 0 && tc.own.Failures[0].Address != "" {
			want.Address = address
		}
		if after != tc.after || after < never && fault != want {
			t.Errorf("%s: it opens after %s with %+v, want after %s", name, after, fault, tc.after)
		}
	}
}

func TestWitnessThatFailsAgainBlamesNoShard(t *testing.T) {
	var b liveness.Breaker
	own := failed(epoch, 2, 9)
	b.Succeeded(epoch.Add(2*time.Second), "shard1", object.Source{}, epoch.Add(time.Second))
	wantFetch(t, &b, epoch.Add(2*time.Second), "r1", own, liveness.Fetches)
	b.Note("shard1", "r1", failed(epoch.Add(5*time.Second), 2, 9))
	wantFetch(t, &b, epoch.Add(time.Hour), "r1", own, liveness.Fetches)
}

func wantFetch(t *testing.T, b *liveness.Breaker, now time.Time, revision string, d liveness.Downloads, want liveness.Fetch) {
	t.Helper()
	b.Note("shard0", revision, d)
	if got, _, _ := b.Judge(now, "shard0", timing); got != want {
		t.Fatalf("after %s the breaker is at %d, want %d", now.Sub(epoch), got, want)
	}
}

func TestOpenBreakerWaitsLongerAfterEachTrip(t *testing.T) {
	var b liveness.Breaker
	now := epoch
	for _, wait := range []time.Duration{5 * time.Minute, 10 * time.Minute, 20 * time.Minute} {
		d := failed(now, 2, 2)
		b.Succeeded(now.Add(time.Second), "shard1", object.Source{}, now.Add(time.Second))
		now = now.Add(time.Minute)
		wantFetch(t, &b, now, "r1", d, liveness.CannotFetch)
		now = now.Add(wait)
		wantFetch(t, &b, now.Add(-time.Second), "r1", d, liveness.CannotFetch)
		wantFetch(t, &b, now, "r1", d, liveness.Unproven)
	}
	b.Succeeded(now, "shard0", object.Source{}, now)
	wantFetch(t, &b, now, "r1", liveness.Downloads{}, liveness.Fetches)
}

func restored() *liveness.Breaker {
	b := &liveness.Breaker{}
	b.Restore(epoch, map[string]liveness.Fault{"shard0": {Address: address, Revision: "r1"}})
	return b
}

func TestRestoredBreakerStaysOpenUntilTheTemplateChanges(t *testing.T) {
	b, none := restored(), liveness.Downloads{}
	b.Succeeded(epoch, "shard0", object.Source{}, epoch)
	wantFetch(t, b, epoch.Add(time.Minute), "r1", none, liveness.CannotFetch)
	wantFetch(t, b, epoch.Add(time.Minute), "r2", none, liveness.Unproven)
	wantFetch(t, b, epoch.Add(11*time.Minute), "r2", none, liveness.Fetches)
}

func TestNewShardDoesNotInheritADeletedOnesBreaker(t *testing.T) {
	b := restored()
	b.Retain(func(string) bool { return false })
	wantFetch(t, b, epoch, "r1", liveness.Downloads{}, liveness.Fetches)
}
