package downloads_test

import (
	"strconv"
	"testing"
	"time"

	"flux-sharder/internal/fleet/downloads"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

const address = "http://source-controller"

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// verdict is how a shard's downloads stand.
type verdict struct{ blamed, retrying bool }

var (
	trusted  = verdict{}
	blamed   = verdict{blamed: true}
	retrying = verdict{retrying: true}
)

// failed shows so many of a shard's objects as having failed at a time, each in a group of its own.
func failed(at time.Time, n, of int) shards.Activity {
	d := shards.Activity{Objects: of, SeveralGroups: of > 1}
	for i := range n {
		d.Failures = append(d.Failures, shards.DownloadFailure{At: at, Group: strconv.Itoa(i), Address: address})
	}
	return d
}

// twoThat shows two failures of nine objects, each changed.
func twoThat(change func(*shards.DownloadFailure)) shards.Activity {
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
	stalled := twoThat(func(f *shards.DownloadFailure) { f.Address = "" })
	oneGroup := twoThat(func(f *shards.DownloadFailure) { f.Group = "a" })
	atWatcher := twoThat(func(f *shards.DownloadFailure) { f.Source = external })
	elsewhere := twoThat(func(f *shards.DownloadFailure) {
		f.Source = shared
		f.Elsewhere = true
	})
	// gets has the reconciles of keys begin, and get the artifact of a source, so many seconds after the failure.
	gets := func(source object.Source, began, ended time.Duration, keys ...string) func(*downloads.Memory, time.Time) {
		return func(b *downloads.Memory, now time.Time) {
			for _, key := range keys {
				if now.Equal(epoch.Add(ended * time.Second)) {
					b.Succeeded(now, key, source, epoch.Add(began*time.Second))
				}
			}
		}
	}
	works := func(began, ended time.Duration, keys ...string) func(*downloads.Memory, time.Time) {
		return gets(object.Source{}, began, ended, keys...)
	}
	for name, tc := range map[string]struct {
		own, mains shards.Activity
		rolled     bool
		happens    func(*downloads.Memory, time.Time)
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
		var b downloads.Memory
		if tc.rolled {
			b.Note("shard0", "r0", shards.Activity{})
		}
		after, fault := time.Duration(0), shards.DownloadFault{}
		for ; after < never; after += time.Second {
			if tc.happens != nil {
				tc.happens(&b, epoch.Add(after))
			}
			b.Note("shard0", "r1", tc.own)
			b.Note("", "", tc.mains)
			got := b.Judge(epoch.Add(after), "shard0", timing.FluxLease)
			fault = got.Fault
			if got.Blamed {
				break
			}
		}
		want := shards.DownloadFault{Address: "their source", Revision: "r1"}
		if len(tc.own.Failures) > 0 && tc.own.Failures[0].Address != "" {
			want.Address = address
		}
		if after != tc.after || after < never && fault != want {
			t.Errorf("%s: it opens after %s with %+v, want after %s", name, after, fault, tc.after)
		}
	}
}

func TestWitnessThatFailsAgainBlamesNoShard(t *testing.T) {
	var b downloads.Memory
	own := failed(epoch, 2, 9)
	b.Succeeded(epoch.Add(2*time.Second), "shard1", object.Source{}, epoch.Add(time.Second))
	wantFetch(t, &b, epoch.Add(2*time.Second), "r1", own, trusted)
	b.Note("shard1", "r1", failed(epoch.Add(5*time.Second), 2, 9))
	wantFetch(t, &b, epoch.Add(time.Hour), "r1", own, trusted)
}

func wantFetch(t *testing.T, b *downloads.Memory, now time.Time, revision string, d shards.Activity, want verdict) {
	t.Helper()
	b.Note("shard0", revision, d)
	judged := b.Judge(now, "shard0", timing.FluxLease)
	if got := (verdict{blamed: judged.Blamed, retrying: judged.Retrying}); got != want {
		t.Fatalf("after %s the breaker is at %+v, want %+v", now.Sub(epoch), got, want)
	}
}

func TestOpenBreakerWaitsLongerAfterEachTrip(t *testing.T) {
	var b downloads.Memory
	now := epoch
	for _, wait := range []time.Duration{5 * time.Minute, 10 * time.Minute, 20 * time.Minute} {
		d := failed(now, 2, 2)
		b.Succeeded(now.Add(time.Second), "shard1", object.Source{}, now.Add(time.Second))
		now = now.Add(time.Minute)
		wantFetch(t, &b, now, "r1", d, blamed)
		now = now.Add(wait)
		wantFetch(t, &b, now.Add(-time.Second), "r1", d, blamed)
		wantFetch(t, &b, now, "r1", d, retrying)
	}
	b.Succeeded(now, "shard0", object.Source{}, now)
	wantFetch(t, &b, now, "r1", shards.Activity{}, trusted)
}

func restored() *downloads.Memory {
	b := &downloads.Memory{}
	b.Restore(epoch, map[string]shards.DownloadFault{"shard0": {Address: address, Revision: "r1"}})
	return b
}

func TestRestoredBreakerStaysOpenUntilTheTemplateChanges(t *testing.T) {
	b, none := restored(), shards.Activity{}
	b.Succeeded(epoch, "shard0", object.Source{}, epoch)
	wantFetch(t, b, epoch.Add(time.Minute), "r1", none, blamed)
	wantFetch(t, b, epoch.Add(time.Minute), "r2", none, retrying)
	wantFetch(t, b, epoch.Add(11*time.Minute), "r2", none, trusted)
}

func TestNewShardDoesNotInheritADeletedOnesBreaker(t *testing.T) {
	b := restored()
	b.Retain(func(string) bool { return false })
	wantFetch(t, b, epoch, "r1", shards.Activity{}, trusted)
}
