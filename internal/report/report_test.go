package report_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

var (
	now  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	idle = object.Status{Activity: object.AtRest, State: "Idle", Ready: "True", HasHistory: true, Observed: true}
)

func running(action string) object.Status {
	return object.Status{Activity: object.Busy, State: "Running", Action: action, WaitsFor: object.WaitFor(action), HasHistory: true}
}

// cluster is a snapshot, and the settings to judge it by.
type cluster struct {
	snapshot.Snapshot
	settings fleet.Settings
	live     report.Live
}

// newCluster has a main controller with a selector, and live shards with their operator's record.
func newCluster(selector string, shards int, edits ...func(*fleet.Settings)) *cluster {
	c := &cluster{
		Snapshot: snapshot.Snapshot{Objects: &object.Store{}, Namespaces: map[string]snapshot.Namespace{}, ServerClock: true},
		settings: fleet.Settings{Shards: shards, Policy: placement.Policy{Threshold: placement.DefaultThreshold}},
	}
	c.settings.Program, c.settings.Namespace = helm.Kind.Program, "flux-system"
	for _, edit := range edits {
		edit(&c.settings)
	}
	main := fixture.Standard(c.settings.Namespace)
	fixture.SetFlag(main, "watch-label-selector", selector)
	c.deploy(main)
	for _, change := range c.decide().Provision.Changes {
		c.deploy(change.To)
		c.Leases = append(c.Leases, coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: change.Shard.LeaseName},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("pod"), RenewTime: &metav1.MicroTime{Time: now.Add(-time.Second)}},
		})
		c.Record = snapshot.Record{Version: "1", Entries: map[string]string{snapshot.SettingsEntry: "{}"}}
	}
	pod, lease := fixture.LeadingPod(main, helm.Kind.LeaseName(selector), now)
	c.Pods, c.Leases = append(c.Pods, pod), append(c.Leases, lease)
	return c
}

const unkeyed = "!" + object.KeyLabel

func (c *cluster) deploy(d *appsv1.Deployment) {
	d.UID, d.Status.ReadyReplicas = types.UID(d.Name), 1
	c.Deployments = append(c.Deployments, *d)
}

func (c *cluster) put(name, key string, status object.Status) *object.Object {
	o := &object.Object{ID: fixture.ObjectKey(name), Placement: object.Placement{Key: key}, Status: status}
	c.Objects.Put(o, now)
	return o
}

func (c *cluster) decide() *fleet.Decision {
	return fleet.Decide(now, new(c.settings), &c.Snapshot, &fleet.Memory{})
}

func (c *cluster) status() *report.Statuses {
	status := report.NewStatuses([]*fleet.Decision{c.decide()}, &c.live)
	status.Style.Wide = true
	return status
}

func (c *cluster) explain(o *object.Object) *report.Explanation {
	return report.NewExplanation(c.decide(), o, &c.live)
}

func (c *cluster) plan(shards int) *report.Plan {
	settings := c.settings
	settings.Shards, settings.Preview = shards, true
	return report.NewPlan(fleet.Decide(now, &settings, &c.Snapshot, &fleet.Memory{}), nil)
}

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return report.PrintableJSON(string(text))
}

func TestStatusShowsBusyWorkersAndExitsWith3ForAReleaseWithNoController(t *testing.T) {
	c := newCluster(unkeyed, 1)
	app := c.put("tenant/app", "shard0", running("upgrade"))
	lab.ExpectEqual(t, "the rows", `[{"shard":"shard0","pool":"default","state":"Live","leaseAgeSeconds":1,"groups":1,"releases":1,"workers":4,"busy":1,"waiting":0},`+
		`{"shard":"main","state":"Ready","groups":0,"releases":0,"workers":4,"busy":0,"waiting":0}]`, encode(t, c.status().Shards))
	lab.ExpectMentions(t, c.status().Text(), "[##--------] 1/4")
	lab.ExpectMentions(t, encode(t, c.status()), `"blocked":false`, `"withoutController":0`)
	lab.ExpectMentions(t, c.explain(app).Text(), "shard0 (Live)", `"upgrade"`)
	lab.ExpectEqual(t, "controlled", true, c.explain(app).Controlled)

	stray := c.put("tenant/stray", "elsewhere", idle)
	lab.ExpectMentions(t, encode(t, c.status()), `"withoutController":1`)
	lab.ExpectMentions(t, c.status().Text(), `nothing watches the key "elsewhere"`, "fix: ")
	lab.ExpectMentions(t, encode(t, c.explain(stray)), `"controlled":false`)
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	const hostile = "\x1b]0;title\a\u009b2J\u202e\r\nerror: forged"
	c, failed := newCluster(unkeyed, 1), idle
	failed.Ready, failed.ReadyReason = "False", hostile
	app, other := c.put("tenant/app", "shard0", running(hostile)), c.put("tenant/other", "shard0", failed)
	c.Namespaces["tenant"] = snapshot.Namespace{Pin: hostile}
	for name, text := range map[string]string{
		"status": c.status().Text(), "plan": c.plan(0).Text(), "an action": c.explain(app).Text(), "a reason": c.explain(other).Text(),
		"status as JSON": encode(t, c.status()), "a reason as JSON": encode(t, c.explain(other)),
	} {
		if lab.ExpectMentions(t, text, "error: forged"); strings.ContainsAny(text, "\x1b\a\u009b\u202e\r") || strings.Contains(text, "\nerror: forged") {
			t.Errorf("%s prints %q", name, text)
		}
	}
	var decoded string
	if err := json.Unmarshal([]byte(encode(t, hostile)), &decoded); err != nil || decoded != hostile {
		t.Errorf("its JSON means %q: %v", decoded, err)
	}
}

func TestPlanNamesTheKeysThatThePatchWouldLeaveWithoutAController(t *testing.T) {
	c := newCluster("", 0)
	c.put("a/app", "team-a", idle)
	c.put("b/app", "tenants", idle)
	c.put("c/app", "shard7", idle)
	lab.ExpectMentions(t, c.plan(2).Text(), `nothing would: "team-a", "tenants"`+"\n", "--adopt-keys")
	lab.ExpectEqual(t, "blocked", true, c.plan(2).Blocked)
	c.settings.Policy.AdoptKeys = []string{"tenants"}
	lab.ExpectMentions(t, c.plan(2).Text(), `nothing would: "team-a"`+"\n")
	lab.ExpectEqual(t, "blocked", true, c.plan(2).Blocked)
}

func TestPlanShowsEachLoadAndWhatAMoveWaitsFor(t *testing.T) {
	c := newCluster(unkeyed, 2)
	c.put("a/app", "shard0", idle)
	c.put("b/app", "shard1", running("upgrade"))
	c.put("c/app", "", idle)
	plan := c.plan(1)
	lab.ExpectEqual(t, "loads", []report.Load{{Shard: "main", Before: 1}, {Shard: "shard0", Before: 1, After: 3}, {Shard: "shard1", Before: 1, Action: "delete"}}, plan.Loads)
	lab.ExpectEqual(t, "namespaces that leave the main controller", []string{"c"}, plan.LeavingMain)
	lab.ExpectMentions(t, encode(t, plan.Moves), `{"release":"c/app","from":"main","to":"shard0","reason":"place","proof":"lock"}`,
		`{"release":"b/app","from":"shard1","to":"shard0","reason":"shrink","waitsFor":"the running \"upgrade\" action to finish"}`)
}

func TestStatusSaysWhatStopsAnOperatorThatHasStoredNothing(t *testing.T) {
	c := newCluster("", 0)
	c.put("other/app", "blue", idle)
	lab.ExpectMentions(t, c.status().Text(), "kubectl -n flux-system patch deployment helm-controller", `nothing would: "blue"`)
	lab.ExpectMentions(t, encode(t, c.status()), `"blocked":true`)
}

func TestAdviceOnAReleaseWithNoControllerAllowsForPinsAndAPause(t *testing.T) {
	c := newCluster(unkeyed, 0)
	advises := func(o *object.Object, fix string) {
		t.Helper()
		lab.ExpectMentions(t, c.explain(o).Text(), fix)
		lab.ExpectEqual(t, "controlled", false, c.explain(o).Controlled)
	}
	pinned, loose := c.put("git/app", "shard5", idle), c.put("tenant/app", "shard5", idle)
	pinned.DeclaredBy = "kustomize-controller"
	advises(pinned, "a pin never moves")
	advises(loose, "moved by a running operator")
	c.Record = snapshot.Record{Version: "1", Entries: map[string]string{snapshot.PausedEntry: "true"}}
	advises(loose, "nothing moves until you run flux-sharder resume")
	c.settings.Policy.AdoptKeys = []string{"tenants"}
	advises(c.put("tenant/new", "tenants", idle), "moved by a running operator")
}

func TestBarShowsAnyPartAndIsFilledOnlyByAll(t *testing.T) {
	lab.ExpectEqual(t, "bars", []string{"[----]", "[----]", "[#---]", "[###-]", "[####]", "[####]"},
		[]string{report.Bar(0, 0, 4), report.Bar(0, 99, 4), report.Bar(1, 99, 4), report.Bar(98, 99, 4), report.Bar(99, 99, 4), report.Bar(5, 4, 4)})
}

var unclear = object.Status{Activity: object.Waiting, State: "Waiting", Ready: "False", HasHistory: true, Observed: true}

// withPods gives each shard the pod that its Lease names.
func (c *cluster) withPods() *cluster {
	for i, d := range c.Deployments[1:] {
		c.Leases[i].Spec.HolderIdentity = new(d.Name + "_1")
		c.Pods = append(c.Pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: d.Name, UID: "pod-" + d.UID}, Spec: d.Spec.Template.Spec, Status: corev1.PodStatus{PodIP: "127.0.0.1"},
		})
	}
	return c
}

func TestExplainAndPlanNameTheProofOfAMove(t *testing.T) {
	c := newCluster(unkeyed, 2).withPods()
	c.settings.Shards = 1
	for proof, o := range map[string]*object.Object{
		"lock": c.put("a/app", "shard1", idle), "answer": c.put("b/app", "shard1", unclear), "absence": c.put("c/app", "shard7", unclear),
	} {
		lab.ExpectEqual(t, "the proof", proof, c.explain(o).Move.Proof)
		lab.ExpectMentions(t, strings.Join(strings.Fields(c.explain(o).Text()), " "), "Proof: "+proof)
		lab.ExpectMentions(t, encode(t, c.plan(1).Moves), `"proof":"`+proof+`"`)
	}
}

func TestShardThatCannotBeAskedShowsWithTheFix(t *testing.T) {
	c := newCluster(unkeyed, 2).withPods()
	c.settings.Shards, c.Record.Entries[snapshot.MemoryEntry] = 1, `{"unasked":{"shard1":"connection refused"}}`
	lab.ExpectMentions(t, c.status().Text(), "shard1 cannot be asked", "connection refused", "--metrics-addr", "NetworkPolicies")
	move := c.explain(c.put("a/app", "shard1", unclear)).Move
	lab.ExpectMentions(t, move.WaitsFor, "cannot be asked: connection refused")
	lab.ExpectEqual(t, "the proof", "", move.Proof)
}

func TestReleaseThatIsStrandedInTransitHasNoControllerAndAFix(t *testing.T) {
	for age, stranded := range map[int64]bool{5: false, 106: true} {
		c := newCluster(unkeyed, 1)
		o := c.put("a/app", "shard0", unclear)
		o.InTransit, o.KeyWritten = true, now.Unix()-age
		lab.ExpectEqual(t, "controlled", !stranded, c.explain(o).Controlled)
		lab.ExpectMentions(t, c.explain(o).Text(), "InTransit", `"handover-from-shard0"`)
		lab.ExpectEqual(t, "counted", stranded, strings.Contains(encode(t, c.status()), `"withoutController":1`))
		lab.ExpectEqual(t, "advised", stranded, strings.Contains(c.status().Text(), "run flux-sharder drain"))
	}
}
