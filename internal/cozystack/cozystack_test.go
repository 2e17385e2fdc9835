package cozystack_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

const (
	placeholder = "tenants"
	git         = "kustomize-controller"
)

type world struct{ placement.Problem }

func (w *world) add(namespace, key string) *object.Object {
	r := &object.Object{ID: object.ID{Namespace: namespace, Name: "app"}, Placement: object.Placement{Key: key, Target: namespace}}
	w.Objects = append(w.Objects, r)
	return r
}

// settle makes a plan and all its moves, and returns the number of releases by key.
func (w *world) settle() map[string]int {
	for _, m := range placement.Compute(&w.Problem).Moves {
		m.Object.Key = m.To
	}
	counts := map[string]int{}
	for _, r := range w.Objects {
		counts[r.Key]++
	}
	return counts
}

func cozystackWorld(t *testing.T, count int) *world {
	t.Helper()
	by, err := placement.ParseGroupBy("cozystack", cozystack.Profile)
	if err != nil {
		t.Fatal(err)
	}
	s := fleet.Settings{Policy: placement.Policy{GroupBy: by}}
	cozystack.Adjust(&s)
	w := &world{placement.Problem{Scope: &placement.Scope{Policy: s.Policy, FluxNamespace: "cozy-fluxcd"}}}
	for i := range count {
		w.Shards = append(w.Shards, &shards.Shard{Key: object.DefaultPool.Key(i), Status: shards.Status{State: shards.Live}})
	}
	return w
}

func (w *world) addApplication(namespace, name, kind, key string) *object.Object {
	r := w.add(namespace, key)
	r.Name, r.Labels = name, object.NewLabels(map[string]string{"apps.cozystack.io/application.kind": kind})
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
		{"tenant-a", "", "NoKey"},
		{"tenant-a", "theirs", placement.ForeignKey},
		{"cozy-cilium", "", "NoTenant"},
		{"cozy-cilium", "shard0", "NoTenant"},
		{"tenants", "", "NoTenant"},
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
	w.Shards = append(w.Shards, &shards.Shard{Key: "shard1", Status: shards.Status{State: shards.Draining, MoveReason: handover.Shrink}})
	w.add("tenant-a", "shard1").DeclaredBy = helm.Controller
	w.add("tenant-b", "shard1").DeclaredBy = git
	w.settle()
	if diff := cmp.Diff([]string{"shard0", "shard1"}, []string{w.Objects[0].Key, w.Objects[1].Key}); diff != "" {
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
	if diff := cmp.Diff(map[string]int{"shard0": 1, "shard1": 2}, w.settle()); diff != "" {
		t.Errorf("releases by key (-want +got):\n%s", diff)
	}
}

func TestItsOperatorIsAlwaysARivalAndItsWaysComeOnlyWithTheProfile(t *testing.T) {
	t.Parallel()
	for profile, want := range map[*placement.Profile]string{nil: ` [own] -1 []`, cozystack.Profile: `flux-tenants [own tenants] 0 [flux-shard-operator]`} {
		s := fleet.Settings{Policy: placement.Policy{GroupBy: placement.GroupBy{Profile: profile}, AdoptKeys: []string{"own"}, Threshold: -1}}
		cozystack.Adjust(&s)
		got := fmt.Sprintf("%s %v %v %v", s.LegacyShard, s.Policy.AdoptKeys, s.Policy.Threshold, s.Webhooks())
		if got != want || len(s.Rivals) != 1 || s.Rivals[0].Lease != "flux-shard-operator.cozystack.io" {
			t.Errorf("got %q and the rivals %+v, want %q", got, s.Rivals, want)
		}
	}
}
