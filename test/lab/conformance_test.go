package lab_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/recorded"
	"flux-sharder/test/recorded/play"
)

func TestSimulatedControllerFollowsTheRecordings(t *testing.T) {
	t.Parallel()
	played := play.All(t)
	for _, scenario := range recorded.Scenarios {
		t.Run(scenario.Name, func(t *testing.T) {
			got := recorded.Sequence(played[scenario.Name])
			for _, version := range recorded.Versions {
				if diff := cmp.Diff(recorded.Sequence(recorded.Load(version, scenario.Name)), got); diff != "" {
					t.Fatalf("states of the release (-%s +simulated):\n%s", version, diff)
				}
			}
		})
	}
}

func TestSimulatedControllerWritesWhatTheRealOneDoes(t *testing.T) {
	t.Parallel()
	var got []string
	t.Run("simulated", func(t *testing.T) {
		got = lifeOfARelease(t)
		t.Log("\n" + strings.Join(got, "\n"))
	})
	t.Run("real", func(t *testing.T) {
		if diff := cmp.Diff(lifeOfARelease(t, lab.RealControllers()), got); diff != "" {
			t.Errorf("states of the release (-real +simulated):\n%s", diff)
		}
	})
}

// lifeOfARelease returns every state that a watch shows through an install, an upgrade, a failed
// render and an uninstall.
func lifeOfARelease(t *testing.T, options ...lab.Option) []string {
	// The delay keeps the retry of the failed render out of the sequence.
	l := lab.New(t, append(options, lab.MainFlag("min-retry-delay", "3s"))...)
	app := l.CreateRelease("tenant/app", lab.Key("unwatched"))
	stream, err := l.Client.Watch(t.Context(), &helmv2.HelmReleaseList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	l.Must(err)
	defer stream.Stop()

	var states []string
	recordUntil := func(done func(*helmv2.HelmRelease) bool) {
		for {
			select {
			case <-time.After(lab.Patience):
				t.Fatalf("stuck after:\n%s", strings.Join(states, "\n"))
			case event := <-stream.ResultChan():
				if event.Type == watch.Deleted {
					return
				}
				release, ok := event.Object.(*helmv2.HelmRelease)
				if !ok {
					t.Fatalf("the watch ended with %v", event)
				}
				if states = append(states, state(release)); done(release) {
					return
				}
			}
		}
	}
	l.EditRelease(app, lab.Key(""))
	recordUntil(fixture.Ready)
	l.EditRelease(app, lab.Values(fakeflux.Values{Revision: 1}))
	recordUntil(fixture.Ready)
	l.EditRelease(app, lab.Values(fakeflux.Values{Broken: true}))
	recordUntil(func(r *helmv2.HelmRelease) bool { return r.Status.Failures > 0 })
	l.DeleteRelease(app)
	recordUntil(func(*helmv2.HelmRelease) bool { return false })
	return slices.Compact(states)
}

func state(r *helmv2.HelmRelease) string {
	var s strings.Builder
	fmt.Fprintf(&s, "generation %d/%d finalizers %d history %d storage %q", r.Status.ObservedGeneration, r.Generation,
		len(r.Finalizers), len(r.Status.History), r.Status.StorageNamespace)
	for _, kind := range []string{"Stalled", "Reconciling", "Ready", "Released"} {
		if c := meta.FindStatusCondition(r.Status.Conditions, kind); c != nil {
			// What follows the colon is Helm's own error.
			message, _, _ := strings.Cut(c.Message, ":")
			fmt.Fprintf(&s, " | %s=%s@%d %s %q", c.Type, c.Status, c.ObservedGeneration, c.Reason, message)
		}
	}
	return s.String()
}
