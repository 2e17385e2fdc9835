package object_test

import (
	"math"
	"testing"

	"flux-sharder/internal/object"
)

func TestIndexAcceptsOnlyWhatKeyReturns(t *testing.T) {
	for _, pool := range []object.Pool{object.DefaultPool, "gpu-"} {
		for _, i := range []int{0, 3, 10, 128, math.MaxInt} {
			if got, ok := pool.Index(pool.Key(i)); !ok || got != i {
				t.Errorf("Index(%q) = %d, %t", pool.Key(i), got, ok)
			}
		}
		for _, key := range []string{"", "shard", "shard03", "shard-1", "shard+1", "shard1a", "Shard1", "shard١", "tenants", "shard9223372036854775808"} {
			if _, ok := pool.Index(string(pool) + key); ok {
				t.Errorf("pool %q accepts %q", pool, key)
			}
		}
	}
}

func TestIndexDoesNotAllocate(t *testing.T) {
	pools := object.Pools{"gpu-"}
	if n := testing.AllocsPerRun(10, func() { pools.Has("shard12"); pools.Has("gpu-shard12"); pools.Has("shardx") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestKeyBelongsToOnePool(t *testing.T) {
	const gpu object.Pool = "gpu-"
	// In the default pool, in gpu, in no further pools, and in gpu as a further pool.
	for key, want := range map[string][4]bool{
		"shard1":     {true, false, true, true},
		"gpu-shard1": {false, true, false, true},
		"db-shard1":  {}, "": {}, object.EmptyKey: {},
	} {
		if got := [4]bool{object.DefaultPool.Has(key), gpu.Has(key), object.Pools{}.Has(key), object.Pools{gpu}.Has(key)}; got != want {
			t.Errorf("%q: got %v, want %v", key, got, want)
		}
	}
}
