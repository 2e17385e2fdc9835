// Package recorded holds what real helm-controllers and kustomize-controllers wrote to an object in a set of
// scenarios. CI runs no real one, so the classifier and the simulated controllers are checked against these. To
// make one version's recordings again:
//
//	HELM_CONTROLLER=<binary> go test ./test/recorded -run TestRecord -record=<version>
//	KUSTOMIZE_CONTROLLER=<binary> go test ./test/recorded -run TestRecord -record=kustomize-<version>
package recorded

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

//go:embed testdata
var files embed.FS

// Versions are the helm-controllers that were recorded, oldest first.
var Versions = []string{"1.0.1", "1.3.0", "1.6.3"}

// Step is one version of the object, as a watch showed it.
type Step struct {
	// User marks a version that the scenario wrote. The controller wrote the others.
	User bool `json:"user,omitempty"`
	// Held means that a Helm action was found to be running while this version was the latest.
	Held bool `json:"held,omitempty"`
	// Storage lists the writes to Helm's storage while it was the latest, such as "app.v2 pending-upgrade".
	// For a Kustomization they are the writes to the ConfigMaps that it applies.
	Storage []string `json:"storage,omitempty"`
	// Millis is for how long it was the latest, or 0 for the last.
	Millis int64 `json:"millis,omitempty"`
	// Object is it without ids and digests, and with one value for all times.
	Object json.RawMessage `json:"object"`
}

// File is where a recording is kept, below this package's directory. It has one Step a line.
func File(version, scenario string) string { return path.Join("testdata", version, scenario+".jsonl") }

// Load returns the steps of a scenario. It panics if that was not recorded.
func Load(version, scenario string) []Step {
	data, err := files.ReadFile(File(version, scenario))
	must(err)
	var steps []Step
	for line := range bytes.Lines(data) {
		var step Step
		must(json.Unmarshal(line, &step))
		steps = append(steps, step)
	}
	return steps
}

// Release decodes the step's object.
func (s Step) Release() *helmv2.HelmRelease {
	release := &helmv2.HelmRelease{}
	must(json.Unmarshal(s.Object, release))
	return release
}

// Short is one line with what a handover depends on. Two controllers agree if their lines do.
func Short(r *helmv2.HelmRelease) string {
	return fmt.Sprintf("generation %d observed %d attempted %d history %d",
		r.Generation, r.Status.ObservedGeneration, r.Status.LastAttemptedGeneration, len(r.Status.History)) +
		marks(r, r.Status.LastHandledReconcileAt, r.Status.Conditions)
}

// marks is the part of a line that both kinds have.
func marks(r metav1.Object, handled string, conditions []metav1.Condition) string {
	var s strings.Builder
	if len(r.GetFinalizers()) == 0 {
		s.WriteString(" no-finalizer")
	}
	if r.GetDeletionTimestamp() != nil {
		s.WriteString(" deleted")
	}
	if r.GetAnnotations()[requestedAt] != handled {
		s.WriteString(" requested")
	}
	for _, kind := range []string{"Stalled", "Reconciling", "Ready", "Healthy"} {
		if c := meta.FindStatusCondition(conditions, kind); c != nil {
			fmt.Fprintf(&s, " | %s=%s@%d %s", c.Type, c.Status, c.ObservedGeneration, c.Reason)
			if kind == "Reconciling" && c.Reason == "Progressing" {
				fmt.Fprintf(&s, " %q", c.Message)
			}
		}
	}
	return s.String()
}

// Sequence is the Short of each step, without repeats.
func Sequence(steps []Step) []string {
	return sequence(steps, func(s Step) string { return Short(s.Release()) })
}

func sequence(steps []Step, short func(Step) string) []string {
	var lines []string
	for _, step := range steps {
		lines = append(lines, short(step))
	}
	return slices.Compact(lines)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
