package integration_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// realStep takes a release one step towards the state that a realCase is about.
type realStep func(l *lab.Lab, name string)

const realMoves, realWaits = true, false

type realCase struct {
	name  string
	moves bool
	steps []realStep
}

// realShards keeps the resting releases away from the held workers, beside which no answer would come.
var realShards = map[string]string{"working": "shard1", "resting": "shard2"}

func realCreate(edits ...fixture.Edit) realStep {
	return func(l *lab.Lab, name string) {
		l.CreateRelease(name, append(edits, lab.Key(realShards[fixture.ObjectKey(name).Namespace]))...)
	}
}

func realEdit(edits ...fixture.Edit) realStep {
	return func(l *lab.Lab, name string) { l.EditRelease(name, edits...) }
}

// realShows waits for a condition of the present generation with this reason or message.
func realShows(kind, text string) realStep {
	return func(l *lab.Lab, name string) {
		l.Eventually(fmt.Sprintf("%s shows %s: %s", name, kind, text), func() bool {
			r := l.Release(name)
			c := meta.FindStatusCondition(r.Status.Conditions, kind)
			return c != nil && c.ObservedGeneration == r.Generation && (c.Reason == text || c.Message == text)
		})
	}
}

// realSpec is an edit that merges JSON into the spec.
func realSpec(spec string) fixture.Edit {
	return func(r *helmv2.HelmRelease) {
		if err := json.Unmarshal([]byte(spec), &r.Spec); err != nil {
			panic(err)
		}
	}
}

func realChart(name string) fixture.Edit {
	return func(r *helmv2.HelmRelease) { r.Spec.ChartRef.Name = name }
}

func realReady(l *lab.Lab, name string) { l.WaitReady(name) }

func realObserved(l *lab.Lab, name string) {
	l.Eventually(name+" is observed", func() bool {
		r := l.Release(name)
		return r.Status.ObservedGeneration == r.Generation
	})
}

var (
	realHold          = lab.Values(fakeflux.Values{Hold: true})
	realHoldUninstall = lab.Values(fakeflux.Values{HoldUninstall: true})
	realBroken        = lab.Values(fakeflux.Values{Broken: true})
	realRenamed       = func(r *helmv2.HelmRelease) { r.Spec.ReleaseName = r.Name + "-renamed" }
	realDependent     = realSpec(`{"dependsOn": [{"name": "missing"}]}`)
)

// realRestingCases leave the controller's workers free.
func realRestingCases() []realCase {
	type steps = []realStep
	lacksDependency := realShows("Ready", "DependencyNotReady")
	return []realCase{
		{"at-rest", realMoves, steps{realCreate(), realReady}},
		{"suspended", realMoves, steps{realCreate(), realReady, realEdit(handoverSuspended), realObserved}},
		{"install-broken", realMoves, steps{realCreate(realBroken), realShows("Ready", "InstallFailed")}},
		{"upgrade-broken", realMoves, steps{realCreate(), realReady, realEdit(realBroken), realShows("Ready", "UpgradeFailed")}},
		{"stalled", realMoves, steps{realCreate(realHold, realSpec(`{"timeout": "1s"}`)), realShows("Stalled", "RetriesExceeded")}},
		{"retrying", realMoves, steps{
			realCreate(realBroken, realSpec(`{"install": {"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}}}`)),
			realShows("Reconciling", "ProgressingWithRetry"),
		}},
		{"lacks-dependency", realMoves, steps{realCreate(), realReady, realEdit(realDependent), lacksDependency}},
		{"still-lacks-dependency", realMoves, steps{
			realCreate(), realReady, realEdit(realDependent), lacksDependency, realEdit(lab.Values(fakeflux.Values{Revision: 1})), lacksDependency,
		}},
		{"lacks-source", realMoves, steps{realCreate(), realReady, realEdit(realChart("missing")), realShows("Ready", "ArtifactFailed")}},
		{"lacks-values", realMoves, steps{
			realCreate(), realReady, realEdit(realSpec(`{"valuesFrom": [{"kind": "ConfigMap", "name": "missing"}]}`)), realShows("Ready", "ValuesError"),
		}},
		{"lacks-access", realMoves, steps{
			realCreate(), realReady, realEdit(realSpec(`{"kubeConfig": {"secretRef": {"name": "missing"}}}`)), realShows("Ready", "RESTClientError"),
		}},
		{"new-name-waiting", realMoves, steps{realCreate(), realReady, realEdit(realRenamed, realDependent), lacksDependency}},
	}
}

// realWorkingCases each keep one worker.
func realWorkingCases() []realCase {
	type steps = []realStep
	held, letGo := (*lab.Lab).WaitHeld, (*lab.Lab).LetGo
	preparing := realShows("Reconciling", "Fulfilling prerequisites")
	marker := func(action string) realStep {
		return realShows("Reconciling", fmt.Sprintf("Running '%s' action with timeout of 5m0s", action))
	}
	return []realCase{
		{"installing", realWaits, steps{realCreate(realHold), held}},
		{"upgrading", realWaits, steps{realCreate(), realReady, realEdit(realHold), held}},
		{"testing", realWaits, steps{realCreate(lab.Values(fakeflux.Values{HoldTest: true}), handoverTested), held}},
		{"rolling-back", realWaits, steps{
			realCreate(realHold, realSpec(`{"upgrade": {"timeout": "1s", "remediation": {"retries": 1}}}`)), letGo, realReady,
			realEdit(lab.Values(fakeflux.Values{Hold: true, Revision: 1})), marker("rollback"),
		}},
		{"uninstalling-a-failure", realWaits, steps{
			realCreate(lab.Values(fakeflux.Values{Hold: true, HoldUninstall: true}), realSpec(`{"install": {"timeout": "1s", "remediation": {"retries": 1}}}`)),
			marker("uninstall"),
		}},
		{"terminating", realWaits, steps{realCreate(realHoldUninstall), realReady, (*lab.Lab).DeleteRelease, held}},
		{"new-name", realWaits, steps{realCreate(realHoldUninstall), realReady, realEdit(realRenamed), held}},
		{"new-name-after-a-failure", realWaits, steps{
			realCreate(realHoldUninstall), realReady, realEdit(realBroken), realShows("Ready", "UpgradeFailed"), realEdit(realRenamed), held,
		}},
		{"new-name-after-waiting", realWaits, steps{
			realCreate(realHoldUninstall), realReady, realEdit(realDependent), realShows("Ready", "DependencyNotReady"),
			realEdit(realRenamed, realSpec(`{"dependsOn": null}`)), held,
		}},
		{"new-chart-after-waiting", realWaits, steps{
			realCreate(realHoldUninstall), realReady, realEdit(realChart("missing")), realShows("Ready", "ArtifactFailed"),
			realEdit(realChart(fakeflux.OtherChart)), held,
		}},
		{"new-chart", realWaits, steps{realCreate(realHoldUninstall), realReady, realEdit(realChart(fakeflux.OtherChart)), held}},
		{"fetching-first-chart", realMoves, steps{realCreate(realChart(fakeflux.StuckChart)), preparing}},
		{"fetching", realWaits, steps{realCreate(), realReady, realEdit(realChart(fakeflux.StuckChart)), preparing}},
		{"fetching-after-a-failure", realWaits, steps{
			realCreate(), realReady, realEdit(realBroken), realShows("Ready", "UpgradeFailed"), realEdit(realChart(fakeflux.StuckChart)), preparing,
		}},
	}
}

func TestEachStateOfARealControllerMovesOrWaitsAsTheTableSays(t *testing.T) {
	t.Parallel()
	working := realWorkingCases()
	// With every worker taken, the last release is never looked at.
	cases := map[string][]realCase{
		"resting": realRestingCases(), "working": slices.Concat(working, []realCase{{"no-conditions", realMoves, []realStep{realCreate()}}}),
	}
	l := lab.New(t, lab.ShortLeases(), lab.RealControllers(), lab.MainFlag("concurrent", strconv.Itoa(len(working))), lab.MainFlag("http-timeout", "10m"))
	l.StartShards(3).Stop()

	failing := l.CreateRelease("resting/uninstall-fails", lab.Key(realShards["resting"]), realHoldUninstall, realSpec(`{"uninstall": {"timeout": "1s"}}`))
	l.WaitReady(failing)
	l.DeleteRelease(failing)
	realShows("Ready", "UninstallFailed")(l, failing)
	var moving, waiting []string
	for namespace, cases := range cases {
		for _, c := range cases {
			name := namespace + "/" + c.name
			for _, step := range c.steps {
				step(l, name)
			}
			if c.moves {
				moving = append(moving, name)
			} else {
				waiting = append(waiting, name)
			}
		}
	}

	l.Operator("--shards=1")
	for _, name := range moving {
		l.WaitKey(name, "shard0")
	}
	l.Eventually("the failed uninstall has left", func() bool {
		r := l.Release(failing)
		return r == nil || r.Labels[fixture.KeyLabel] == "shard0"
	})
	handoverAssertWaiting(l, waiting...)
	l.AssertNoHarm()
}
