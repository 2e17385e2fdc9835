package install

import (
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// actor makes dry-run writes as a service account.
type actor struct {
	site
	api client.Client
}

func (s site) actAs(namespace, account string) actor {
	s.t.Helper()
	kubeconfig, err := s.Cluster.ServiceAccountKubeconfig(s.t.Context(), namespace, account)
	s.Must(err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	s.Must(err)
	config.QPS = -1
	api, err := client.New(config, client.Options{Scheme: s.Client.Scheme(), Mapper: s.Client.RESTMapper(), DryRun: new(true)})
	s.Must(err)
	return actor{s, api}
}

// newAccount returns a service account that may do anything in the namespace scope, or everywhere for "".
func (s site) newAccount(namespace, account, scope string) actor {
	s.t.Helper()
	s.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}})
	binding := "rolebinding"
	if scope == "" {
		binding = "clusterrolebinding"
	}
	succeed(s.t, s.kubectl("create", binding, "test-"+account, "--namespace="+scope, "--clusterrole=cluster-admin", "--serviceaccount="+namespace+":"+account))
	return s.actAs(namespace, account)
}

func (a actor) patch(object client.Object, patch string) error {
	return a.api.Patch(a.t.Context(), object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, []byte(patch)))
}

func deniedByPolicy(err error) bool {
	return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'flux-sharder-") && !strings.Contains(err.Error(), "resulted in error")
}

// expect first waits until the policy is in force, which takes the API server a moment.
func (a actor) expect(object client.Object, allowed, denied []string) {
	a.t.Helper()
	for _, patch := range denied {
		a.Eventually("a policy denies "+patch, func() bool { return deniedByPolicy(a.patch(object, patch)) })
	}
	for _, patch := range allowed {
		if err := a.patch(object, patch); err != nil {
			a.t.Errorf("%s on %s: %v", patch, object.GetName(), err)
		}
	}
}

// setLabel returns a merge patch that sets a label, or removes it for "".
func setLabel(label, value string) string {
	if value == "" {
		return fmt.Sprintf(`{"metadata": {"labels": {%q: null}}}`, label)
	}
	return fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, label, value)
}

func setKey(key string) string { return setLabel(fixture.KeyLabel, key) }

func TestOperatorCanChangeNothingOnAReleaseButTheKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly())
	s.install()
	operator := s.actAs(s.Namespace, name)
	large := `{"items": [` + strings.Repeat(`{"a": 1.5, "b": null, "c": ["x"]}, `, 5000) + `{}]}`
	bare := s.Release(s.CreateRelease("tenant/bare"))
	full := s.Release(s.CreateRelease("tenant/full", lab.Key("shard0"), lab.Label("team", "a"), func(r *helmv2.HelmRelease) {
		r.Annotations, r.Finalizers = map[string]string{"note": "kept"}, []string{"finalizers.fluxcd.io"}
		r.Spec.Values = &apiextensionsv1.JSON{Raw: []byte(large)}
	}))
	keys := []string{setKey("shard1"), setKey("")}
	for _, release := range []*helmv2.HelmRelease{bare, full} {
		operator.expect(release, keys, []string{
			`{"spec": {"suspend": true}}`,
			`{"spec": {"values": {"image": "other"}}}`,
			`{"metadata": {"labels": {"sharding.fluxcd.io/key": "shard1", "team": "b"}}}`,
			`{"metadata": {"annotations": {"reconcile.fluxcd.io/forceAt": "now"}}}`,
			`{"metadata": {"finalizers": ["example.com/other"]}}`,
			`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}]}}`,
		})
	}
	operator.expect(full, nil, []string{
		setLabel("team", ""), `{"metadata": {"labels": null}}`, `{"metadata": {"annotations": null}}`, `{"metadata": {"finalizers": null}}`,
	})
	s.DeleteRelease("tenant/full")
	operator.expect(full, keys, nil)
	s.newAccount("tenant", "someone", "tenant").eventuallyMay(bare, `{"spec": {"suspend": true}}`)
}

// eventuallyMay allows for the API server's delay in seeing a new binding.
func (a actor) eventuallyMay(object client.Object, patch string) {
	a.t.Helper()
	a.Eventually(patch+" is allowed", func() bool { return a.patch(object, patch) == nil })
}

func TestOperatorCanChangeOneLabelOfANamespaceForCozystack(t *testing.T) {
	t.Parallel()
	const label = "internal.cozystack.io/flux-shard"
	s := newSite(t, lab.LeasesOnly())
	s.install("--set=groupBy=cozystack")
	s.Tenant("tenant-a", map[string]string{label: "shard0", "pod-security.kubernetes.io/enforce": "baseline"})
	s.actAs(s.Namespace, name).expect(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant-a"}},
		[]string{setLabel(label, "shard1"), setLabel(label, "")},
		[]string{
			setLabel("pod-security.kubernetes.io/enforce", ""), setLabel("team", "a"),
			`{"metadata": {"annotations": {"` + snapshot.PinAnnotation + `": "shard1"}}}`,
		})
}

func TestTenantsCannotChooseAKeyAndEverythingElseStillWorks(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly())
	fresh, placed := s.Release(s.CreateRelease("tenant/fresh")), s.Release(s.CreateRelease("tenant/placed", lab.Key("shard0")))
	s.install("--set=admission.protectKey=true,adoptKeys={mine},groupBy=cozystack")
	tenant := s.newAccount("tenant", "deployer", "tenant")

	// What helm-controller does, as the tenant, when a chart sets an adopted key, sets it again or drops it.
	ordinary := []string{
		setKey("mine"), setKey("tenants"), setKey(""), setLabel("team", "a"),
		`{"spec": {"suspend": true}}`, `{"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}`,
	}
	chosen := []string{setKey("shard1"), setKey("unwatched"), `{"metadata": {"labels": {"sharding.fluxcd.io/key": ""}}}`}
	tenant.expect(fresh, ordinary, chosen)
	tenant.expect(placed, append(ordinary, setKey("shard0")), chosen)
	for key, denied := range map[string]bool{"": false, "mine": false, "shard1": true} {
		err := tenant.api.Create(t.Context(), fixture.Release("tenant/new", lab.Key(key)))
		if denied && !deniedByPolicy(err) || !denied && err != nil {
			t.Errorf("creating a release with the key %q: got %v, want denied=%t", key, err, denied)
		}
	}

	s.actAs(s.Namespace, name).expect(placed, []string{setKey("shard1"), setKey("")}, nil)
	s.newAccount(s.Namespace, "kustomize-controller", "").eventuallyMay(placed, setKey("shard1"))
	s.EditRelease("tenant/placed", lab.Key("shard1"))
}
