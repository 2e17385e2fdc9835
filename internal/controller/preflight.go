package controller

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/release"
)

// Preflight waits until the cluster can be read, saying once what is in the way.
// It reports false if ctx ends first.
func (e *Engine) Preflight(ctx context.Context) bool {
	if e.ready.Load() {
		return true
	}
	ok := e.await(ctx, e.canRead)
	e.ready.Store(ok)
	return ok
}

// Ready is a readiness check. A replica that is not the leader is ready too.
func (e *Engine) Ready(*http.Request) error {
	if !e.ready.Load() {
		return errors.New("cannot read the cluster yet: see the log")
	}
	return nil
}

func (e *Engine) canRead(ctx context.Context) error {
	_, err := e.client.ListReleases(ctx, metav1.ListOptions{Limit: 1}, func(*release.Release) {})
	if err == nil {
		_, err = cluster.Gather(ctx, e.client, e.Settings.Namespace)
	}
	if err == nil {
		err = e.client.TryWatches(ctx, e.Settings.Namespace)
	}
	return err
}

// await retries a read until it works.
func (e *Engine) await(parent context.Context, read func(context.Context) error) bool {
	for {
		ctx, cancel := context.WithTimeout(parent, requestTimeout)
		err := read(ctx)
		if apierrors.IsForbidden(err) {
			// Name everything that is missing, not only the first thing.
			if all := e.client.CheckAccess(ctx, e.Settings.Namespace); all != nil {
				err = all
			}
		}
		cancel()
		e.reporter.trouble(parent, "preflight", err)
		if err == nil {
			return true
		}
		select {
		case <-parent.Done():
			return false
		case <-time.After(2 * time.Second):
		}
	}
}
