package main

import (
	"testing"
	"time"

	"flux-sharder/test/fakeflux"
)

func TestKillExplainsOnlyItsOwnEffects(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	upgrade := func(controller string, start, end int64, failed bool) fakeflux.Action {
		return fakeflux.Action{Controller: controller, Name: "upgrade", Start: at(start), End: at(end), Failed: failed}
	}
	dealt := kill{deployment: "killed", from: at(10), to: at(12)}
	cutOff := []fakeflux.Action{upgrade("killed", 9, 11, true)}
	for name, tc := range map[string]struct {
		kind       fakeflux.HarmKind
		controller string
		second     int64
		actions    []fakeflux.Action
		explained  bool
	}{
		"the action that it cut off":    {fakeflux.Aborted, "killed", 11, cutOff, true},
		"the unlock that follows":       {fakeflux.Unlocked, "other", 20, cutOff, true},
		"two controllers at once":       {fakeflux.Overlap, "killed", 11, cutOff, false},
		"an abort elsewhere":            {fakeflux.Aborted, "other", 11, cutOff, false},
		"a later abort":                 {fakeflux.Aborted, "killed", 20, cutOff, false},
		"an earlier unlock":             {fakeflux.Unlocked, "killed", 5, cutOff, false},
		"a release that was at rest":    {fakeflux.Unlocked, "other", 20, []fakeflux.Action{upgrade("killed", 1, 2, false)}, false},
		"an unlock after a good action": {fakeflux.Unlocked, "other", 40, append(cutOff, upgrade("other", 21, 22, false)), false},
	} {
		harm := fakeflux.Harm{Kind: tc.kind, Controller: tc.controller, Time: at(tc.second)}
		if got := dealt.explains(harm, tc.actions); got != tc.explained {
			t.Errorf("%s: explained is %t, want %t", name, got, tc.explained)
		}
	}
}
