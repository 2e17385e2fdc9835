package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pooled is the tenant whose release the pool of testdata/values.yaml takes.
const pooled = home + "-data"

// Each tenant is a namespace with a HelmRelease and a Kustomization, both named app.
var tenants = []string{home + "-a", home + "-b", home + "-c", pooled}

// apps is the repository that all tenants follow.
type apps struct {
	clone
	version int
	// revisions are Helm's, by tenant, before the last version was committed.
	revisions map[string]int
}

func (s site) createTenants() {
	s.apps.clone = s.newClone("apps")
	s.copyTree(filepath.Join(s.apps.dir, "chart"), "testdata/app")
	s.commitVersion(false)
	for _, name := range tenants {
		pool := "default"
		if name == pooled {
			pool = "data"
		}
		s.createTenant(name, pool)
	}
	s.expectApplied()
}

func (s site) createTenant(name, pool string) {
	s.create(s.render("tenant.yaml", values{"Name": name, "Pool": pool, "URL": s.apps.url}))
}

func (s site) commitVersion(held bool) {
	a := &s.apps
	a.version, a.revisions = a.version+1, map[string]int{}
	for _, tenant := range tenants {
		a.revisions[tenant] = s.revision(tenant)
	}
	s.write(a.dir, "chart/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: app\nversion: %d.0.0\n", a.version))
	s.write(a.dir, "chart/values.yaml", fmt.Sprintf("{version: %d, held: %t, image: %q}\n", a.version, held, s.busybox))
	s.write(a.dir, "plain/data.yaml", fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: from-kustomize}\ndata: {version: '%d'}\n", a.version))
	s.commit(a.clone)
}

// revision returns the last one in Helm's storage, where an action that ran twice leaves two.
func (s site) revision(tenant string) (last int) {
	for _, secret := range list[*corev1.Secret](s, &corev1.SecretList{}, tenant, client.MatchingLabels{"owner": "helm"}) {
		n, err := strconv.Atoi(secret.Labels["version"])
		s.must(err)
		last = max(last, n)
	}
	return last
}

// beginUpgrades returns when every release is in the middle of an upgrade, which lasts until expectApplied.
func (s site) beginUpgrades() {
	s.Helper()
	s.commitVersion(true)
	s.Cleanup(s.openGates)
	s.until("every release is upgrading", func() (err error) {
		for _, tenant := range tenants {
			err = errors.Join(err, s.get(tenant, s.gate(), &batchv1.Job{}))
		}
		return err
	})
}

func (s site) gate() string { return fmt.Sprint("gate-", s.apps.version) }

func (s site) openGates() {
	for _, tenant := range tenants {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: s.gate()}}
		s.must(client.IgnoreNotFound(s.client.Patch(context.Background(), job, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"parallelism":1}}`)))))
	}
}

// applied checks that both of a tenant's objects have applied the last version.
func (s site) applied(tenant string) error {
	version := strconv.Itoa(s.apps.version)
	for _, name := range []string{"from-helm", "from-kustomize"} {
		var data corev1.ConfigMap
		if err := s.get(tenant, name, &data); err != nil || data.Data["version"] != version {
			return fmt.Errorf("%s/%s has version %q, want %s (%w)", tenant, name, data.Data["version"], version, err)
		}
	}
	var r helmv2.HelmRelease
	s.must(s.get(tenant, "app", &r))
	return unless(meta.IsStatusConditionTrue(r.Status.Conditions, "Ready") && r.Status.LastAttemptedRevision == version+".0.0", "%s/app shows %v", tenant, r.Status.Conditions)
}

// expectApplied lets the last version through, which must take one Helm action in all tenants but the interrupted ones.
func (s site) expectApplied(interrupted ...string) {
	s.Helper()
	s.until("every tenant has the last version", func() (err error) {
		s.openGates()
		for _, tenant := range tenants {
			err = errors.Join(err, s.applied(tenant))
		}
		return err
	})
	for _, tenant := range tenants {
		if slices.Contains(interrupted, tenant) {
			s.Logf("%s took %d Helm actions", tenant, s.revision(tenant)-s.apps.revisions[tenant])
			s.apps.revisions[tenant] = s.revision(tenant) - 1
		}
		s.expectEqual("Helm actions in "+tenant, 1, s.revision(tenant)-s.apps.revisions[tenant])
	}
}

// expectWorking checks that no action has run since the last commit, and that a new commit is applied.
func (s site) expectWorking() {
	s.Helper()
	s.expectApplied()
	s.commitVersion(false)
	s.expectApplied()
}
