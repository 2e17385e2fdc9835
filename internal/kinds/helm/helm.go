// Package helm is all that is known of HelmReleases and helm-controller.
package helm

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/kinds"
)

// Controller names the program, and the field manager of the objects that a chart made.
const Controller = "helm-controller"

// Kind shards HelmReleases.
var Kind = kinds.Kind{
	API:  helmv2.GroupVersion,
	New:  func() kinds.Document { return &Release{} },
	Pace: kinds.Pace{PerSecond: 20},
	Program: &clone.Program{
		Say: events.Words{
			Program:  Controller,
			Kind:     helmv2.HelmReleaseKind,
			Resource: "helmreleases",
			Short:    "hr",
			Object:   "release",
			Artifact: "chart",
			Inputs:   "chart or values",

			SelectorFlag:    "release-selector",
			PerShardFlag:    "releases-per-shard",
			MetricPrefix:    "flux_sharder_",
			ReportField:     events.TopLevel,
			DefaultForPools: true,
		},
		Lease:      Controller + "-leader-election",
		Service:    "flux-sharder-source",
		Oldest:     clone.Version{Major: 1, Flux: "2.3"},
		CrossShard: clone.Version{Major: 1, Minor: 1, Flux: "2.4"},

		WithoutCrossShard: "keep releases that depend on each other in one group",
		ScalarFlags: []string{
			"oom-watch-current-memory-path", "oom-watch-interval", "oom-watch-max-memory-path", "oom-watch-memory-threshold",
			"snapshot-digest-algo",
		},
	},
}
