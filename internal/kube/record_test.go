package kube_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/kinds/kustomize"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

func record(data string) http.HandlerFunc {
	const metadata = `{"name":"flux-sharder","namespace":"flux-system","resourceVersion":"1","labels":{%q:%q}}`
	return answer(http.StatusOK, fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":`+metadata+`,"data":%s}`, clone.ManagedByLabel, object.Manager, data))
}

func forKind(t *testing.T, c *kube.Client, kind kinds.Kind) *kube.Client {
	t.Helper()
	c, err := c.For(kind)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestKindReadsAndWritesOnlyItsOwnEntries(t *testing.T) {
	const path = configMaps + "/flux-sharder"
	reply := record(`{"paused":"true","memory":"h","report":"h","kustomize-memory":"k"}`)
	for _, tc := range []struct {
		kind    kinds.Kind
		read    map[string]string
		written string
	}{
		{helm.Kind, map[string]string{"paused": "true", "memory": "h", "report": "h"}, `{"data":{"memory":"new","paused":null}}`},
		{kustomize.Kind, map[string]string{"paused": "true", "memory": "k"}, `{"data":{"kustomize-memory":"new","paused":null}}`},
	} {
		c := forKind(t, expecting(t, []string{"GET " + path, merge(path, tc.written)}, reply), tc.kind)
		got, err := c.ReadRecord(t.Context())
		if diff := cmp.Diff(tc.read, got.Entries); diff != "" || err != nil {
			t.Errorf("%s: %v, entries (-want +got):\n%s", tc.kind.Say.Kind, err, diff)
		}
		if err := c.WriteRecord(t.Context(), map[string]string{"memory": "new", "paused": ""}); err != nil {
			t.Error(err)
		}
	}
}

func TestRecordWithAnotherKindsEntryIsNotEmpty(t *testing.T) {
	for data, kind := range map[string]kinds.Kind{`{"kustomize-memory":"k"}`: helm.Kind, `{"memory":"h"}`: kustomize.Kind} {
		c := forKind(t, expecting(t, []string{"GET " + configMaps + "/flux-sharder"}, record(data)), kind)
		err := c.DropRecord(t.Context(), func(r snapshot.Record) bool {
			if memory := r.Entries[snapshot.MemoryEntry]; memory != "" {
				t.Errorf("%s takes %q for its own memory", kind.Say.Kind, memory)
			}
			return len(r.Entries) == 0
		})
		if err != nil {
			t.Error(err)
		}
	}
}
