package kube_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
)

// patience ends a wait for something that is not going to happen.
const patience = 20 * time.Second

func connect(t *testing.T, handler http.HandlerFunc) *kube.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, req)
	}))
	t.Cleanup(server.Close)
	client, err := kube.Connect(&rest.Config{Host: server.URL}, helm.Kind, clocktesting.NewFakePassiveClock(time.Unix(1000, 0)))
	if err != nil {
		t.Fatal(err)
	}
	client.Namespace = "flux-system"
	return client
}

func send(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func answer(code int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		send(w, text)
	}
}

// item is a HelmRelease whose values look like the fields that are read.
func item(name, version string) string {
	return fmt.Sprintf(`{"metadata":{"namespace":"team","name":%q,"uid":%[1]q,"resourceVersion":%q},
		"spec":{"values":{"items":[1],"status":"]}"}}}`, name, version)
}

func list(version string, items ...string) string {
	return fmt.Sprintf(`{"items":[%s],"kind":"HelmReleaseList","metadata":{"resourceVersion":%q}}`, strings.Join(items, ","), version)
}

func status(code int, reason metav1.StatusReason) string {
	return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"no","reason":%q,"code":%d}`, reason, code)
}

func ignore(*object.Object) {}

func TestListIsReadInAnyFieldOrder(t *testing.T) {
	a, b := item("a", "1"), item("b", "2")
	for text, want := range map[string][]string{
		list("9", a, b): {"a", "b"},
		list("9"):       nil,
		`{"metadata":{"resourceVersion":"9"},"unknown":{"items":[{}]},"items":[` + a + `]}`: {"a"},
		`{"metadata":{"resourceVersion":"9"},"items":null}`:                                 nil,
	} {
		var got []string
		meta, err := connect(t, answer(http.StatusOK, text)).ListObjects(t.Context(), metav1.ListOptions{},
			func(r *object.Object) { got = append(got, r.Name) })
		if err != nil || meta.ResourceVersion != "9" || !cmp.Equal(want, got) {
			t.Errorf("%s: got %v at version %q, error %v", text, got, meta.ResourceVersion, err)
		}
	}
}

func TestListAsksAllNamespacesWithItsOptions(t *testing.T) {
	client := connect(t, func(w http.ResponseWriter, req *http.Request) {
		if got := req.URL.String(); got != "/apis/helm.toolkit.fluxcd.io/v2/helmreleases?labelSelector=a%3Db&limit=1" {
			t.Errorf("asked for %s", got)
		}
		send(w, list("9"))
	})
	if _, err := client.ListObjects(t.Context(), metav1.ListOptions{LabelSelector: "a=b", Limit: 1}, ignore); err != nil {
		t.Error(err)
	}
}

func TestListYieldsEachObjectBeforeTheRestHasArrived(t *testing.T) {
	seen := make(chan struct{}, 2)
	client := connect(t, func(w http.ResponseWriter, _ *http.Request) {
		send(w, `{"items":[`+item("a", "1"))
		select {
		case <-seen:
			send(w, ","+item("b", "2")+"]}")
		case <-time.After(patience):
		}
	})
	if _, err := client.ListObjects(t.Context(), metav1.ListOptions{}, func(*object.Object) { seen <- struct{}{} }); err != nil {
		t.Error(err)
	}
}

func TestListCutShortAnywhereIsAnError(t *testing.T) {
	whole := list("9", item("a", "1"), item("b", "2"))
	client := connect(t, func(w http.ResponseWriter, req *http.Request) {
		n, _ := strconv.Atoi(req.URL.Query().Get("continue"))
		send(w, whole[:n])
	})
	for n := range len(whole) {
		if _, err := client.ListObjects(t.Context(), metav1.ListOptions{Continue: strconv.Itoa(n)}, ignore); err == nil {
			t.Errorf("%q passes for a whole list", whole[:n])
		}
	}
}

func TestReplyThatIsNoListIsNotAnEmptyList(t *testing.T) {
	for _, text := range []string{"<html>", "null", "[]", `{"message":"sign in first"}`, `{"items":{}}`} {
		if _, err := connect(t, answer(http.StatusOK, text)).ListObjects(t.Context(), metav1.ListOptions{}, ignore); err == nil {
			t.Errorf("%s passes for a list", text)
		}
	}
}

func TestRefusedListKeepsItsCause(t *testing.T) {
	_, err := connect(t, answer(http.StatusNotFound, "404 page not found")).ListObjects(t.Context(), metav1.ListOptions{}, ignore)
	if err == nil || err.Error() != "the cluster does not serve helmreleases.helm.toolkit.fluxcd.io/v2: install Flux 2.3 or later, with its CRDs" {
		t.Errorf("without the CRD: got %v", err)
	}
	forbidden := answer(http.StatusForbidden, status(http.StatusForbidden, metav1.StatusReasonForbidden))
	if _, err = connect(t, forbidden).ListObjects(t.Context(), metav1.ListOptions{}, ignore); !apierrors.IsForbidden(err) {
		t.Errorf("without permission: got %v", err)
	}
}
