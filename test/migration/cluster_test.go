package migration_test

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// Cozystack's names.
const (
	fluxNamespace = "cozy-fluxcd"
	theirName     = "flux-shard-operator"
	tenantLabel   = "internal.cozystack.io/flux-shard"
	placeholder   = "tenants"
)

const managedBy = "app.kubernetes.io/managed-by"

var tenantKind = lab.Label("apps.cozystack.io/application.kind", "Tenant")

// cluster is a lab with shards that someone else made.
type cluster struct {
	*lab.Lab
	t *testing.T
}

// newCozystack returns a balanced cluster as Cozystack's operator leaves it. Each
// shard i has the tenant tenant-t<i>, of three releases. The CNI is on the main controller.
func newCozystack(t *testing.T, shards int, options ...lab.Option) cluster {
	t.Helper()
	c := cluster{lab.New(t, append(options, lab.FluxNamespace(fluxNamespace))...), t}
	c.grant(fixture.ServiceAccount, rule("", "namespaces", "patch"))
	c.CreateRelease("cozy-cilium/cilium")
	for i := range shards {
		key, tenant := fmt.Sprint("shard", i), fmt.Sprint("tenant-t", i)
		d := c.shardDeployment(lab.ShardName(i), key)
		d.Labels[managedBy] = theirName
		d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		c.Must(c.Client.Create(t.Context(), d, client.FieldOwner(theirName)))

		c.Tenant(tenant, map[string]string{tenantLabel: key})
		c.CreateRelease("tenant-root/"+tenant, lab.Key(key), tenantKind)
		c.CreateRelease(tenant+"/app", lab.Key(key))
		// Their webhook sets the key of a release that a chart makes, and the chart's controller counts as its writer.
		c.Must(c.Client.Create(t.Context(), fixture.Release(tenant+"/from-chart", lab.Key(key)), client.FieldOwner("helm-controller")))
	}
	c.WaitReady()
	return c
}

// shardDeployment returns a helm-controller for one key, without leader election and with the default strategy.
func (c cluster) shardDeployment(name, key string) *appsv1.Deployment {
	labels := func() map[string]string { return map[string]string{"app.kubernetes.io/name": name} }
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name, Labels: labels()},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels()},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels()},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{
					Name: "helm-controller", Image: fixture.HelmContainer(c.Deployment(c.MainName)).Image,
					Args: []string{"--watch-label-selector=" + fixture.KeyLabel + "=" + key, "--enable-leader-election=false"},
				}}},
			},
		},
	}
}

// migration returns the flags that take over from Cozystack's operator.
func migration(shards int, more ...string) []string {
	return append([]string{fmt.Sprint("--shards=", shards), "--group-by=cozystack", "--adopt-shards"}, more...)
}

func rule(group, resource, verbs string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: strings.Fields(verbs)}
}

// grant gives a service account in Flux's namespace more permissions, in the whole cluster.
func (c cluster) grant(account string, rules ...rbacv1.PolicyRule) {
	c.t.Helper()
	meta := metav1.ObjectMeta{Name: "more-for-" + account}
	c.Create(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules})
	c.Create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: c.Namespace, Name: account}},
	})
}

// registerWebhook leaves their webhook's configuration. It has no hooks, so the API server calls nothing.
func (c cluster) registerWebhook() {
	c.t.Helper()
	c.Create(&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: theirName}})
}

// about names a Deployment as Events wants it.
func (c cluster) about(deployment string) string { return c.Namespace + "/" + deployment }

// adopted reports whether the Deployments are ours, and have passed the trial after their roll.
func (c cluster) adopted(names ...string) bool {
	for _, name := range names {
		d := c.Deployment(name)
		if _, onTrial := d.Annotations["flux-sharder/trial"]; onTrial || d.Labels[managedBy] != "flux-sharder" {
			return false
		}
	}
	return true
}

func (c cluster) waitAdopted(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.Eventually(name+" is adopted", func() bool { return c.adopted(name) })
	}
}

var bothShards = []string{lab.ShardName(0), lab.ShardName(1)}

// recordedShard returns the shard that a tenant's namespace names.
func (c cluster) recordedShard(tenant string) string {
	c.t.Helper()
	var namespace corev1.Namespace
	c.Must(c.Client.Get(c.t.Context(), client.ObjectKey{Name: tenant}, &namespace))
	return namespace.Labels[tenantLabel]
}
