package handover_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

const (
	// patience ends a wait for something that is not going to happen.
	patience = 20 * time.Second
	// lull is how long nothing must happen to count as not happening.
	lull = 100 * time.Millisecond
)

// write is a request that the server holds until the test answers it.
type write struct {
	*http.Request
	name, body string
	answer     chan func(http.ResponseWriter)
}

func (w *write) patch() (metadata metav1.ObjectMeta) {
	_ = json.Unmarshal([]byte(w.body), &struct {
		Metadata *metav1.ObjectMeta `json:"metadata"`
	}{&metadata})
	return metadata
}

func (w *write) reply(code int, body any) {
	w.answer <- func(out http.ResponseWriter) {
		if status, ok := body.(metav1.Status); ok && status.Details != nil {
			out.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
		}
		out.Header().Set("Content-Type", "application/json")
		out.WriteHeader(code)
		_ = json.NewEncoder(out).Encode(body)
	}
}

// store answers that the release now has these labels, at resourceVersion 100.
func (w *write) store(labels map[string]string) {
	w.reply(http.StatusOK, metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
		ObjectMeta: metav1.ObjectMeta{Name: w.name, ResourceVersion: "100", Labels: labels},
	})
}

func (w *write) accept() {
	labels := map[string]string{"team": "a"}
	for name, value := range w.patch().Labels {
		if value != "" {
			labels[name] = value
		}
	}
	w.store(labels)
}

func (w *write) refuse(code int32, reason metav1.StatusReason, details *metav1.StatusDetails) {
	w.reply(int(code), metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: "refused", Details: details,
	})
}

// reports receives a line for each call of the Reporter.
type reports chan string

func (c reports) Moved(m placement.Move, r *release.Release) { c <- "moved " + r.Name + " to " + m.To }

func (c reports) Deferred(_ placement.Move, r *release.Release, v handover.Verdict) {
	c <- fmt.Sprintf("deferred %s: %s", r.Name, v.State)
}

func (c reports) Failed(m placement.Move, _ error, attempt int) {
	c <- fmt.Sprintf("failed %s: attempt %d", m.Release.Name, attempt)
}

// rig is a running Mover whose API server the test plays.
type rig struct {
	*handover.Mover
	t       *testing.T
	store   release.Store
	writes  chan *write
	reports reports
	version int
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	g := &rig{t: t, writes: make(chan *write, 1000), reports: make(reports, 1000)}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		w := &write{Request: req, name: path.Base(req.URL.Path), body: string(body), answer: make(chan func(http.ResponseWriter), 1)}
		g.writes <- w
		select {
		case answer := <-w.answer:
			answer(out)
		case <-req.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	client, err := cluster.Connect(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	g.Mover = handover.NewMover(client.Releases, &g.store, g.reports)
	g.SetView(twoShards())
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { g.Run(ctx) })
	t.Cleanup(func() { stop(); wg.Wait() })
	return g
}

// see does what the watch does with the next version of a release, which has long settled.
func (g *rig) see(name string, edits ...edit) *release.Release {
	g.version++
	r := build(g.t, func(hr *helmv2.HelmRelease) { hr.Name, hr.ResourceVersion = name, strconv.Itoa(g.version) }, all(edits...))
	g.store.Put(r, t0)
	g.Changed(r.ID)
	return r
}

func toShard1(r *release.Release) placement.Move {
	return placement.Move{Release: r, To: "shard1", Reason: placement.Shrink}
}

// bulk returns moves for n idle releases.
func (g *rig) bulk(n int) (moves []placement.Move) {
	for i := range n {
		moves = append(moves, toShard1(g.see(fmt.Sprint("bulk", i), installed)))
	}
	return moves
}

func (g *rig) next() *write {
	g.t.Helper()
	select {
	case w := <-g.writes:
		return w
	case <-time.After(patience):
		g.t.Fatal("no write came")
		return nil
	}
}

// hold takes n writes and leaves them unanswered. No further one may come.
func (g *rig) hold(n int) (held []*write) {
	g.t.Helper()
	for range n {
		held = append(held, g.next())
	}
	g.wantNoWrite()
	return held
}

func (g *rig) wantNoWrite() {
	g.t.Helper()
	select {
	case w := <-g.writes:
		g.t.Fatalf("unexpected write to %s: %s", w.name, w.body)
	case <-time.After(lull):
	}
}

func (g *rig) wantReport(want string) {
	g.t.Helper()
	select {
	case got := <-g.reports:
		if got != want {
			g.t.Fatalf("reported %q, want %q", got, want)
		}
	case <-time.After(patience):
		g.t.Fatalf("never reported %q", want)
	}
}
