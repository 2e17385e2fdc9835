package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// handoverGrace is longer than the operator needs to notice a release and let it settle.
const handoverGrace = 3 * time.Second

// handoverOnShard1 creates a release on the shard that handoverShrink takes away. Releases of one
// namespace are one group, which no rebalancing splits.
func handoverOnShard1(l *lab.Lab, name string, edits ...fixture.Edit) string {
	return l.CreateRelease("tenant/"+name, append([]fixture.Edit{lab.Key("shard1")}, edits...)...)
}

func handoverTwoShards(l *lab.Lab) *lab.Operator {
	operator := l.Operator("--shards=2")
	l.WaitShards(2)
	return operator
}

func handoverShrink(l *lab.Lab, running *lab.Operator) *lab.Operator {
	running.Stop()
	return l.Operator("--shards=1")
}

// handoverAssertWaiting checks that each release is told to wait, and stays on shard1, which stays too.
func handoverAssertWaiting(l *lab.Lab, names ...string) {
	stay := func() bool {
		keys := l.Keys()
		for _, name := range names {
			if keys[name] != "shard1" {
				l.Must(fmt.Errorf("%s is busy and was moved to %q", name, keys[name]))
			}
		}
		return l.Deployment(lab.ShardName(1)) != nil
	}
	for _, name := range names {
		l.Eventually(name+" is told to wait", func() bool { return stay() && len(l.Events(name, "MoveWaiting")) > 0 })
	}
	l.Consistently(handoverGrace, "the shard of the busy releases stays", stay)
}

func handoverTested(r *helmv2.HelmRelease)    { r.Spec.Test = &helmv2.Test{Enable: true} }
func handoverSuspended(r *helmv2.HelmRelease) { r.Spec.Suspend = true }

func TestRunningReleaseMovesOnlyAfterItsActionWhileItsNeighboursMoveAtOnce(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.MainFlag("concurrent", "8"))
	operator := handoverTwoShards(l)
	neighbour := handoverOnShard1(l, "neighbour")
	installing := handoverOnShard1(l, "installing", lab.Values(fakeflux.Values{Hold: true}))
	upgrading := handoverOnShard1(l, "upgrading")
	hooked := handoverOnShard1(l, "hooked", lab.Values(fakeflux.Values{HoldTest: true}), handoverTested)
	l.WaitReady(neighbour, upgrading)
	l.EditRelease(upgrading, lab.Values(fakeflux.Values{Hold: true}))
	actions := map[string]string{installing: `"install"`, upgrading: `"upgrade"`, hooked: `"test"`}
	for name := range actions {
		l.WaitHeld(name)
	}

	handoverShrink(l, operator)
	l.WaitKey(neighbour, "shard0")
	handoverAssertWaiting(l, installing, upgrading, hooked)
	for name := range actions {
		l.LetGo(name)
	}
	l.WaitShards(1)

	for name, action := range actions {
		events := l.Events(name, "MoveWaiting")
		if len(events) != 1 || events[0].Count != 1 || !strings.Contains(events[0].Message, action) {
			t.Errorf("%s has the events %+v, want one that names %s", name, events, action)
		}
		if key := l.Key(name); key != "shard0" {
			t.Errorf("%s has the key %q after its shard was deleted", name, key)
		}
	}
	if events := l.Events(neighbour, "MoveWaiting"); len(events) > 0 {
		t.Errorf("the idle neighbour was told to wait: %s", events[0].Message)
	}
	l.WaitReady()
	l.AssertNoHarm()
}

func TestSurplusShardStaysUntilItsUninstallsHaveFinished(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	operator := handoverTwoShards(l)
	deleted := handoverOnShard1(l, "deleted", lab.Values(fakeflux.Values{HoldUninstall: true}))
	renamed := handoverOnShard1(l, "renamed", lab.Values(fakeflux.Values{HoldUninstall: true}))
	l.WaitReady()
	l.DeleteRelease(deleted)
	l.EditRelease(renamed, func(r *helmv2.HelmRelease) { r.Spec.ReleaseName = "new-name" })
	l.WaitHeld(deleted)
	l.WaitHeld(renamed)

	handoverShrink(l, operator)
	handoverAssertWaiting(l, deleted, renamed)
	l.LetGo(deleted)
	l.LetGo(renamed)
	l.WaitShards(1)
	l.WaitReady(renamed)
	if l.Release(deleted) != nil {
		t.Error("the deleted release has outlived its shard")
	}
	l.AssertNoHarm()
}

func TestBrokenAndSuspendedReleasesDoNotBlockAResize(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	operator := handoverTwoShards(l)
	neverInstalled := handoverOnShard1(l, "never-installed", lab.Values(fakeflux.Values{Broken: true}))
	broken, suspended := handoverOnShard1(l, "broken"), handoverOnShard1(l, "suspended")
	l.WaitReady(broken, suspended)
	l.EditRelease(broken, lab.Values(fakeflux.Values{Broken: true}))
	l.EditRelease(suspended, handoverSuspended)
	l.Eventually("both charts have failed to render", func() bool {
		return l.Release(neverInstalled).Status.Failures > 0 && l.Release(broken).Status.Failures > 0
	})

	handoverShrink(l, operator)
	l.WaitShards(1)
	if spread := l.Spread(); spread["shard0"] != 3 {
		t.Errorf("releases by key = %v, want all on shard0", spread)
	}
	l.AssertNoHarm()
}

func TestKeyTakenAwayDuringAnActionIsPutBack(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Operator("--shards=2", "--adopt-keys=tenants")
	l.WaitShards(2)
	// A live main controller races the operator for a release without a key, and can win.
	l.Kubelet.Inject(l.MainName, fakeflux.Fault{Frozen: true})
	for name, key := range map[string]string{"removed": "", "reset": "tenants"} {
		app := handoverOnShard1(l, name, lab.Values(fakeflux.Values{Hold: true}))
		l.WaitHeld(app)
		l.EditRelease(app, lab.Key(key))
		l.WaitEvent(app, "KeyRestored")
		if got := l.Key(app); got != "shard1" {
			t.Errorf("%s has the key %q, want shard1 again", app, got)
		}
		l.LetGo(app)
		l.WaitReady(app)
	}
	l.AssertNoHarm()
}

func TestReleaseDoesNotGoStraightBackToTheShardItLeft(t *testing.T) {
	t.Parallel()
	const hold = 5 * time.Second
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	l.Operator("--shards=1", "--release-selector=!unsharded")
	l.WaitShards(1)
	app := l.CreateRelease("tenant/app")
	l.WaitKey(app, "shard0")
	l.SetStatus(app, handoverInstalled, lab.Condition("Ready", "True", "InstallSucceeded", ""))

	// The last moment at which it was seen on the shard is no later than its move.
	stillThere := time.Now()
	l.EditRelease(app, lab.Label("unsharded", "true"))
	l.Eventually("the release has left", func() bool {
		asked := time.Now()
		if l.Key(app) == "" {
			return true
		}
		stillThere = asked
		return false
	})
	l.EditRelease(app, lab.Label("unsharded", ""))
	l.WaitKey(app, "shard0")
	if away := time.Since(stillThere); away < hold {
		t.Errorf("the release was back after %s, want at least %s", away, hold)
	}
}

func TestShardRollsOnlyWhenIdle(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	operator := l.Operator("--shards=1")
	l.WaitShards(1)
	app := l.CreateRelease("tenant/app", lab.Key("shard0"), lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(app)
	rolled := func() bool {
		return slices.Contains(fixture.HelmContainer(l.Deployment(lab.ShardName(0))).Args, "--concurrent=7")
	}

	operator.Stop()
	l.Operator("--shards=1", "--shard-concurrent=7")
	neighbour := l.CreateRelease("tenant/neighbour")
	l.WaitPlaced(neighbour)
	l.WaitReady(neighbour)
	l.Consistently(handoverGrace, "the busy shard is not rolled", func() bool { return !rolled() })
	l.LetGo(app)
	l.Eventually("the idle shard is rolled", rolled)
	l.WaitShards(1)
	l.WaitReady()
	l.AssertNoHarm()
}
