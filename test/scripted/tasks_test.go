package scripted

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func (c *cluster) report() fleet.Report {
	report, _ := fleet.ReadReport(c.Record)
	return report
}

// troubles is the text of those that status would show.
func (c *cluster) troubles() (text string) {
	for _, trouble := range c.report().Troubles {
		text += fmt.Sprintln(trouble.Reason, trouble.Message)
	}
	return text
}

// exported has our key, which someone has come to declare.
func exported(name, key string) object.Object {
	o := newObject(name, key, idle)
	o.DeclaredBy, o.KeyWritten = "kustomize-controller", epoch.Unix()
	return o
}

func TestRefusedWriteOfAnySortBacksOffIsReportedAndBlocksNothingElse(t *testing.T) {
	for write, cause := range map[string]func(*cluster){
		"deployment " + fixture.ShardPrefix + "shard1": func(*cluster) {},
		"service":                       func(c *cluster) { c.Services.Delete(c.Services.List()[0].Name) },
		"record":                        func(c *cluster) { c.Record.Entries = nil },
		"remove " + leaseName("shard9"): func(c *cluster) { c.hold("shard9", "") },
		"disown":                        func(c *cluster) { c.storeObject(exported("git/app", "shard0")) },
		"namespace": func(c *cluster) {
			c.settings.Policy.GroupBy.Profile = cozystack.Profile
			c.put("tenant-a/app", "shard0", idle)
		},
	} {
		t.Run(write, func(t *testing.T) {
			c := sharded(t, 1)
			c.settings.Shards, c.refuse[write] = 3, errDenied
			cause(c)
			c.start()
			c.run(time.Minute)
			if n := len(c.written(write)); n < 6 || n > 11 {
				t.Errorf("it was tried %d times in a minute", n)
			}
			lab.ExpectMentions(t, c.toldOnce("WriteRefused").Message, "change freeze")
			if write != "record" {
				lab.ExpectMentions(t, c.troubles(), "WriteRefused", "change freeze")
			}
			equal(t, "the last shard runs", true, c.holder("shard2") != "")

			clear(c.refuse)
			c.run(15 * time.Second)
			c.writes = nil
			c.run(15 * time.Second)
			equal(t, "writes, refusals and troubles", "0 0 ", fmt.Sprint(len(c.writes), len(c.last.Snapshot.Refusals), " ", c.troubles()))
		})
	}
}

func TestWebhookThatDeniesWithAConflictIsReported(t *testing.T) {
	c := sharded(t, 1)
	c.settings.Shards = 2
	c.refuse["deployment "+fixture.ShardPrefix+"shard1"] = &apierrors.StatusError{ErrStatus: metav1.Status{
		Code: http.StatusConflict, Message: `admission webhook "freeze.example" denied the request: under a change freeze`,
	}}
	c.start()
	c.run(time.Minute)
	lab.ExpectMentions(t, c.troubles(), "WriteRefused", "change freeze")
}

func TestRefusedFenceIsReported(t *testing.T) {
	c := sharded(t, 2)
	c.down["shard0"], c.refuse["lease"] = true, errDenied
	c.run(time.Minute)
	lab.ExpectMentions(t, c.troubles(), "fencing shard0", "change freeze")
}

func TestRefusedKeyIsInTheReportUntilItIsWritten(t *testing.T) {
	c := sharded(t, 1)
	c.refuse["key"] = errDenied
	c.put("tenant-0/new", "", idle)
	c.run(5 * time.Minute)
	lab.ExpectMentions(t, c.troubles(), "MoveFailed", "tenant-0/new", "change freeze")
	clear(c.refuse)
	c.untilKey("tenant-0/new", "shard0")
	c.run(3 * time.Second)
	equal(t, "troubles", "", c.troubles())
}

func TestRefusedRollLeavesItsShardOpenAndIsForgottenOnceUnwanted(t *testing.T) {
	c := sharded(t, 1)
	before := c.deployment(mainName)
	c.refuse["deployment"] = errDenied
	c.setTag("v1.6.6")
	c.until("it is reported", func() bool { return len(c.told("WriteRefused")) > 0 })
	for i := range 60 {
		name := fmt.Sprint("tenant-0/new-", i)
		c.put(name, "", idle)
		if waited := c.untilKey(name, "shard0"); waited > 3*tick {
			t.Fatalf("%s had no shard for %s", name, waited)
		}
	}
	lab.ExpectMentions(t, c.troubles(), "cannot roll Deployment", "change freeze")

	c.storeDeployment(before)
	c.writes = nil
	c.run(40 * time.Second)
	equal(t, "attempts", nil, c.written("deployment"))
	equal(t, "troubles", "", c.troubles())
	equal(t, "refusals", nil, c.last.Snapshot.Refusals)
}

func TestRefusedRollOfOneShardHoldsUpNoOther(t *testing.T) {
	c := sharded(t, 2)
	c.refuse["deployment "+fixture.ShardPrefix+"shard0"] = errDenied
	c.setTag("v1.6.6")
	c.until("a shard rolls", func() bool { return len(c.told("ShardRolling")) > 0 })
	equal(t, "the shard", fixture.ShardPrefix+"shard1", c.toldOnce("ShardRolling").Deployment.Name)
}

func TestRollThatHangsHoldsUpNoFailoverAndNoSecondRollBegins(t *testing.T) {
	for _, request := range []string{"list", "deployment"} {
		t.Run(request, func(t *testing.T) {
			c := sharded(t, 3)
			c.hang[request] = true
			c.setTag("v1.6.6")
			c.until("the roll of shard0 hangs", func() bool { return len(c.hanging) > 0 })
			// The rollout now prefers another shard.
			c.put(app0, "shard0", upgrading)
			c.put("tenant-0/new", "", idle)
			c.down["shard2"] = true
			c.untilKey("tenant-2/app", "shard1")
			equal(t, "requests that hang", 1, len(c.hanging))
			equal(t, "the new object is on the shard that is about to stop", false, c.key("tenant-0/new") == "shard0")

			c.put(app0, "shard0", idle)
			c.run(3 * time.Second)
			c.stale = c.snapshot()
			clear(c.hang)
			c.run(3 * time.Second)
			equal(t, "the shard", fixture.ShardPrefix+"shard0", c.toldOnce("ShardRolling").Deployment.Name)
		})
	}
}

func TestWhatHappensWhileTheReadBeforeARollHangsCanStopIt(t *testing.T) {
	for name, happen := range map[string]func(*cluster){
		"an action that the watch has not shown": func(c *cluster) { c.StoreUnseen(newObject(app0, "shard0", upgrading)) },
		"work that only the shard tells of":      func(c *cluster) { c.workers["shard0"] = object.Workers{Active: 1} },
		"a pause":                                func(c *cluster) { c.PatchRecord(map[string]string{snapshot.PausedEntry: "true"}) },
	} {
		t.Run(name, func(t *testing.T) {
			c := sharded(t, 1)
			c.hang["list"] = true
			c.setTag("v1.6.6")
			c.until("the read hangs", func() bool { return len(c.hanging) > 0 })
			happen(c)
			c.run(5 * time.Second)
			clear(c.hang)
			c.run(10 * time.Second)
			equal(t, "writes", nil, c.written("deployment"))
		})
	}
}

func TestHangingRecordHoldsUpNoFailover(t *testing.T) {
	c := sharded(t, 2)
	c.hang["record"] = true
	c.fence()
	c.untilKey(app0, "shard1")
	equal(t, "writes of the record", 1, len(c.written("record")))
	clear(c.hang)
	c.step()
}

func TestDeclaredKeyIsDisownedOnceAndNoOtherIs(t *testing.T) {
	c := sharded(t, 1)
	theirs := exported("git/theirs", "shard0")
	theirs.KeyWritten = 0
	c.storeObject(theirs)
	c.storeObject(exported("git/exported", "shard0"))
	c.put("git/ours", "", idle)
	c.run(time.Minute)
	equal(t, "writes", []string{"disown git/exported"}, c.written("disown"))
	equal(t, "the spread", map[string]int{"shard0": 4}, c.spread())
}

func TestReportIsWrittenOnlyWhenSomethingHappens(t *testing.T) {
	c := sharded(t, 2)
	c.fence()
	c.untilKey(app0, "shard1")
	c.run(3 * time.Second)
	move := c.report().Moves["tenant-0"]
	equal(t, "the last move", fleet.LastMove{From: "shard0", To: "shard1", Reason: handover.Failover, At: move.At}, move)

	c.down["shard0"] = false
	c.until("its probation is reported", func() bool { return !c.report().Probations["shard0"].IsZero() })
	c.writes = nil
	c.run(probation / 2)
	equal(t, "writes while the probation runs", nil, c.writes)

	c.put(app0, "shard1", upgrading)
	c.put(app1, "shard1", upgrading)
	c.setTag("v1.6.6")
	c.until("the wait for a busy shard is reported", func() bool { return c.report().Pools["default"].Waiting == "shard1" })
	c.run(10 * time.Second)
	c.writes = nil
	c.run(time.Minute)
	equal(t, "writes while the rollout waits", nil, c.writes)

	c.start()
	c.run(10 * time.Second)
	equal(t, "the last move after a restart", move, c.report().Moves["tenant-0"])
}
