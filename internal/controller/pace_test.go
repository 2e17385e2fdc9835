package controller_test

import (
	"strconv"
	"testing"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds/kustomize"
)

func TestAppliedKustomizationsLeaveMainTenASecondAndNewOnesAtOnce(t *testing.T) {
	const moves, burst = 22, 2
	for applied, want := range map[bool]time.Duration{true: (moves - burst) * time.Second / 10, false: 0} {
		g, status := newRig(t), idle
		g.SetPace(kustomize.Kind.Pace)
		var plan []handover.Move
		for status.HasHistory = applied; len(plan) < moves; {
			plan = append(plan, handover.Move{Object: g.see(strconv.Itoa(len(plan)), "", status), To: "shard1", Reason: handover.Place})
		}
		g.plan(plan...)
		for range moves {
			for len(g.flying) == 0 {
				g.pass(sweep)
			}
			g.answer(nil)
		}
		equal(t, "the time taken", want, g.clock.Since(epoch))
	}
}
