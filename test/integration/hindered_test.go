package integration_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestOperatorThatLosesItsClusterRoleSaysSoUntilItIsBack(t *testing.T) {
	t.Parallel()
	const failing = "flux_sharder_watches_failing"
	l := lab.New(t, lab.LeasesOnly())
	operator := l.StartShards(1)
	binding := &rbacv1.ClusterRoleBinding{}
	l.Must(l.Client.Get(t.Context(), client.ObjectKey{Name: fixture.ServiceAccount}, binding))

	l.Delete(binding)
	endReleaseWatches(t, l)
	awaitMetric(l, operator, failing, 1)
	lab.ExpectMentions(t, l.WaitEvent(l.Namespace+"/"+l.MainName, "OperatorBlind").Message, "helmreleases")
	lab.ExpectEqual(t, "ready", false, operator.Ready())
	lab.ExpectEqual(t, "healthy", true, operator.Healthy())
	awaitStatus(l, "cannot watch helmreleases")

	app := l.CreateRelease("tenant/app")
	binding.ResourceVersion = ""
	l.Create(binding)
	awaitMetric(l, operator, failing, 0)
	l.WaitPlaced(app)
	l.Eventually("the operator is ready", operator.Ready)
}

// endReleaseWatches changes the CRD, as a watch is authorised only when it starts.
func endReleaseWatches(t *testing.T, l *lab.Lab) {
	t.Helper()
	crd := &apiextensionsv1.CustomResourceDefinition{}
	l.Must(l.Client.Get(t.Context(), client.ObjectKey{Name: "helmreleases." + helmv2.GroupVersion.Group}, crd))
	patch := client.MergeFrom(crd.DeepCopy())
	crd.Spec.Names.Categories = append(crd.Spec.Names.Categories, fmt.Sprint("generation", crd.Generation))
	l.Must(l.Client.Patch(t.Context(), crd, patch))
}

func TestShardWhoseRollIsRefusedKeepsTakingWork(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	operator := l.StartShards(1)
	var lifted atomic.Bool
	probe := fixture.Standard(l.Namespace)
	serveWebhook(t, l, appsv1.GroupName, "deployments", probe, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if lifted.Load() || request.Name != lab.ShardName(0) {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		return admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusForbidden, Message: denial}}
	})

	setMainImage(l, goodImage)
	lab.ExpectMentions(t, l.WaitEvent(l.Namespace+"/"+l.MainName, "WriteRefused").Message, lab.ShardName(0), denial)
	awaitMetric(l, operator, "flux_sharder_writes_failing", 1)
	awaitStatus(l, denial)
	l.WaitKey(l.CreateRelease("tenant/new"), "shard0")

	lifted.Store(true)
	awaitRolledOut(l, goodImage, 1)
	awaitMetric(l, operator, "flux_sharder_writes_failing", 0)
}

func TestWebhookThatHangsInOneNamespaceHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	// These are more than the operator has writes in flight.
	const held = 16
	l := lab.New(t, lab.LeasesOnly())
	l.StartShards(1)
	var hanging atomic.Int32
	answer := make(chan struct{})
	serveWebhook(t, l, helmv2.GroupVersion.Group, "helmreleases", fixture.Release(l.Namespace+"/probe"),
		func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			if request.Operation == admissionv1.Update && request.Namespace == "tenant-0" {
				hanging.Add(1)
				<-answer
			}
			return admissionv1.AdmissionResponse{Allowed: true}
		})
	letGo := sync.OnceFunc(func() { close(answer) })
	t.Cleanup(letGo)

	l.Fleet(1, held)
	l.Eventually("writes hang", func() bool { return hanging.Load() >= 2 })
	l.WaitPlaced(l.CreateRelease("other/app"))
	lab.ExpectEqual(t, "spread while the first writes still hang", map[string]int{"": held, "shard0": 1}, l.Spread())

	letGo()
	l.WaitPlaced()
}
