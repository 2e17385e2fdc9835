package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/lab"
)

// How long to watch for something that must not happen.
const (
	// severalPlans spans several of the operator's plans, and a retry of whatever failed.
	severalPlans = 3 * time.Second
	// pastReturnHold also outlasts the 5 s for which a release stays where it has just been put.
	pastReturnHold = 5*time.Second + severalPlans
)

// awaitSpread waits until each key has exactly that many releases.
func awaitSpread(t *testing.T, l *lab.Lab, want map[string]int) {
	t.Helper()
	l.Eventually(fmt.Sprint("the spread is ", want), func() bool { return maps.Equal(l.Spread(), want) })
}

// expectKeys waits until the releases have exactly these keys, and sees that they keep them.
func expectKeys(t *testing.T, l *lab.Lab, period time.Duration, want map[string]string) {
	t.Helper()
	what, holds := fmt.Sprint("the keys are ", want), func() bool { return maps.Equal(l.Keys(), want) }
	l.Eventually(what, holds)
	l.Consistently(period, what, holds)
}

// awaitStatus waits until the command status prints a text.
func awaitStatus(l *lab.Lab, text string) {
	l.Eventually("status says "+text, func() bool { return strings.Contains(l.CLI("status").Stdout, text) })
}

// expectLabelWrites counts the operators' writes to releases. The audit log shows a write a moment after it is made.
func expectLabelWrites(t *testing.T, l *lab.Lab, want int) {
	t.Helper()
	l.Eventually(fmt.Sprintf("%d label writes are logged", want), func() bool { return l.Writes()["helmreleases"] >= want })
	lab.ExpectEqual(t, "label writes", want, l.Writes()["helmreleases"])
}

// namespacesAreWhole reports whether the releases of each namespace share one key.
func namespacesAreWhole(keys map[string]string) bool {
	homes := map[string]string{}
	for name, key := range keys {
		namespace, _, _ := strings.Cut(name, "/")
		if home, seen := homes[namespace]; seen && home != key {
			return false
		}
		homes[namespace] = key
	}
	return true
}

// shardVersions gives, by key, a text that changes when a shard's Deployment is replaced or its spec changes.
func shardVersions(l *lab.Lab) map[string]string {
	versions := map[string]string{}
	for key, d := range l.Shards() {
		versions[key] = fmt.Sprintf("%s/%d", d.UID, d.Generation)
	}
	return versions
}

// fluxServices returns the Services in Flux's namespace. The fixtures have none of their own.
func fluxServices(t *testing.T, l *lab.Lab) []corev1.Service {
	t.Helper()
	var list corev1.ServiceList
	l.Must(l.Client.List(t.Context(), &list, client.InNamespace(l.Namespace)))
	return list.Items
}

// loggedError is a line of the operator's log at the level error.
type loggedError struct{ Level, Msg, Error, Fix string }

func (e loggedError) String() string { return e.Msg + " " + e.Error + " " + e.Fix }

func loggedErrors(operator *lab.Operator) (found []loggedError) {
	for line := range strings.Lines(operator.Log()) {
		var entry loggedError
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Level == "error" {
			found = append(found, entry)
		}
	}
	return found
}
