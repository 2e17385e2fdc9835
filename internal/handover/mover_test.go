package handover_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/shard"
)

// inFlight is how many bulk writes the API server is sent at once.
const inFlight = 8

func TestWriteIsOneLabelAndTheJudgedVersion(t *testing.T) {
	for to, value := range map[string]string{"shard1": `"shard1"`, "": "null"} {
		t.Run("to "+value, func(t *testing.T) {
			g := newRig(t)
			r := g.see("app", installed)
			g.SetMoves([]placement.Move{{Release: r, To: to, Reason: placement.Shrink}})
			w := g.next()
			want := []string{
				http.MethodPatch, "/apis/helm.toolkit.fluxcd.io/v2/namespaces/team/helmreleases/app", "application/merge-patch+json", "flux-sharder",
				`{"metadata":{"resourceVersion":"1","labels":{"sharding.fluxcd.io/key":` + value + `}}}`,
			}
			got := []string{w.Method, w.URL.Path, w.Header.Get("Content-Type"), w.URL.Query().Get("fieldManager"), w.body}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			w.accept()
			g.wantReport("moved app to " + to)
			if now := g.store.Get(r.ID); now.Key != to || now.ResourceVersion != "100" {
				t.Errorf("the store has %q at %s", now.Key, now.ResourceVersion)
			}
		})
	}
}

func TestStalePlanCausesNoSecondWrite(t *testing.T) {
	g := newRig(t)
	moves := g.bulk(1)
	g.SetMoves(moves)
	g.next().accept()
	g.wantReport("moved bulk0 to shard1")
	g.SetMoves(moves)
	g.wantNoWrite()
}

func TestLosingToTheMarkerIsJudgedAgain(t *testing.T) {
	g := newRig(t)
	g.SetMoves([]placement.Move{toShard1(g.see("app", installed))})
	w := g.next()
	g.see("app", upgrading)
	w.refuse(http.StatusConflict, metav1.StatusReasonConflict, nil)
	g.wantReport("deferred app: Running")
	g.wantNoWrite()

	done := g.see("app", installed)
	w = g.next()
	if got := w.patch().ResourceVersion; got != done.ResourceVersion {
		t.Errorf("wrote over version %s, want %s", got, done.ResourceVersion)
	}
	w.accept()
	g.wantReport("moved app to shard1")
}

func TestWaitingIsReportedOnce(t *testing.T) {
	g := newRig(t)
	g.SetMoves([]placement.Move{toShard1(g.see("app", upgrading))})
	g.wantReport("deferred app: Running")
	r := g.see("app", upgrading, edited)
	g.SetMoves([]placement.Move{toShard1(r)})
	g.wantNoWrite()
	g.SetMoves([]placement.Move{{Release: r, Reason: placement.HandBack}})
	g.wantNoWrite()
	g.see("app", installed)
	g.next().accept()
	g.wantReport("moved app to ")
}

func TestMoveThatNoLongerAppliesIsNotMade(t *testing.T) {
	for name, outdate := range map[string]func(*rig){
		"no longer planned": func(g *rig) { g.SetMoves(nil); g.see("app", installed) },
		"relabelled":        func(g *rig) { g.see("app", installed, key("theirs")) },
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.SetMoves([]placement.Move{toShard1(g.see("app", upgrading))})
			g.wantReport("deferred app: Running")
			outdate(g)
			g.wantNoWrite()
		})
	}
}

func TestNothingIsWrittenUntilAFreshViewAcceptsIt(t *testing.T) {
	for name, spoil := range map[string]func(*handover.View){
		"no view":        func(v *handover.View) { *v = handover.View{} },
		"an old view":    func(v *handover.View) { v.Until = t0 },
		"a closed shard": func(v *handover.View) { v.Accepting["shard1"] = false },
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			view := twoShards()
			spoil(view)
			g.SetView(view)
			g.SetMoves(g.bulk(1))
			g.wantNoWrite()
			g.SetView(twoShards())
			g.next().accept()
			g.wantReport("moved bulk0 to shard1")
		})
	}
}

func TestWritesInFlightAreBounded(t *testing.T) {
	g := newRig(t)
	g.SetMoves(g.bulk(3 * inFlight))
	g.hold(inFlight)[0].accept()
	g.hold(1)
}

func TestRebalancingIsPacedAndAFailoverIsNot(t *testing.T) {
	const moves, perSecond = 12, 20
	g := newRig(t)
	plan := func(reason placement.Reason) {
		all := g.bulk(moves)
		for i := range all {
			all[i].Reason = reason
		}
		g.SetMoves(all)
	}
	began := time.Now()
	plan(placement.Rebalance)
	for range moves {
		g.next().accept()
	}
	// Two writers start at once, and the limiter has one write in store.
	if took, least := time.Since(began), (moves-3)*time.Second/perSecond; took < least {
		t.Errorf("%d moves took %v, want at least %v", moves, took, least)
	}
	for range moves {
		<-g.reports
	}
	plan(placement.Failover)
	g.hold(inFlight)
}

func TestRushedMoveOvertakesBulk(t *testing.T) {
	g := newRig(t)
	g.SetMoves(g.bulk(3 * inFlight))
	g.hold(inFlight)
	g.Rush(placement.Move{Release: g.see("new", key("")), To: "shard1", Reason: placement.Place})
	g.next().accept()
	g.wantReport("moved new to shard1")
}

func TestTooManyRequestsPausesAndNarrowsTheWrites(t *testing.T) {
	const retryAfter = 2
	g := newRig(t)
	g.SetMoves(g.bulk(3 * inFlight))
	held := g.hold(inFlight)
	refused := time.Now()
	for _, w := range held {
		w.refuse(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, &metav1.StatusDetails{RetryAfterSeconds: retryAfter})
	}
	g.next()
	if pause := time.Since(refused); pause < retryAfter*time.Second {
		t.Errorf("wrote again after %v, though asked to wait %d s", pause, retryAfter)
	}
	g.hold(inFlight/2 - 1)
}

func TestDeniedReleaseHoldsUpNoOtherAndIsTriedAgain(t *testing.T) {
	g := newRig(t)
	denied := toShard1(g.see("denied", installed))
	g.SetMoves([]placement.Move{denied})
	g.next().refuse(http.StatusForbidden, metav1.StatusReasonForbidden, nil)
	g.wantReport("failed denied: attempt 1")

	g.SetMoves(append([]placement.Move{denied}, g.bulk(3*inFlight)...))
	var retry *write
	for range 3*inFlight + 1 {
		if w := g.next(); w.name == "denied" {
			retry = w
		} else {
			w.accept()
			g.wantReport("moved " + w.name + " to shard1")
		}
	}
	retry.accept()
	g.wantReport("moved denied to shard1")
}

func TestWriteThatAdmissionUndidIsAFailure(t *testing.T) {
	g := newRig(t)
	r := g.see("app", installed)
	g.SetMoves([]placement.Move{toShard1(r)})
	g.next().store(map[string]string{shard.KeyLabel: "shard0"})
	g.wantReport("failed app: attempt 1")
	if got := g.store.Get(r.ID).Key; got != "shard0" {
		t.Errorf("the store has it on %s, and the cluster on shard0", got)
	}
}

func TestKeyIsRestoredDuringTheActionWhateverThePlanSays(t *testing.T) {
	g := newRig(t)
	g.see("app", upgrading)
	r := g.see("app", upgrading, key(""))
	g.Rush(placement.Move{Release: r, To: "shard0", Reason: placement.Restore})
	w := g.next()
	g.SetMoves([]placement.Move{toShard1(r)})
	g.see("app", upgrading, key(""))
	w.refuse(http.StatusConflict, metav1.StatusReasonConflict, nil)
	g.next().accept()
	g.wantReport("moved app to shard0")
}

func TestRestoreDoesNotInterruptTheNextControllersAction(t *testing.T) {
	g := newRig(t)
	g.Rush(placement.Move{Release: g.see("app", upgrading, key("")), To: "shard0", Reason: placement.Restore})
	w := g.next()
	g.see("app", upgrading, key(""), dated("Reconciling", time.Minute))
	w.refuse(http.StatusConflict, metav1.StatusReasonConflict, nil)
	g.wantNoWrite()
}
