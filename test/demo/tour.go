package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/process"
)

const (
	namespace = "flux-system"
	tenants   = 24
	each      = 2
)

type demo struct {
	api     client.Client
	kubelet *fakeflux.Kubelet

	binary, kubeconfig, log string
	operator                *process.Process
}

func (d *demo) install(ctx context.Context) error {
	step("Applying a flux-aio style Deployment, and %d releases of %d tenants", tenants*each, tenants)
	flux := fixture.FluxAIO(namespace)
	fixture.AddKustomize(flux)
	if err := d.api.Create(ctx, flux); err != nil {
		return err
	}
	if _, err := fixture.CreateFleet(ctx, d.api, tenants, each); err != nil {
		return err
	}
	return d.showWhen(ctx, "the releases are installed", view.allReady)
}

func (d *demo) shard(ctx context.Context) error {
	if err := d.startOperator("--shards=4"); err != nil {
		return err
	}
	return d.showWhen(ctx, "the releases are on four shards", func(v view) bool {
		return len(v.shards) == 4 && len(v.on("")) == 0 && len(v.on("shard3")) > 0 && v.allReady()
	})
}

func (d *demo) resize(ctx context.Context) error {
	name, err := d.startSlowUpgrade(ctx, "shard3")
	if err != nil {
		return err
	}

	if err := d.startOperator("--shards=3"); err != nil {
		return err
	}
	tenant := fixture.ObjectKey(name).Namespace
	err = d.showWhen(ctx, "only the upgrade holds up the resize", func(v view) bool {
		otherTenant := func(other string) bool { return fixture.ObjectKey(other).Namespace != tenant }
		return v.waiting[name] != "" && !slices.ContainsFunc(v.on("shard3"), otherTenant)
	})
	if err != nil {
		return err
	}

	step("The upgrade finishes, so %s moves and shard3 is deleted", name)
	if _, err := d.kubelet.LetGo(ctx, name); err != nil {
		return err
	}
	err = d.showWhen(ctx, "shard3 is gone", func(v view) bool { return len(v.shards) == 3 && v.allReady() })
	if err != nil {
		return err
	}
	if err := d.harmless(); err != nil {
		return err
	}
	step("The simulated controllers ran %d Helm actions. None was interrupted or run twice.", len(d.kubelet.Storage.Actions()))
	return nil
}

func (d *demo) harmless() error {
	if harms := d.kubelet.Harms(); len(harms) > 0 {
		return fmt.Errorf("objects were harmed: %v", harms)
	}
	return nil
}

func (d *demo) startSlowUpgrade(ctx context.Context, key string) (string, error) {
	v, err := d.await(ctx, key+" has a release", func(v view) bool { return len(v.on(key)) > 0 })
	if err != nil {
		return "", err
	}
	name := v.on(key)[0]
	step("Starting a slow upgrade of %s on %s", name, key)
	release := fixture.Release(name)
	patch := client.MergeFrom(release.DeepCopy())
	release.Spec.Values = fakeflux.Values{Hold: true}.JSON()
	if err := d.api.Patch(ctx, release, patch); err != nil {
		return "", err
	}
	_, err = d.await(ctx, "the upgrade runs", func(view) bool {
		return slices.ContainsFunc(d.kubelet.Storage.Actions(name), fakeflux.Action.Running)
	})
	return name, err
}

// startOperator replaces the running operator, as a change to its Deployment would.
func (d *demo) startOperator(counts ...string) error {
	step("flux-sharder run %s", strings.Join(counts, " "))
	d.stopOperator()
	health, err := process.FreeAddress()
	if err != nil {
		return err
	}
	d.operator, err = process.Start(d.log, []string{"KUBECONFIG=" + d.kubeconfig}, d.binary, append([]string{
		"run", "--flux-namespace=" + namespace, "--metrics-addr=0", "--health-addr=" + health, "--enable-leader-election=false",
	}, counts...)...)
	return err
}

func (d *demo) stopOperator() {
	if d.operator != nil {
		d.operator.Terminate()
		d.operator.Wait()
	}
}
