package recorded

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// KustomizeVersions are the kustomize-controllers that were recorded, oldest first.
var KustomizeVersions = []string{"kustomize-1.4.0", "kustomize-1.9.4"}

// Kustomization decodes the step's object.
func (s Step) Kustomization() *kustomizev1.Kustomization {
	kustomization := &kustomizev1.Kustomization{}
	must(json.Unmarshal(s.Object, kustomization))
	return kustomization
}

// KustomizeShort is Short for a Kustomization.
func KustomizeShort(k *kustomizev1.Kustomization) string {
	var inventory []string
	if k.Status.Inventory != nil {
		for _, entry := range k.Status.Inventory.Entries {
			inventory = append(inventory, strings.Split(entry.ID, "_")[1])
		}
	}
	slices.Sort(inventory)
	line := fmt.Sprintf("generation %d observed %d attempted %q applied %q inventory %v",
		k.Generation, k.Status.ObservedGeneration, k.Status.LastAttemptedRevision, k.Status.LastAppliedRevision, inventory)
	return strings.ReplaceAll(line+marks(k, k.Status.LastHandledReconcileAt, k.Status.Conditions), "main@sha1:"+strings.Repeat("0", 39), "#")
}

// KustomizeSequence is Sequence for a Kustomization.
func KustomizeSequence(steps []Step) []string {
	return sequence(steps, func(s Step) string { return KustomizeShort(s.Kustomization()) })
}

// KustomizeScenario is what is done to one Kustomization.
type KustomizeScenario struct {
	Name string
	// Applied starts the recording with one that has applied FirstCommit. Otherwise the first act creates it.
	Applied bool
	Acts    []KustomizeAct
}

// KustomizeAct is as Act.
type KustomizeAct struct {
	FailDownloads    bool
	CreateDependency bool
	Push             *fakeflux.Commit
	Edit             fixture.KustomizationEdit
	Delete           bool
	Until            func(*kustomizev1.Kustomization) bool
}

// FirstCommit creates and applies a Kustomization.
var FirstCommit = KustomizeAct{Push: &fakeflux.Commit{ConfigMaps: []string{"first", "kept"}}, Edit: unchanged, Until: applied(1)}

// KustomizeScenarios are all that were recorded.
var KustomizeScenarios = []KustomizeScenario{
	{"create", false, []KustomizeAct{FirstCommit}},
	{"commit", true, []KustomizeAct{{Push: nextCommit, Until: applied(2)}}},
	{"request", true, []KustomizeAct{{Edit: request, Until: applied(1)}}},
	{"edit", true, []KustomizeAct{{Edit: func(k *kustomizev1.Kustomization) { k.Spec.Force = true }, Until: applied(1)}}},
	{"healthy", true, []KustomizeAct{{Edit: waits, Until: applied(1)}, {Push: nextCommit, Until: applied(2)}}},
	{"unhealthy", false, []KustomizeAct{
		{Push: &fakeflux.Commit{ConfigMaps: []string{"first"}, Unhealthy: true}, Edit: waits, Until: failed(fluxmeta.HealthCheckFailedReason)},
		{Push: nextCommit, Until: applied(2)},
	}},
	{"failed-build", true, []KustomizeAct{
		{Push: &fakeflux.Commit{Broken: true}, Until: failed(fluxmeta.BuildFailedReason)},
		{Edit: request, Until: failed(fluxmeta.BuildFailedReason)},
		{Push: nextCommit, Until: applied(3)},
	}},
	{"failed-apply", true, []KustomizeAct{
		{Push: &fakeflux.Commit{Refused: true}, Until: failed(fluxmeta.ReconciliationFailedReason)},
		{Push: nextCommit, Until: applied(3)},
	}},
	{"dependency", true, []KustomizeAct{
		{Edit: func(k *kustomizev1.Kustomization) {
			k.Spec.DependsOn = []kustomizev1.DependencyReference{{Name: Dependency}}
		}, Until: failed(fluxmeta.DependencyNotReadyReason)},
		{CreateDependency: true, Until: applied(1)},
	}},
	{"source", false, []KustomizeAct{{Edit: unchanged, Until: failed(fluxmeta.ArtifactFailedReason)}, {Push: nextCommit, Until: applied(1)}}},
	{"download", true, []KustomizeAct{
		{FailDownloads: true, Push: nextCommit, Until: failed(fluxmeta.ArtifactFailedReason)},
		{Edit: request, Until: applied(2)},
	}},
	{"suspend", true, []KustomizeAct{{Edit: suspend(true), Until: applied(1)}, {Push: nextCommit, Until: applied(1)}, {Edit: suspend(false), Until: applied(2)}}},
	{"deletion", true, []KustomizeAct{{Delete: true}}},
}

var nextCommit = &fakeflux.Commit{ConfigMaps: []string{"kept", "next"}}

func unchanged(*kustomizev1.Kustomization) {}

func request(k *kustomizev1.Kustomization) {
	metav1.SetMetaDataAnnotation(&k.ObjectMeta, requestedAt, "now")
}

func waits(k *kustomizev1.Kustomization) {
	k.Spec.Wait, k.Spec.Timeout = true, &metav1.Duration{Duration: 30 * time.Second}
}

func suspend(suspended bool) fixture.KustomizationEdit {
	return func(k *kustomizev1.Kustomization) { k.Spec.Suspend = suspended }
}

func handled(k *kustomizev1.Kustomization) bool {
	return k.Annotations[requestedAt] == k.Status.LastHandledReconcileAt
}

func applied(commit int) func(*kustomizev1.Kustomization) bool {
	return func(k *kustomizev1.Kustomization) bool {
		return fixture.Applied(k) && handled(k) && strings.HasSuffix(k.Status.LastAppliedRevision, strconv.Itoa(commit))
	}
}

func failed(reason string) func(*kustomizev1.Kustomization) bool {
	return func(k *kustomizev1.Kustomization) bool {
		c := meta.FindStatusCondition(k.Status.Conditions, "Ready")
		return c != nil && c.Reason == reason && c.ObservedGeneration == k.Generation && handled(k)
	}
}
