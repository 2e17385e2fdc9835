package report_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/lab"
)

func (c *cluster) glance(style report.Style) string {
	status := c.status()
	status.Style = style
	return status.Text()
}

func TestStatusIsAVerdictThenTheWorstFirstThenOneTable(t *testing.T) {
	c := newCluster(unkeyed, 2).told(fleet.Report{}, 0)
	c.put("a/app", "shard0", running("upgrade"))
	lab.ExpectEqual(t, "a healthy fleet", `Healthy: 1 release for 2 shards

SHARD   STATE  OBJECTS  BUSY              WAITING
shard0  Live   1        [##--------] 1/4  0
shard1  Live   0        [----------] 0/4  0
main    Ready  0        [----------] 0/4  0
`, c.glance(report.Style{}))

	c.holdSources()
	order := regexp.MustCompile(`(?s)^Degraded: .*warning: all 2 HelmRepository workers .*SHARD .*\nsource-controller +Ready +- +\[#+\] 2/2 +7\n$`)
	if text := c.glance(report.Style{}); !order.MatchString(text) || c.status().Failing() != nil {
		t.Errorf("with held sources:\n%s", text)
	}

	c.put("b/stray", "elsewhere", idle)
	order = regexp.MustCompile(`(?s)^Failing: .*error: no live controller .*warning: all 2 `)
	if text := c.glance(report.Style{}); !order.MatchString(text) {
		t.Errorf("with an object that has no controller too:\n%s", text)
	}
}

func TestColourChangesNothingButTheColour(t *testing.T) {
	c := newCluster(unkeyed, 1)
	c.put("b/stray", "elsewhere", idle)
	coloured := c.glance(report.Style{Colour: true})
	lab.ExpectMentions(t, coloured, "\x1b[31mFailing: ", "\x1b[31m  error: ")
	lab.ExpectEqual(t, "the text", c.glance(report.Style{}), regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, ""))
}

func TestRollIsNoLossOfAControllerUntilTheNewPodIsOverdue(t *testing.T) {
	for released, controlled := range map[time.Duration]bool{time.Second: true, time.Minute: false} {
		c := newCluster(unkeyed, 1)
		c.Deployments[1].Annotations[shards.TrialAnnotation] = "old"
		c.Leases[0].Spec.HolderIdentity = new("")
		c.Leases[0].Spec.RenewTime = &metav1.MicroTime{Time: now.Add(-released)}
		explanation := c.explain(c.put("a/app", "shard0", idle))
		lab.ExpectEqual(t, "healthy after "+released.String(), controlled, c.status().Failing() == nil)
		lab.ExpectEqual(t, "said to be rolled", controlled, strings.Contains(explanation.WaitsFor, "is being rolled"))
	}
}

func TestShardThatDoesNotWorkGetsItsCauseOrTheCommandThatShowsIt(t *testing.T) {
	for want, exit := range map[string]*corev1.ContainerStateTerminated{
		"for want of memory: raise --shard-memory-limit":                                            {Reason: "OOMKilled", ExitCode: 137},
		"exit code 2, and kubectl -n flux-system logs deployment/helm-controller-shard0 -c manager": {ExitCode: 2},
		"its pod is Ready and does not renew the Lease helm-controller-leader-election-":            nil,
	} {
		c := newCluster(unkeyed, 1).withPods()
		c.Leases[0].Spec.HolderIdentity = new("")
		c.Pods[1].Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "manager", RestartCount: 3, LastTerminationState: corev1.ContainerState{Terminated: exit}},
		}
		c.put("a/app", "shard0", idle)
		lab.ExpectMentions(t, c.status().Text(), want)

		c.Pods[1].Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now.Add(-time.Hour))}
		lab.ExpectMentions(t, c.status().Text(), "does not renew the Lease")
	}
}

func TestStatusNamesAControllerThatIgnoresAChange(t *testing.T) {
	c := newCluster(unkeyed, 1)
	changed := idle
	changed.HasWork = true
	o := c.put("a/app", "shard0", changed)
	o.Edited = now.Unix() - 600
	lab.ExpectEqual(t, "the keys to ask", []string{"shard0"}, report.Doubtful(c.decide()))
	lab.ExpectEqual(t, "named before it was asked", false, strings.Contains(c.status().Text(), "a/app"))

	c.live.Workers = map[report.ControllerID]object.Workers{{Kind: "HelmRelease", Key: "shard0"}: {}}
	lab.ExpectMentions(t, c.status().Text(), "shard0 is alive and has a free worker", "a/app")

	c.live.Workers = map[report.ControllerID]object.Workers{{Kind: "HelmRelease", Key: "shard0"}: {Active: 4, Queued: 9}}
	lab.ExpectEqual(t, "named while its workers are busy", false, strings.Contains(c.status().Text(), "a/app"))

	o.KeyWritten = now.Unix() - 1
	lab.ExpectEqual(t, "the keys to ask just after a move", nil, report.Doubtful(c.decide()))
}

func TestWhatWasNotReadIsNamedAndNothingIsConcludedFromIt(t *testing.T) {
	c := newCluster(unkeyed, 2)
	c.Record = snapshot.Record{}
	c.Unread = []snapshot.Unread{{What: snapshot.UnreadRecord, Why: "forbidden"}}
	app := c.put("a/app", "", idle)
	first, _, _ := strings.Cut(c.glance(report.Style{}), "SHARD")
	lab.ExpectEqual(t, "the verdict", "Healthy, as far as it was read: 1 release for 2 shards\n\n", first)
	lab.ExpectMentions(t, c.status().Text(), "the operator's settings: forbidden")
	lab.ExpectEqual(t, "the move", nil, c.explain(app).Move)
}

func TestPoolOfTwoIsNotToldToUseFewerShards(t *testing.T) {
	for shards, want := range map[int]string{2: "--group-by=label:<key>\n", 8: ", or use 2 shards\n"} {
		c := newCluster(unkeyed, 0)
		for _, name := range []string{"a/1", "a/2", "a/3", "b/1"} {
			c.put(name, "", idle)
		}
		if shards > 2 {
			c.put("c/1", "", idle)
			c.put("d/1", "", idle)
		}
		lab.ExpectMentions(t, c.plan(shards).Text(), want)
	}
}
