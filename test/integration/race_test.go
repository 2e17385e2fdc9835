package integration_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestUpgradesRacingResizesHarmNoRelease(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]lab.Option{"simulated": nil, "real": {lab.RealControllers()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, append(options, lab.ShortLeases(), lab.MainFlag("concurrent", "12"))...)
			operator := l.Operator("--shards=0")
			names := l.Fleet(12, 1)
			l.WaitReady()
			stop := raceUpgrades(t, l)
			for _, shards := range []int{3, 1, 0, 2, 0} {
				operator.Kill()
				operator = l.Operator(fmt.Sprintf("--shards=%d", shards))
				l.WaitShards(shards)
				// Each move must find a pause between two upgrades, and how many tries that takes is chance.
				l.Eventually("the releases are on all shards and nowhere else", func() bool { return raceSpreadOver(l.Spread(), shards) })
			}
			upgrades, moves := stop()
			for _, name := range names {
				l.EditRelease(name, lab.Values(fakeflux.Values{}))
			}
			l.WaitReady()
			t.Logf("%d upgrades, %d moves, %d harms", upgrades, moves, len(l.Kubelet.Harms()))
			l.AssertNoHarm()
		})
	}
}

func raceSpreadOver(spread map[string]int, shards int) bool {
	for i := range shards {
		if spread[fmt.Sprintf("shard%d", i)] == 0 {
			return false
		}
	}
	return shards > 0 && len(spread) == shards || shards == 0 && len(spread) == 1 && spread[""] > 0
}

// raceUpgrades upgrades each release again and again until stop, and breaks its chart three times in ten.
func raceUpgrades(t *testing.T, l *lab.Lab) (stop func() (upgrades, moves int)) {
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := l.Client.Watch(ctx, &helmv2.HelmReleaseList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	l.Must(err)
	var (
		running         sync.WaitGroup
		upgrades, moves int
	)
	running.Go(func() {
		keys, followed := map[types.UID]string{}, map[types.UID]int64{}
		for event := range stream.ResultChan() {
			r, ok := event.Object.(*helmv2.HelmRelease)
			if !ok {
				break
			}
			if key := r.Labels[fixture.KeyLabel]; key != keys[r.UID] {
				keys[r.UID] = key
				moves++
			}
			if raceAttempted(r) && followed[r.UID] < r.Generation {
				followed[r.UID] = r.Generation
				upgrades++
				running.Go(func() { raceUpgradeSoon(ctx, t, l, r) })
			}
		}
		if ctx.Err() == nil {
			t.Error("the watch that drives the upgrades has ended")
		}
	})
	stop = func() (int, int) {
		cancel()
		running.Wait()
		return upgrades, moves
	}
	t.Cleanup(func() { stop() })
	return stop
}

func raceAttempted(r *helmv2.HelmRelease) bool {
	ready := meta.FindStatusCondition(r.Status.Conditions, "Ready")
	return ready != nil && ready.ObservedGeneration == r.Generation && (ready.Status == metav1.ConditionFalse || fixture.Ready(r))
}

// raceUpgradeSoon aims at the moment when the release has settled for a second and is about to move.
// Every third pause is long, so that each move gets its turn on a slow machine too.
func raceUpgradeSoon(ctx context.Context, t *testing.T, l *lab.Lab, r *helmv2.HelmRelease) {
	random := rand.New(rand.NewPCG(rand.Uint64(), 0)) //nolint:gosec // timing, not secrets
	milliseconds := func(from, to int) time.Duration { return time.Duration(from+random.IntN(to-from)) * time.Millisecond }
	pause := milliseconds(700, 1400)
	if r.Generation%3 == 0 {
		pause = handoverGrace
	}
	select {
	case <-ctx.Done():
		return
	case <-time.After(pause):
	}
	next := r.DeepCopy()
	next.Spec.Values = fakeflux.Values{Revision: int(r.Generation), Duration: milliseconds(500, 1500), Broken: random.IntN(10) < 3}.JSON()
	// Not ctx: a cancelled request can still land, after whatever the test writes next.
	if err := l.Client.Patch(context.WithoutCancel(ctx), next, client.MergeFrom(r)); err != nil {
		t.Errorf("upgrading %s: %v", r.Name, err)
	}
}

func TestMoveLosesToAnActionThatBeginsWhileItIsInFlight(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	operator := handoverTwoShards(l)
	app := handoverOnShard1(l, "app")
	l.WaitReady(app)
	inFlight, admit := raceHoldLabelWrites(t, l, app)

	handoverShrink(l, operator)
	l.Eventually("the move has reached the API server", inFlight)
	l.EditRelease(app, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(app)
	admit()

	l.Eventually("the move has won or lost", func() bool { return l.Key(app) != "shard1" || len(l.Events(app, "MoveWaiting")) > 0 })
	if key := l.Key(app); key != "shard1" {
		t.Fatalf("the release was moved to %q during its upgrade", key)
	}
	l.LetGo(app)
	l.WaitKey(app, "shard0")
	l.AssertNoHarm()
}

// raceHoldLabelWrites installs a webhook that keeps the operator's writes to releases inside the API
// server until admit. probe names any release.
func raceHoldLabelWrites(t *testing.T, l *lab.Lab, probe string) (inFlight func() bool, admit func()) {
	var called, holding atomic.Bool
	admitted, admit := context.WithCancel(t.Context())
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
			return
		}
		called.Store(true)
		if strings.HasSuffix(review.Request.UserInfo.Username, ":"+fixture.ServiceAccount) {
			holding.Store(true)
			<-admitted.Done()
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)

	l.Create(&registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "slow"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "slow.flux-sharder.test", AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{helmv2.GroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"helmreleases"}},
			}},
		}},
	})
	l.Eventually("the webhook is in force", func() bool {
		l.EditRelease(probe)
		return called.Load()
	})
	return holding.Load, admit
}
