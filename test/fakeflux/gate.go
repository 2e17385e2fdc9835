package fakeflux

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// gate freezes a simulated process: while it is shut, its requests, watches and actions stand still.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while open
}

func (g *gate) set(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case shut && g.opened == nil:
		g.opened = make(chan struct{})
	case !shut && g.opened != nil:
		close(g.opened)
		g.opened = nil
	}
}

func (g *gate) shut() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opened != nil
}

// pass waits until the gate is open, and fails if ctx has ended.
func (g *gate) pass(ctx context.Context) error {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		select {
		case <-opened:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

type gatedTransport struct {
	gate *gate
	next http.RoundTripper
}

func (t gatedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	pass := func() error { return t.gate.pass(request.Context()) }
	if err := pass(); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = gatedBody{response.Body, pass}
	}
	return response, err
}

type gatedBody struct {
	io.ReadCloser
	pass func() error
}

func (b gatedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if ended := b.pass(); ended != nil {
		return 0, ended
	}
	return n, err
}
