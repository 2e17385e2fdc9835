package shard

import (
	"math"
	"testing"
)

func TestIndexAcceptsOnlyWhatKeyReturns(t *testing.T) {
	for _, i := range []int{0, 3, 10, Max, math.MaxInt} {
		if got, ok := Index(Key(i)); !ok || got != i {
			t.Errorf("Index(%q) = %d, %t", Key(i), got, ok)
		}
	}
	for _, key := range []string{"", "shard", "shard03", "shard-1", "shard+1", "shard1a", "Shard1", "shard١", "tenants", "shard9223372036854775808"} {
		if _, ok := Index(key); ok {
			t.Errorf("Index accepts %q", key)
		}
	}
}

func TestIndexDoesNotAllocate(t *testing.T) {
	expect(t, 0, testing.AllocsPerRun(10, func() { _, _ = Index("shard12"); _, _ = Index("shardx") }))
}

func TestLeaseNameIsHelmControllers(t *testing.T) {
	expect(t, "helm-controller-leader-election-5561b3b7", LeaseName(Selector(Key(0))))
	expect(t, "helm-controller-leader-election", LeaseName(""))
}
