package integration_test

import (
	"fmt"
	"testing"

	"flux-sharder/test/lab"
)

const wantedMetric = "flux_sharder_shards_wanted"

func expectShardCount(l *lab.Lab, n int) {
	l.WaitShards(n)
	l.Consistently(severalPlans, fmt.Sprintf("there are %d shards", n), func() bool { return len(l.Shards()) == n })
}

func TestAutoGrowsWithTheReleasesButNotPastTheGroupsOrTheMaximum(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Operator("--shards=auto", "--releases-per-shard=2", "--max-shards=3")
	l.WaitShards(1)

	l.Fleet(2, 4)
	expectShardCount(l, 2)
	l.WaitEvent(l.Namespace+"/"+l.MainName, "ShardsResized")

	l.CreateRelease("third/app")
	l.CreateRelease("fourth/app")
	expectShardCount(l, 3)
	l.Eventually("every shard has work", func() bool { spread := l.Spread(); return len(spread) == 3 && spread[""] == 0 })
}

func TestAutoKeepsItsCountThroughARestartAndShrinksOnlyAfterTheDelay(t *testing.T) {
	t.Parallel()
	args := []string{"--shards=auto", "--releases-per-shard=2"}
	l := lab.New(t, lab.LeasesOnly())
	names := l.Fleet(6, 1)
	operator := l.Operator(args...)
	l.WaitShards(3)
	l.WaitPlaced()
	for _, name := range names[1:] {
		l.DeleteRelease(name)
	}
	versions := shardVersions(l)

	operator.Kill()
	operator = l.Operator(args...)
	awaitMetric(l, operator, wantedMetric, 3)
	expectShardCount(l, 3)
	lab.ExpectEqual(t, "the shards after a restart", versions, shardVersions(l))

	operator.Stop()
	l.Operator(append(args, "--shrink-after=1s", "--min-shards=2")...)
	expectShardCount(l, 2)
	l.WaitPlaced()
}
