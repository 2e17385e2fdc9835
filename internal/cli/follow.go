package cli

import (
	"context"
	"time"

	"github.com/go-logr/logr"

	"flux-sharder/internal/release"
	"flux-sharder/internal/report"
)

// follow calls each with a fresh view, at once and then at an interval, until it
// reports that it is done or ctx ends. A failed read is shown and tried again.
func (a *app) follow(ctx context.Context, t *target, every time.Duration, each func(report.View) (done bool, err error)) error {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()
	store, synced := &release.Store{}, make(chan struct{})
	go t.WatchReleases(ctx, store, synced, func(_, _ *release.Release) {})
	select {
	case <-synced:
	case <-ctx.Done():
	}
	var failure string
	for ctx.Err() == nil {
		if view, err := t.lookAt(ctx, store); err == nil {
			if done, err := each(view); done || err != nil {
				return err
			}
		} else if ctx.Err() == nil && err.Error() != failure {
			failure = err.Error()
			a.sayf("warning: %v", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(every):
		}
	}
	return context.Cause(ctx)
}
