package scripted

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/lab"
)

// running is a Reconciler in its own goroutines, over a cache that can fail or hang.
type running struct {
	*cluster
	cacheErr error
	// answer is nil unless reading the cache waits for it to be closed.
	answer chan struct{}
}

func (r *running) awaitCache() error {
	if r.answer != nil {
		<-r.answer
	}
	return r.cacheErr
}

func (r *running) begin() {
	r.beforeCached = r.awaitCache
	r.replaceLoop(r.settings, controller.Sharding{Flags: flags})
	r.client.Scrape = func(snapshot.Target) (object.Workers, error) { return object.Workers{}, nil }
	go func() {
		if err := r.loop.Run(r.t.Context()); err != nil {
			r.t.Error(err)
		}
	}()
	synctest.Wait()
	// This stands for the manager's worker.
	go controller.Poll(r.t.Context(), r.clock, tick, func() bool {
		if _, err := r.loop.Reconcile(r.t.Context(), reconcile.Request{}); err != nil {
			r.t.Error(err)
		}
		return false
	})
	synctest.Wait()
}

// pass lets the Reconciler finish all that each tick sets off.
func (r *running) pass(period time.Duration) {
	for range period / tick {
		r.renew()
		r.clock.Step(tick)
		synctest.Wait()
	}
}

func (r *running) want(when string, ready bool, g gauges) {
	r.t.Helper()
	equal(r.t, "ready and live "+when, []bool{ready, true}, []bool{r.loop.Ready() == nil, r.loop.Live() == nil})
	equal(r.t, "the gauges "+when, g, r.gauges)
}

func inBubble(t *testing.T, test func(*testing.T, *running)) {
	synctest.Test(t, func(t *testing.T) { test(t, &running{cluster: sharded(t, 1)}) })
}

func TestWatchThatKeepsFailingMakesTheOperatorUnreadyUntilItRunsAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, r *running) {
		r.begin()
		for i := range 25 {
			r.client.Watcher.Failing("helmreleases", fmt.Errorf("forbidden, attempt %d", i))
			r.pass(time.Second)
		}
		r.want("while an API server may be restarting", true, gauges{})
		r.pass(10 * time.Minute)
		r.want("later", false, gauges{FailingWatches: 1})
		lab.ExpectMentions(t, r.loop.Ready().Error(), "helmreleases", "forbidden")
		equal(t, "what the event is about", mainName, r.toldOnce("OperatorBlind").Deployment.Name)
		lab.ExpectMentions(t, r.troubles(), "OperatorBlind", "helmreleases")

		r.client.Watcher.Failing("helmreleases", nil)
		r.pass(5 * time.Second)
		r.want("once it runs", true, gauges{})
		equal(t, "troubles", "", r.troubles())
	})
}

func TestCacheIsNotUsedWhileAWatchFails(t *testing.T) {
	c := sharded(t, 2)
	c.stale = c.snapshot()
	c.client.Watcher.Failing("leases", errDenied)
	c.fence()
	equal(t, "the spread", map[string]int{"shard1": 2}, c.spread())
}

func TestStepsThatNeverDecideMakeTheOperatorUnreadyAndDoNotRestartIt(t *testing.T) {
	inBubble(t, func(t *testing.T, r *running) {
		r.begin()
		r.cacheErr = errors.New("not synced")
		r.pass(55 * time.Second)
		r.want("at first", true, gauges{})
		r.pass(10 * time.Minute)
		r.want("later", false, gauges{Stalled: true})
		equal(t, "what the event is about", mainName, r.toldOnce("OperatorStalled").Deployment.Name)

		r.cacheErr = nil
		r.pass(2 * time.Second)
		r.want("once it decides", true, gauges{})
	})
}

func TestStepThatNeverEndsMakesTheOperatorUnreadyAndThenRestartsIt(t *testing.T) {
	for _, first := range []bool{true, false} {
		inBubble(t, func(_ *testing.T, r *running) {
			if !first {
				r.begin()
			}
			answer := make(chan struct{})
			if r.answer = answer; first {
				r.begin()
			}
			r.pass(4 * time.Minute)
			unready, live := r.loop.Ready() != nil, r.loop.Live() == nil
			r.pass(time.Minute)
			restarted := r.loop.Live() != nil
			close(answer)
			synctest.Wait()
			equal(r.t, "unready, still live, and then restarted", []bool{true, true, true}, []bool{unready, live, restarted})
			equal(r.t, "the gauges", gauges{Stalled: true}, r.gauges)
			r.toldOnce("OperatorStalled")
			r.pass(2 * time.Second)
			r.want("once it has ended", true, gauges{})
		})
	}
}

func TestReplicaThatDoesNotLeadIsReadyAndLive(t *testing.T) {
	r := &running{cluster: newCluster(t, 1)}
	r.replaceLoop(r.settings, controller.Sharding{})
	r.clock.Step(time.Hour)
	r.want("after an hour", true, gauges{})
}
