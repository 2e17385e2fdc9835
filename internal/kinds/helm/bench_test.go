package helm_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

// installedJSON is a placed, Ready release whose values have about the given size, in short strings.
func installedJSON(valuesBytes int) []byte {
	const setting = `"setting%04d":"registry.example.com/team/app:1.2.3"`
	values := make([]string, valuesBytes/len(setting))
	for i := range values {
		values[i] = fmt.Sprintf(setting, i)
	}
	const outcome = `"status":"True","reason":"InstallSucceeded","observedGeneration":1,"lastTransitionTime":"2026-01-01T00:00:00Z",
		"message":"Helm install succeeded for release team/app.v1 with chart app@1.0.0"`
	return fmt.Appendf(nil, `{"apiVersion":"helm.toolkit.fluxcd.io/v2","kind":"HelmRelease",
		"metadata":{"namespace":"team","name":"app","uid":"u1","resourceVersion":"7","generation":1,
			"labels":{%q:"shard1"},"finalizers":["finalizers.fluxcd.io"],"managedFields":[%s,%s]},
		"spec":{"interval":"1h","chartRef":{"kind":"HelmChart","name":"app"},"values":{%s}},
		"status":{"observedGeneration":1,"lastAttemptedGeneration":1,"storageNamespace":"team",
			"conditions":[{"type":"Ready",%[5]s},{"type":"Released",%[5]s}],
			"history":[{"name":"app","namespace":"team","version":1,"status":"deployed","chartName":"app","chartVersion":"1.0.0"}]}}`,
		object.KeyLabel, owner("kustomize-controller", "Apply", "team"), owner(object.Manager, "Update", object.KeyLabel),
		strings.Join(values, ","), outcome)
}

func BenchmarkDecode(b *testing.B) {
	for _, size := range []struct {
		name  string
		bytes int
	}{{"small", 256}, {"50KiB", 50 << 10}} {
		b.Run(size.name, func(b *testing.B) {
			data := installedJSON(size.bytes)
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				var release helm.Release
				if err := json.Unmarshal(data, &release); err != nil {
					b.Fatal(err)
				}
				if r := release.Object(); r.Key != "shard1" || !r.HasHistory {
					b.Fatalf("decoded %+v", r)
				}
			}
		})
	}
}
