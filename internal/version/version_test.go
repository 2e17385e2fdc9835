package version

import (
	"runtime/debug"
	"testing"
)

func TestOnlyTheTaggedCommitOrATreeWithoutHistoryHasTheBareVersion(t *testing.T) {
	commit := debug.BuildSetting{Key: "vcs.revision", Value: "1a2b3c4d5e6f"}
	clean := []debug.BuildSetting{commit, {Key: "vcs.modified", Value: "false"}}
	changed := []debug.BuildSetting{commit, {Key: "vcs.modified", Value: "true"}}
	for name, tc := range map[string]struct {
		module   string
		settings []debug.BuildSetting
		want     string
	}{
		"the tag":            {module: "v" + Release, settings: clean, want: Release},
		"the tag, changed":   {module: "v" + Release + "+dirty", settings: changed, want: Release + "+1a2b3c4.dirty"},
		"another commit":     {module: "v0.0.0-20270101000000-1a2b3c4d5e6f", settings: clean, want: Release + "+1a2b3c4"},
		"an unpacked source": {module: "(devel)", want: Release},
	} {
		if got := of(&debug.BuildInfo{Main: debug.Module{Version: tc.module}, Settings: tc.settings}); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}
