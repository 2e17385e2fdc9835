package integration_test

import (
	"fmt"
	"testing"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

func TestReleaseThatKillsItsControllerTakesDownTwoShardsAtMost(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	operator := l.StartShards(3, noRebalancing)
	var neighbours []string
	for i := range 3 {
		neighbours = append(neighbours, l.CreateRelease(fmt.Sprintf("tenant-%d/app", i), lab.Key(fmt.Sprintf("shard%d", i))))
	}
	killer := l.CreateRelease("tenant-0/killer", lab.Key("shard0"))
	l.WaitReady()

	l.EditRelease(killer, lab.Values(fakeflux.Values{Kill: true}))
	l.Eventually("the release is quarantined", func() bool { return len(l.Events(killer, "ReleaseQuarantined")) > 0 })
	cell := l.Key(killer)
	metric := fmt.Sprintf(`flux_sharder_quarantined_release{release=%q,shard=%q}`, killer, cell)
	awaitMetric(l, operator, metric, 1)
	lab.ExpectMentions(t, l.WaitEvent(killer, "ReleaseQuarantined").Message, killer, "shard0", cell)

	l.Eventually("the release is alone on its shard", func() bool { return l.Spread()[cell] == 1 })
	for _, name := range neighbours {
		l.EditRelease(name, lab.Values(fakeflux.Values{Revision: 1}))
	}
	l.WaitReady(neighbours...)

	operator.Kill()
	operator = l.Operator("--shards=3", noRebalancing)
	awaitMetric(l, operator, metric, 1)
	l.Consistently(deadAfter+severalPlans, "the release stays after a restart", func() bool { return l.Key(killer) == cell })
	lab.ExpectEqual(t, "controllers that it crashed", 2, len(abortedControllers(l)))

	l.EditRelease(killer, lab.Values(fakeflux.Values{Revision: 1}))
	l.WaitReady(killer)
	awaitMetric(l, operator, metric, 0)
}

// abortedControllers returns the Deployments that were stopped or killed during an action.
func abortedControllers(l *lab.Lab) map[string]bool {
	aborted := map[string]bool{}
	for _, harm := range l.Kubelet.Harms() {
		if harm.Kind == fakeflux.Aborted {
			aborted[harm.Controller] = true
		}
	}
	return aborted
}
