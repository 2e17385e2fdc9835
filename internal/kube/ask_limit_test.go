package kube

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// The test gives the route a timeout of its own, as a busy machine does not pass this many bytes within timing.Scrape.
func TestOversizedReplyIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, replyLimit+1))
	}))
	defer server.Close()
	err := route{via: podClient, base: server.URL}.get(t.Context(), "", 5*time.Minute, func(body io.Reader) error {
		_, err := io.Copy(io.Discard, body)
		return err
	})
	if tooLarge := new(http.MaxBytesError); !errors.As(err, &tooLarge) {
		t.Errorf("got %v, want the reply refused for its size", err)
	}
}
