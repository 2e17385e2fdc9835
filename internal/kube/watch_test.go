package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
)

func event(kind, object string) string {
	return fmt.Sprintf(`{"type":%q,"object":%s}`+"\n", kind, object)
}

// outcome is what a watch did. A request reads "list", "list <continue>" or "watch <resourceVersion>".
type outcome struct {
	Requests, Changes, Stored []string
}

func describeRequest(req *http.Request) string {
	query := req.URL.Query()
	if query.Get("watch") == "true" {
		return "watch " + query.Get("resourceVersion")
	}
	return strings.TrimSpace("list " + query.Get("continue"))
}

// play answers a watch's requests with replies, in turn, and stops it at the request after the last.
func play(t *testing.T, replies ...string) outcome {
	t.Helper()
	t.Parallel()
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	var (
		got    outcome
		mu     sync.Mutex
		served atomic.Int32
		store  object.Store
	)
	client := connect(t, func(w http.ResponseWriter, req *http.Request) {
		mu.Lock()
		got.Requests = append(got.Requests, describeRequest(req))
		mu.Unlock()
		if i := int(served.Add(1)) - 1; i < len(replies) {
			send(w, replies[i])
			return
		}
		stop()
		select {
		case <-req.Context().Done():
		case <-time.After(patience):
		}
	})
	var running sync.WaitGroup
	start := func(run func(context.Context)) { running.Go(func() { run(ctx) }) }
	client.WatchObjects(ctx, kube.Watcher{Objects: &store, Go: start, ObjectChanged: func(old, r *object.Object) {
		from := "new"
		if old != nil {
			from = old.ResourceVersion
		}
		got.Changes = append(got.Changes, fmt.Sprintf("%s %s>%s", r.Name, from, r.ResourceVersion))
	}})
	if len(store.List()) == 0 {
		t.Error("it returned before the first list")
	}
	running.Wait()
	for _, r := range store.List() {
		got.Stored = append(got.Stored, r.Name+"@"+r.ResourceVersion)
	}
	slices.Sort(got.Stored)
	mu.Lock()
	defer mu.Unlock()
	return got
}

func (got outcome) want(t *testing.T, want outcome) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWatchFollowsEventsAndResumesFromTheLastBookmark(t *testing.T) {
	play(t,
		list("2", item("a", "1"), item("b", "2")),
		event("ADDED", item("c", "3"))+event("MODIFIED", item("a", "4"))+event("DELETED", item("b", "5"))+
			event("BOOKMARK", `{"metadata":{"resourceVersion":"8"}}`),
	).want(t, outcome{
		Requests: []string{"list", "watch 2", "watch 8"},
		Changes:  []string{"c new>3", "a 1>4"},
		Stored:   []string{"a@4", "c@3"},
	})
}

func TestEveryPageIsListed(t *testing.T) {
	play(t,
		`{"metadata":{"resourceVersion":"2","continue":"more"},"items":[`+item("a", "1")+`]}`,
		list("2", item("b", "2")),
	).want(t, outcome{Requests: []string{"list", "list more", "watch 2"}, Stored: []string{"a@1", "b@2"}})
}

func TestExpiredWatchListsAgainAndCatchesUp(t *testing.T) {
	play(t,
		list("2", item("a", "1"), item("b", "2")),
		event("ERROR", status(http.StatusGone, metav1.StatusReasonExpired)),
		list("9", item("a", "7"), item("c", "8")),
	).want(t, outcome{
		Requests: []string{"list", "watch 2", "list", "watch 9"},
		Changes:  []string{"a 1>7", "c new>8"},
		Stored:   []string{"a@7", "c@8"},
	})
}

func TestListCutShortForgetsNothing(t *testing.T) {
	play(t,
		list("2", item("a", "1"), item("b", "2")),
		event("ERROR", status(http.StatusGone, metav1.StatusReasonExpired)),
		`{"metadata":{"resourceVersion":"9"},"items":[`+item("a", "7"),
	).want(t, outcome{Requests: []string{"list", "watch 2", "list", "list"}, Changes: []string{"a 1>7"}, Stored: []string{"a@7", "b@2"}})
}

func TestEventCutShortIsAskedForAgain(t *testing.T) {
	second := event("MODIFIED", item("a", "3"))
	play(t,
		list("1", item("a", "1")),
		event("MODIFIED", item("a", "2"))+second[:len(second)-5],
	).want(t, outcome{Requests: []string{"list", "watch 1", "watch 2"}, Changes: []string{"a 1>2"}, Stored: []string{"a@2"}})
}

func TestUnreadableEventIsNotSkipped(t *testing.T) {
	play(t,
		list("1", item("a", "1")),
		event("MODIFIED", `{"metadata":{"namespace":"team","name":"a","resourceVersion":"2"},"status":[]}`)+event("ADDED", item("b", "3")),
	).want(t, outcome{Requests: []string{"list", "watch 1", "list"}, Stored: []string{"a@1"}})
}
