package main

import (
	"testing"

	"flux-sharder/test/fixture"
)

func TestALeftoverIsBlamedOnAMoveUnlessOneShardDidItAll(t *testing.T) {
	type version struct{ key, attempted, applied string }
	for name, tc := range map[string]struct {
		versions []version
		moves    int
		blamed   bool
	}{
		"one shard":               {[]version{{"shard0", "2", "1"}, {"shard0", "3", "3"}}, 0, false},
		"put back":                {[]version{{"shard0", "2", "1"}, {"handover-from-shard0", "2", "2"}, {"shard0", "3", "3"}}, 0, false},
		"a move afterwards":       {[]version{{"shard0", "2", "1"}, {"shard0", "3", "3"}, {"shard1", "4", "4"}}, 1, false},
		"a move in between":       {[]version{{"shard0", "2", "1"}, {"shard1", "3", "3"}}, 1, true},
		"there and back":          {[]version{{"shard0", "2", "1"}, {"shard1", "2", "1"}, {"shard0", "3", "3"}}, 2, true},
		"an attempt that is lost": {[]version{{"shard0", "3", "3"}}, 0, true},
	} {
		all := &trails{byName: map[string]*trail{}}
		for _, v := range append([]version{{}, {"shard0", "1", "1"}}, tc.versions...) {
			k := fixture.Kustomization("tenant/app")
			k.Labels, k.Status.LastAttemptedRevision, k.Status.LastAppliedRevision = map[string]string{fixture.KeyLabel: v.key}, v.attempted, v.applied
			all.see(k)
		}
		if moves, blamed := all.moves(), all.movedAround("tenant/app", "2"); moves != tc.moves || blamed != tc.blamed {
			t.Errorf("%s: %d moves, blamed: %t; want %d and %t", name, moves, blamed, tc.moves, tc.blamed)
		}
	}
}
