package recorded_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"flux-sharder/test/lab"
	"flux-sharder/test/recorded"
	"flux-sharder/test/recorded/play"
)

var record = flag.String("record", "", "record HELM_CONTROLLER in testdata, as this `version`")

func TestMain(m *testing.M) { lab.Main(m) }

func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("needs -record")
	}
	for scenario, steps := range play.All(t, lab.RealControllers()) {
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
