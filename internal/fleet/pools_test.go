package fleet_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

var widgets = &clone.Program{
	Say:   events.Words{Program: "widget-controller", Kind: "Widget", Resource: "widgets", Short: "wd", Object: "widget", Artifact: "blueprint", Inputs: "parts"},
	Lease: "widget-lock", Service: "widget-depot",
}

// pools are the Deciders of the default pool and of "data-", each with its own objects.
type pools struct{ plain, data *cluster }

// newPools returns two settled pools of two shards, cloned from a pod that runs all of Flux.
func newPools(t *testing.T, adopt bool) pools {
	main := withDefaultTimings(fixture.FluxAIO("flux-system"))
	fixture.SetFlag(main, "watch-label-selector", "!"+object.KeyLabel)
	text, _ := json.Marshal(main)
	main = &appsv1.Deployment{}
	if err := json.Unmarshal([]byte(strings.ReplaceAll(string(text), "helm", "widget")), main); err != nil {
		t.Fatal(err)
	}
	in := newInstall()
	join := func(pool object.Pool) *cluster {
		c := in.join(t, fleet.Settings{Shards: 2, Settings: inventory.Settings{
			Program: widgets, Clone: clone.Options{Pool: pool}, Pools: object.Pools{"data-"}, AdoptShards: adopt,
		}})
		c.put(string(pool)+"a", "", atRest)
		c.put(string(pool)+"b", "", atRest)
		return c
	}
	p := pools{join(object.DefaultPool), join("data-")}
	p.plain.write(main)
	p.run(20 * time.Second)
	return p
}

func (p pools) run(period time.Duration) {
	for range period / time.Second {
		p.plain.run(time.Second)
		p.data.run(time.Second)
	}
}

func (c *cluster) wantWritten(want ...string) {
	c.Helper()
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(c.written))); diff != "" {
		c.Errorf("written by pool %q (-want +got):\n%s", c.settings.Clone.Pool, diff)
	}
	clear(c.written)
}

func TestNamesKeysAndLeasesFollowTheProgramAndThePool(t *testing.T) {
	p := newPools(t, false)
	p.plain.wantWritten("widget-controller-shard0", "widget-controller-shard1", "widget-depot")
	p.data.wantWritten("data-widget-depot", "widget-controller-data-shard0", "widget-controller-data-shard1")
	for c, prefix := range map[*cluster]string{p.plain: "", p.data: "data-"} {
		for name, key := range map[string]string{prefix + "a": prefix + "shard0", prefix + "b": prefix + "shard1"} {
			c.wantKey(name, key)
			sh, selector := c.last.States.Shard(key), "sharding.fluxcd.io/key="+key
			if lease := fmt.Sprintf("widget-lock-%.4x", sha256.Sum256([]byte(selector))); sh.LeaseName != lease || !sh.Health.Alive {
				t.Errorf("%s is %s by the Lease %s, want Live by %s", key, sh.State, sh.LeaseName, lease)
			}
			if args := sh.Deployment.Spec.Template.Spec.Containers[0].Args; !slices.Contains(args, "--watch-label-selector="+selector) {
				t.Errorf("%s has the arguments %q", key, args)
			}
		}
	}
}

func TestEventsSpeakOfTheProgramAndNeverOfHelm(t *testing.T) {
	p := newPools(t, false)
	c := p.data
	c.put("data-a", "data-shard0", upgrading)
	c.silent["data-shard0"] = true
	p.run(time.Minute)
	c.wantKey("data-a", "data-shard1")
	c.put("data-a", "data-shard1", atRest)
	c.silent["data-shard0"] = false
	p.run(2 * time.Minute)
	c.edit(c.deployments[0].Name, func(d *appsv1.Deployment) { d.Spec.Template.Spec.PriorityClassName += "-changed" })
	p.run(2 * time.Minute)
	c.saturate("noisy", "data-shard0")
	c.saturate("loud", "data-shard1")
	p.run(10 * time.Second)
	c.edit(c.deployments[0].Name, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
	p.run(time.Second)
	c.deleteMain()
	c.settings.Namespace = "elsewhere"
	c.restart()
	c.run(time.Second)

	var all strings.Builder
	for text := range c.said {
		fmt.Fprintln(&all, text.Message, text.Fix)
	}
	if word := regexp.MustCompile(`(?i).*(helm|release|chart|[{}]|%!).*`).FindString(all.String()); word != "" {
		t.Errorf("an event says: %s", word)
	}
	for _, want := range []string{
		"created data-shard1 from", "data-shard0 has shown no sign of life for 45s: its widgets move away",
		"app.kubernetes.io/name=widget-controller-data-shard0", "this widget's parts", "the new pod of data-shard1",
		"flux get widgets", "no widget moves", "runs the main widget-controller",
	} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("no event says %q:\n%s", want, &all)
		}
	}
}

func TestPoolNeitherTouchesNorAdoptsTheShardsOfAnother(t *testing.T) {
	for _, adopt := range []bool{false, true} {
		for _, leaving := range []object.Pool{object.DefaultPool, "data-"} {
			t.Run(fmt.Sprintf("adopt=%t, %sshards leave", adopt, leaving), func(t *testing.T) {
				p := newPools(t, adopt)
				p.plain.wantWritten("widget-controller-shard0", "widget-controller-shard1", "widget-depot")
				p.data.wantWritten("data-widget-depot", "widget-controller-data-shard0", "widget-controller-data-shard1")
				goes, stays := p.plain, p.data
				if leaving != object.DefaultPool {
					goes, stays = stays, goes
				}

				// Without our marks the other pool's shard looks made by hand.
				theirs := widgets.ShardName(stays.settings.Clone.Pool.Key(1))
				before := stays.deployments[stays.index(theirs)].DeepCopy()
				stays.edit(theirs, func(d *appsv1.Deployment) { d.Labels, d.Annotations = nil, nil })
				goes.run(time.Minute)
				goes.wantWritten()
				stays.write(before)
				stays.now = goes.now

				goes.settings.Shards = 0
				goes.restart()
				p.run(time.Minute)
				want := []string{widgets.ServiceName(leaving)}
				for _, key := range []string{leaving.Key(0), leaving.Key(1)} {
					want = append(want, widgets.ShardName(key), widgets.LeaseName(object.Selector(key)))
				}
				slices.Sort(want)
				goes.wantWritten(want...)
				stays.wantWritten()
				if shards := stays.last.States; len(shards.Shards) != 2 || shards.Count(shardstate.Open) != 2 || len(goes.last.States.Shards) > 0 {
					t.Errorf("%d of %d shards of the pool that stays are open, and the other has %d", shards.Count(shardstate.Open), len(shards.Shards), len(goes.last.States.Shards))
				}
			})
		}
	}
}
