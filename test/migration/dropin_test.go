package migration_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/kube"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/process"
)

// theirArguments are what their chart passes by default. The listeners are turned
// off by repeating their flags, as those would open on every interface.
const theirArguments = `--leader-elect --metrics-bind-address=:8080 --metrics-secure=false --flux-namespace=cozy-fluxcd
	--shard-count=auto --shard-concurrent=5 --rebalance-threshold=0.25 --shard-cpu-request=100m --shard-memory-request=64Mi
	--shard-memory-limit=1Gi --zap-log-level=info
	--metrics-bind-address=0 --health-probe-bind-address=0`

// theirAccount creates their service account with the permissions of their chart and of config/cozystack.
func (c cluster) theirAccount() (kubeconfig string) {
	c.t.Helper()
	const read, all = "get list watch patch", "get list watch create update patch delete"
	c.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: theirName}})
	c.grant(theirName, rule("helm.toolkit.fluxcd.io", "helmreleases", read), rule("", "namespaces", read),
		rule("apps", "deployments", all), rule("coordination.k8s.io", "leases", all), rule("", "events", "create patch"))
	text, err := os.ReadFile("../../config/cozystack/rbac.yaml")
	c.Must(err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		object := &unstructured.Unstructured{}
		c.Must(yaml.Unmarshal([]byte(document), object))
		c.Create(object)
	}
	kubeconfig, err = c.Cluster.ServiceAccountKubeconfig(c.t.Context(), c.Namespace, theirName)
	c.Must(err)
	return kubeconfig
}

// startAsTheirs runs our binary with no command, as their Deployment would.
func (c cluster) startAsTheirs(kubeconfig string, more ...string) *process.Process {
	c.t.Helper()
	dir := c.t.TempDir()
	operator, err := process.Start(filepath.Join(dir, "log"), []string{"KUBECONFIG=" + kubeconfig, "HOME=" + dir},
		lab.Binary(c.t), append(strings.Fields(theirArguments), more...)...)
	c.Must(err)
	c.t.Cleanup(func() {
		if operator.Kill(); c.t.Failed() {
			c.t.Log(operator.Log())
		}
	})
	return operator
}

func TestTheirDeploymentRunsOurBinaryWithTheShippedRBAC(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 2)
	c.registerWebhook()
	kubeconfig := c.theirAccount()
	for _, need := range kube.Needs(helm.Kind, c.Namespace) {
		c.Eventually("their account may "+need.Verb+" "+need.Resource, func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + c.Namespace + ":" + theirName, ResourceAttributes: &need,
			}}
			c.Create(review)
			return review.Status.Allowed
		})
	}

	operator := c.startAsTheirs(kubeconfig, "--adopt-shards", "--pinned-tenants=tenant-a=shard1,tenant-b=shard1")
	c.WaitEvent(c.about(c.MainName), "OtherWebhook")
	c.waitAdopted(bothShards...)
	c.WaitKey(c.CreateRelease("tenant-b/app", lab.Key(placeholder)), "shard1")
	c.Eventually("the pinned tenant's namespace names its shard", func() bool { return c.recordedShard("tenant-b") == "shard1" })
	lab.ExpectMentions(t, strings.Join(fixture.HelmContainer(c.Deployment(lab.ShardName(0))).Args, " "), "--concurrent=5")
	lab.ExpectMentions(t, operator.Log(), "--metrics-secure has no effect")
	lab.ExpectEqual(t, "something was forbidden", false, strings.Contains(operator.Log(), "forbidden"))
	lab.ExpectEqual(t, "the CNI's key", "", c.Key("cozy-cilium/cilium"))
}
