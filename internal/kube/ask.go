package kube

import (
	"context"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Ask reads what a controller's metrics say of its workers.
func (c *Client) Ask(ctx context.Context, target snapshot.Target) (object.Workers, error) {
	routes := c.routes(target)
	if c.inCluster() {
		// The operator asks several times a second, and has no permission for the other routes.
		routes = routes[:1]
	}
	byKind, err := overFirst(routes, func(r route) (usageByKind, error) { return r.scrape(ctx, c.workersQuery(target)) })
	return byKind[c.kind.Say.Kind].Workers, err
}

func (c *Client) workersQuery(target snapshot.Target) query {
	return query{target: target, kinds: []string{c.kind.Say.Kind}, series: workerSeries, timeout: timing.Scrape}
}
