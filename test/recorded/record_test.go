package recorded_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"flux-sharder/test/lab"
	"flux-sharder/test/recorded"
	"flux-sharder/test/recorded/play"
)

var record = flag.String("record", "", "record HELM_CONTROLLER in testdata as this `version`, or KUSTOMIZE_CONTROLLER as kustomize-<version>")

func TestMain(m *testing.M) { lab.Main(m) }

func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("needs -record")
	}
	all, controller := play.All, lab.RealControllers()
	if strings.HasPrefix(*record, "kustomize-") {
		all, controller = play.Kustomizations, lab.RealKustomize()
	}
	for scenario, steps := range all(t, controller) {
		var lines bytes.Buffer
		for _, step := range steps {
			must(t, json.NewEncoder(&lines).Encode(step))
		}
		file := recorded.File(*record, scenario)
		must(t, os.MkdirAll(filepath.Dir(file), 0o750))
		must(t, os.WriteFile(file, lines.Bytes(), 0o600))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
