package integration_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

type reviewFunc func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse

// serveWebhook has review judge every create and update of the probe's kind. It returns once a
// dry run of the probe shows that the API server calls it.
func serveWebhook(t *testing.T, l *lab.Lab, group, resource string, probe client.Object, review reviewFunc) {
	t.Helper()
	var called atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		called.Store(true)
		body.Response = new(review(body.Request))
		body.Response.UID, body.Request = body.Request.UID, nil
		_ = json.NewEncoder(w).Encode(body)
	}))
	t.Cleanup(server.Close)
	l.Create(&registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: resource},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: resource + ".example.com",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource}},
			}},
			// The server closes before the control plane is wiped.
			FailurePolicy:           new(registrationv1.Ignore),
			TimeoutSeconds:          new(int32(30)),
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	})
	l.Eventually("the webhook is in force", func() bool {
		l.Must(l.Client.Create(t.Context(), probe.DeepCopyObject().(client.Object), client.DryRunAll))
		return called.Load()
	})
}

// mirrorImage is what mirrorImages puts in place of the first container's image.
const mirrorImage = "mirror.example.com/fluxcd/helm-controller:v1.6.5"

// mirrorImages rewrites each Deployment that is written from now on, as a registry policy does.
func mirrorImages(t *testing.T, l *lab.Lab) {
	t.Helper()
	probe := fixture.Standard(l.Namespace)
	probe.Name = "probe"
	serveWebhook(t, l, appsv1.GroupName, "deployments", probe, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{
			Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"` + mirrorImage + `"}]`),
		}
	})
}

// denial is the message with which denyReleases refuses.
const denial = "this is under a change freeze"

// denyReleases refuses changes to the releases whose bare name matches, until lift is called.
func denyReleases(t *testing.T, l *lab.Lab, matches func(name string) bool) (lift func()) {
	t.Helper()
	var lifted atomic.Bool
	serveWebhook(t, l, helmv2.GroupVersion.Group, "helmreleases", fixture.Release(l.Namespace+"/probe"),
		func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			if request.Operation == admissionv1.Create || lifted.Load() || !matches(request.Name) {
				return admissionv1.AdmissionResponse{Allowed: true}
			}
			return admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusForbidden, Message: denial}}
		})
	return func() { lifted.Store(true) }
}
