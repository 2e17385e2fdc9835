// Package kustomize is all that is known of Kustomizations and kustomize-controller.
package kustomize

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/kinds"
)

const controller = "kustomize-controller"

// Kind shards Kustomizations.
var Kind = kinds.Kind{
	API: schema.GroupVersion{Group: "kustomize.toolkit.fluxcd.io", Version: "v1"},
	New: func() kinds.Document { return &Kustomization{} },
	// Each move starts a full reconcile, during which the dependents wait.
	Pace: kinds.Pace{PerSecond: 10, Placements: true},
	// After flux bootstrap they are all in Flux's namespace.
	OwnGroups: true,
	// One lock guards every build in a process, the download of remote bases included.
	Serial: kinds.Serial{Action: "build", Function: "github.com/fluxcd/pkg/kustomize.Build"},
	Program: &clone.Program{
		Say: events.Words{
			Program:  controller,
			Kind:     "Kustomization",
			Resource: "kustomizations",
			Short:    "ks",
			Object:   "Kustomization",
			Artifact: "artifact",
			Inputs:   "manifests",

			Prefix:       "kustomize-",
			SelectorFlag: "kustomize-selector",
			PerShardFlag: "kustomizations-per-shard",
			ObjectPrefix: "kustomization/",
			ShardPrefix:  controller + "-",
			MetricPrefix: "flux_sharder_kustomize_",
			ReportField:  events.KustomizationsField,
			ValuesKey:    "kustomize",
		},
		Lease:      controller + "-leader-election",
		Service:    "flux-sharder-kustomize-source",
		Oldest:     clone.Version{Major: 1, Flux: "2.0"},
		CrossShard: clone.Version{Major: 1, Minor: 4, Flux: "2.4"},
		// It was built with controller-runtime 0.16, whose cache drops a kind's selector when it is given default namespaces.
		LosesSelector: &clone.Version{Major: 1, Minor: 2, Flux: "2.2"},

		WithoutCrossShard: "accept that both ends of every dependsOn stay with the main controller",
		KeepsEveryLink:    true,
		ScalarFlags: []string{
			"concurrent-ssa", "custom-apply-stage-kinds", "default-decryption-service-account", "sops-age-secret", "sops-vault-configmap",
		},
		BooleanFlags: []string{"no-remote-bases"},
	},
}
