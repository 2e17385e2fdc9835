package main

import (
	"testing"
	"time"

	"flux-sharder/test/simulated"
)

func TestKillExplainsOnlyItsOwnEffects(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	upgrade := func(controller string, start, end int64, failed bool) simulated.Action {
		return simulated.Action{Controller: controller, Name: "upgrade", Start: at(start), End: at(end), Failed: failed}
	}
	dealt := kill{deployment: "killed", from: at(10), to: at(12)}
	cutOff := []simulated.Action{upgrade("killed", 9, 11, true)}
	for name, tc := range map[string]struct {
		kind       simulated.HarmKind
		controller string
		second     int64
		actions    []simulated.Action
		explained  bool
	}{
		"the action that it cut off":    {simulated.Aborted, "killed", 11, cutOff, true},
		"the unlock that follows":       {simulated.Unlocked, "other", 20, cutOff, true},
		"two controllers at once":       {simulated.Overlap, "killed", 11, cutOff, false},
		"an abort elsewhere":            {simulated.Aborted, "other", 11, cutOff, false},
		"a later abort":                 {simulated.Aborted, "killed", 20, cutOff, false},
		"an earlier unlock":             {simulated.Unlocked, "killed", 5, cutOff, false},
		"a release that was at rest":    {simulated.Unlocked, "other", 20, []simulated.Action{upgrade("killed", 1, 2, false)}, false},
		"an unlock after a good action": {simulated.Unlocked, "other", 40, append(cutOff, upgrade("other", 21, 22, false)), false},
	} {
		harm := simulated.Harm{Kind: tc.kind, Controller: tc.controller, Time: at(tc.second)}
		if got := dealt.explains(harm, tc.actions); got != tc.explained {
			t.Errorf("%s: explained is %t, want %t", name, got, tc.explained)
		}
	}
}
