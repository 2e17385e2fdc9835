package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// source is how a release gets its chart. Its HelmChart is named "<chart>-<source>".
type source string

const (
	steady source = "steady"
	flaky  source = "flaky"
	// With these, a release waits: for a download that fails, for its HelmChart, or for a dependency.
	down    source = "down"
	missing source = "missing"
	blocked source = "blocked"
)

func publishSources(ctx context.Context, api client.Client, seed uint64) (err error) {
	for name, downloads := range map[source]fakeflux.Downloads{steady: {Slow: 0.01}, flaky: {Failing: 0.55, Slow: 0.25}, down: {Failing: 1}, blocked: {}} {
		downloads.Longest, downloads.Seed = slowestDownload, seed
		for _, chart := range []string{fakeflux.Chart, fakeflux.OtherChart} {
			err = errors.Join(err, fakeflux.PublishChart(ctx, api, chart+"-"+string(name), chart, downloads))
		}
	}
	return err
}

// app is what the churn wants one HelmRelease to be.
type app struct {
	tenant, revision         int
	name, releaseName, chart string
	source                   source
}

func tenantNamespace(tenant int) string { return fmt.Sprintf("tenant-%d", tenant) }

func (a *app) release() *helmv2.HelmRelease {
	r := fixture.Release(tenantNamespace(a.tenant)+"/"+a.name, withValues(fakeflux.Values{Revision: a.revision}))
	r.Spec.ReleaseName, r.Spec.ChartRef.Name = a.releaseName, a.chart+"-"+string(a.source)
	if a.source == blocked {
		r.Spec.DependsOn = append(r.Spec.DependsOn, helmv2.DependencyReference{Name: "missing"})
	}
	return r
}

// churn changes a fleet of constant size. It uses no name twice, so that nothing hides a leftover.
type churn struct {
	writer client.Client
	random *rand.Rand
	apps   []*app

	serial                                 int
	upgrades, renames, newCharts, replaced int
}

func (c *churn) populate(ctx context.Context, tenants int) error {
	if _, err := fixture.CreateFleet(ctx, c.writer, tenants, 0); err != nil {
		return err
	}
	c.apps = make([]*app, tenants*stressPerTenant)
	for i := range c.apps {
		if err := c.create(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func (c *churn) newName() string {
	c.serial++
	return fmt.Sprintf("app-%d", c.serial)
}

func (c *churn) create(ctx context.Context, i int) error {
	name := c.newName()
	c.apps[i] = &app{tenant: i / stressPerTenant, revision: 1, name: name, releaseName: name, chart: fakeflux.Chart, source: steady}
	return c.writer.Create(ctx, c.apps[i].release())
}

func (c *churn) update(ctx context.Context, a *app) error {
	r := a.release()
	patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": "/spec", "value": r.Spec}})
	if err != nil {
		return err
	}
	return c.writer.Patch(ctx, r, client.RawPatch(types.JSONPatchType, patch))
}

// drawSource keeps about a fifth of the fleet waiting, and a fifth on downloads that often fail.
func (c *churn) drawSource() source {
	if n := c.random.IntN(14); n < 6 {
		return []source{flaky, flaky, flaky, down, missing, blocked}[n]
	}
	return steady
}

func (c *churn) setSources(ctx context.Context, next func() source) error {
	for _, a := range c.apps {
		if wanted := next(); wanted != a.source {
			a.source = wanted
			if err := c.update(ctx, a); err != nil {
				return err
			}
		}
	}
	return nil
}

// change upgrades, renames or replaces one release, and returns its tenant.
func (c *churn) change(ctx context.Context) (int, error) {
	i := c.random.IntN(len(c.apps))
	a := c.apps[i]
	switch n := c.random.IntN(20); {
	case n < 3:
		c.replaced++
		return a.tenant, errors.Join(c.writer.Delete(ctx, a.release()), c.create(ctx, i))
	case n < 7:
		c.renames++
		a.releaseName = c.newName()
	case n < 11:
		c.newCharts++
		a.chart = map[string]string{fakeflux.Chart: fakeflux.OtherChart, fakeflux.OtherChart: fakeflux.Chart}[a.chart]
	default:
		c.upgrades++
		a.revision++
	}
	a.source = c.drawSource()
	return a.tenant, c.update(ctx, a)
}
