package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
)

// view is the cluster at one moment, as kubectl would show it.
type view struct {
	shards         []string // keys
	releases       []helmv2.HelmRelease
	kustomizations []kustomizev1.Kustomization
	waiting        map[string]string // the message of each release's MoveWaiting event
}

func (d *demo) look(ctx context.Context) (view, error) {
	var deployments appsv1.DeploymentList
	var releases helmv2.HelmReleaseList
	var kustomizations kustomizev1.KustomizationList
	var events corev1.EventList
	err := errors.Join(
		d.api.List(ctx, &deployments),
		d.api.List(ctx, &releases),
		d.api.List(ctx, &kustomizations),
		d.api.List(ctx, &events, client.MatchingFields{"reason": "MoveWaiting"}),
	)
	v := view{releases: releases.Items, kustomizations: kustomizations.Items, waiting: map[string]string{}}
	for _, deployment := range deployments.Items {
		if key, ok := strings.CutPrefix(deployment.Name, fixture.ShardPrefix); ok {
			v.shards = append(v.shards, key)
		}
	}
	for _, event := range events.Items {
		v.waiting[event.InvolvedObject.Namespace+"/"+event.InvolvedObject.Name] = event.Message
	}
	return v, err
}

// on returns the releases with a key; "" is the main controller.
func (v view) on(key string) []string {
	var names []string
	for _, release := range v.releases {
		if release.Labels[fixture.KeyLabel] == key {
			names = append(names, release.Namespace+"/"+release.Name)
		}
	}
	return names
}

func (v view) allReady() bool {
	return !slices.ContainsFunc(v.releases, func(r helmv2.HelmRelease) bool { return !fixture.Ready(&r) })
}

func row(prefix, deployment string, n int) {
	say("%-*s %2d%s", len(prefix+"shard0  "), deployment, n, strings.TrimRight(" "+strings.Repeat("#", n), " "))
}

const mainRow = "flux (main controller)"

func (v view) print() {
	row(fixture.ShardPrefix, mainRow, len(v.on("")))
	for _, key := range v.shards {
		row(fixture.ShardPrefix, fixture.ShardPrefix+key, len(v.on(key)))
	}
	for _, release := range v.releases {
		if name := release.Namespace + "/" + release.Name; v.waiting[name] != "" && !fixture.Ready(&release) {
			say("Event on %s: MoveWaiting: %s", name, v.waiting[name])
		}
	}
}

func (d *demo) await(ctx context.Context, what string, holds func(view) bool) (view, error) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		v, err := d.look(ctx)
		switch {
		case err != nil || holds(v):
			return v, err
		case d.operator != nil && d.operator.Exited():
			return v, fmt.Errorf("the operator exited:\n%s", d.operator.Log())
		case time.Now().After(deadline):
			v.print()
			if d.operator != nil {
				fmt.Print(d.operator.Log())
			}
			return v, fmt.Errorf("timed out waiting until %s", what)
		}
	}
}

func (d *demo) showWhen(ctx context.Context, what string, holds func(view) bool) error {
	v, err := d.await(ctx, what, holds)
	if err == nil {
		v.print()
	}
	return err
}
