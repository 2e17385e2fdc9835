package integration_test

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// spoiler breaks a cluster, and returns what mends it.
type spoiler func(t *testing.T, l *lab.Lab) (mend func())

func TestBadInstallIsReportedOnceChangesNothingAndHeals(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil spoiler
		// mentions are the problem and its fix.
		mentions []string
	}{
		"no CRD":          {spoil: removeReleaseCRD, mentions: []string{"helmreleases.helm.toolkit.fluxcd.io", "install Flux"}},
		"may not list":    {spoil: revoke("list"), mentions: []string{"list helmreleases", "list namespaces", "RBAC"}},
		"may not watch":   {spoil: revoke("watch"), mentions: []string{"watch helmreleases", "watch namespaces", "RBAC"}},
		"may not relabel": {spoil: revoke("patch"), mentions: []string{"patch helmreleases", "RBAC"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.LeasesOnly())
			l.Fleet(1, 1)
			mend := c.spoil(t, l)
			operator := l.Operator("--shards=1")
			lab.ExpectMentions(t, expectRefusal(t, l, operator, 1)[0].String(), c.mentions...)

			mend()
			l.CreateRelease("tenant-0/new")
			l.WaitPlaced()
			l.Eventually("the operator is ready", operator.Ready)
		})
	}
}

func TestNamedMainControllerSettlesWhichOfTwoIsCloned(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	second := fixture.Standard(l.Namespace)
	fixture.DefaultLeases(second)
	l.Create(second)
	l.Fleet(1, 1)
	l.Operator("--shards=1", "--source-deployment=helm-controller")
	l.WaitPlaced()
	lab.ExpectEqual(t, "container", "manager", fixture.HelmContainer(l.Shards()["shard0"]).Name)
}

// expectRefusal returns the errors of an operator that logs just so many, writes nothing but events,
// and stays alive.
func expectRefusal(t *testing.T, l *lab.Lab, operator *lab.Operator, problems int) []loggedError {
	t.Helper()
	l.Eventually("the problems are logged", func() bool { return len(loggedErrors(operator)) >= problems })
	l.Throughout(severalPlans, "each problem is logged once", func() bool { return len(loggedErrors(operator)) == problems })
	writes := l.Writes()
	delete(writes, "events")
	lab.ExpectEqual(t, "writes by resource", map[string]int{}, writes)
	lab.ExpectEqual(t, "healthy", true, operator.Healthy())
	return loggedErrors(operator)
}

func removeReleaseCRD(t *testing.T, l *lab.Lab) func() {
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "helmreleases.helm.toolkit.fluxcd.io"}}
	l.Delete(crd)
	l.Eventually("the CRD is gone", func() bool {
		return apierrors.IsNotFound(l.Client.Get(t.Context(), client.ObjectKeyFromObject(crd), crd))
	})
	return func() { l.Must(l.Cluster.InstallCRDs(t.Context())) }
}

// revoke takes a verb out of the operator's ClusterRole.
func revoke(verb string) spoiler {
	return func(t *testing.T, l *lab.Lab) func() {
		role := &rbacv1.ClusterRole{}
		l.Must(l.Client.Get(t.Context(), client.ObjectKey{Name: fixture.ServiceAccount}, role))
		shipped := role.DeepCopy().Rules
		for i, rule := range role.Rules {
			role.Rules[i].Verbs = slices.DeleteFunc(rule.Verbs, func(v string) bool { return v == verb })
		}
		l.Must(l.Client.Update(t.Context(), role))
		return func() {
			role.Rules = shipped
			l.Must(l.Client.Update(t.Context(), role))
		}
	}
}
