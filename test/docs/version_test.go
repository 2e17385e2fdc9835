package docs_test

import (
	"regexp"
	"testing"

	"flux-sharder/internal/version"
)

func TestChangelogChartAndManifestsHaveTheVersionOfTheBinary(t *testing.T) {
	for _, place := range []struct{ file, pattern string }{
		{file: "CHANGELOG.md", pattern: `(?m)^## (\S+)`},
		{file: "config/chart/Chart.yaml", pattern: `(?m)^version: (\S+)`},
		{file: "config/chart/Chart.yaml", pattern: `(?m)^appVersion: (\S+)`},
		{file: "config/manager/deployment.yaml", pattern: `image: "flux-sharder:(\S+)"`},
	} {
		match := regexp.MustCompile(place.pattern).FindStringSubmatch(read(t, place.file))
		if match == nil || match[1] != version.Release {
			t.Errorf("%s has %q, and internal/version has %s", place.file, match, version.Release)
		}
	}
}
