package placement_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

func cozystackWorld(t *testing.T, shards int) *world {
	t.Helper()
	by, err := placement.ParseGroupBy("cozystack")
	if err != nil {
		t.Fatal(err)
	}
	w := newWorld()
	w.Scope.GroupBy = by
	for i := range shards {
		w.Shards = append(w.Shards, placement.Shard{Key: shard.Key(i), Role: placement.Open})
	}
	return w
}

func (w *world) addApplication(namespace, name, kind, key string) *release.Release {
	r := w.add(namespace, key)
	r.Name, r.Labels = name, release.NewLabels(map[string]string{"apps.cozystack.io/application.kind": kind})
	return r
}

func TestTenantReleaseBelongsToTheTenantThatItCreates(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ namespace, name, kind, want string }{
		{"tenant-a", "db", "Postgres", "tenant-a"},
		{"tenant-root", "tenant-root", "Tenant", "tenant-root"},
		{"tenant-root", "tenant-a", "Tenant", "tenant-a"},
		{"tenant-a", "tenant-b", "Tenant", "tenant-a-b"},
		{"tenant-a-b", "tenant-c", "Tenant", "tenant-a-b-c"},
		{"tenant-a", "tenant-b", "Postgres", "tenant-a"},
		{"tenant-a", "b", "Tenant", "tenant-a"},
		{"tenant-a", "tenant-", "Tenant", "tenant-a"},
		{"cozy-system", "tenant-a", "Tenant", "cozy-system"},
	} {
		w := cozystackWorld(t, 0)
		if got := w.Scope.GroupBy.Group(w.addApplication(tc.namespace, tc.name, tc.kind, placeholder)); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func TestCozystacksScopeIsTenantsReleasesWithAKey(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		namespace, key string
		want           placement.Exclusion
	}{
		{"tenant-a", placeholder, ""},
		{"tenant-a", "shard0", ""},
		{"tenant-a", "", placement.NoKey},
		{"tenant-a", "theirs", placement.ForeignKey},
		{"cozy-cilium", "", placement.NotTenants},
		{"cozy-cilium", "shard0", placement.NotTenants},
		{"tenants", "", placement.NotTenants},
		// Nothing else would run it: the main controller does not see the placeholder.
		{"cozy-dashboard", placeholder, ""},
	} {
		w := cozystackWorld(t, 0)
		if got := w.Scope.Exclusion(w.add(tc.namespace, tc.key)); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func TestOnlyGitPinsAKeyInCozystack(t *testing.T) {
	t.Parallel()
	w := cozystackWorld(t, 1)
	w.Shards = append(w.Shards, placement.Shard{Key: "shard1", Role: placement.Leaving, Why: placement.Shrink})
	w.add("tenant-a", "shard1").DeclaredBy = release.HelmManager
	w.add("tenant-b", "shard1").DeclaredBy = git
	w.settle()
	if diff := cmp.Diff([]string{"shard0", "shard1"}, []string{w.Releases[0].Key, w.Releases[1].Key}); diff != "" {
		t.Errorf("keys (-want +got):\n%s", diff)
	}
}

func TestPinOfAParentDoesNotBindItsChildTenants(t *testing.T) {
	t.Parallel()
	w := cozystackWorld(t, 2)
	w.Scope.Pins = map[string]string{"tenant-root": "shard0", "tenant-z": "shard1"}
	w.addApplication("tenant-root", "tenant-root", "Tenant", placeholder)
	w.addApplication("tenant-root", "tenant-z", "Tenant", placeholder)
	w.add("tenant-z", placeholder)
	w.settle()
	if diff := cmp.Diff(map[string]int{"shard0": 1, "shard1": 2}, w.counts()); diff != "" {
		t.Errorf("releases by key (-want +got):\n%s", diff)
	}
}
