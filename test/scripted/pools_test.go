package scripted

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

var widgets = &clone.Program{
	Say:   events.Words{Program: "widget-controller", Kind: "Widget", Resource: "widgets", Short: "wd", Object: "widget", Artifact: "blueprint", Inputs: "parts"},
	Lease: "widget-lock", Service: "widget-depot",
}

// withPool adds a pool that takes the namespaces whose label lane is its name.
func withPool(s fleet.Settings, name string, p fleet.Pool) fleet.Settings {
	p.Clone.Pool = object.NamedPool(name)
	s.Named, s.Pools = append(s.Named, p), append(s.Pools, p.Clone.Pool)
	s.Policy.Rules = append(s.Policy.Rules, placement.Rule{Pool: p.Clone.Pool, Namespaces: labels.SelectorFromSet(labels.Set{"lane": name})})
	return s
}

// newWidgets returns the default pool and data, settled with two shards each that are cloned from a pod that runs all of Flux.
func newWidgets(t *testing.T, adopt bool) *cluster {
	main := fixture.FluxAIO(namespace)
	fixture.SetFlag(main, "watch-label-selector", "!"+object.KeyLabel)
	text, _ := json.Marshal(main)
	main = &appsv1.Deployment{}
	if err := json.Unmarshal([]byte(strings.ReplaceAll(string(text), "helm", "widget")), main); err != nil {
		t.Fatal(err)
	}
	settings := fleet.Settings{Shards: 2, Settings: inventory.Settings{Program: widgets, AdoptShards: adopt}}
	return settled(t, withPool(settings, "data", fleet.Pool{Shards: 2}), main, "a", "b", "data-a", "data-b")
}

func TestServiceOfARemovedPoolThatNeverGotAShardIsDeleted(t *testing.T) {
	c := newWidgets(t, false)
	clear(c.changed)
	ours := c.Services.List()[0].DeepCopy()
	ours.Name = "removed-widget-depot"
	foreign := ours.DeepCopy()
	foreign.Name, foreign.Labels = "foreign-widget-depot", nil
	c.Services.Store(ours)
	c.Services.Store(foreign)

	c.run(20 * time.Second)

	c.wantChanged("removed-widget-depot")
}

func TestNamesKeysAndLeasesFollowTheProgramAndThePool(t *testing.T) {
	c := newWidgets(t, false)
	c.wantChanged("data-widget-depot", "widget-controller-data-shard0", "widget-controller-data-shard1", "widget-controller-shard0", "widget-controller-shard1", "widget-depot")
	for _, prefix := range []string{"", "data-"} {
		for name, key := range map[string]string{prefix + "a": prefix + "shard0", prefix + "b": prefix + "shard1"} {
			c.wantKey(name, key)
			sh, selector := c.last.Inventory.Shard(key), "sharding.fluxcd.io/key="+key
			if lease := fmt.Sprintf("widget-lock-%.4x", sha256.Sum256([]byte(selector))); sh.LeaseName != lease || !sh.Health.Alive {
				t.Errorf("%s is %s by the Lease %s, want Live by %s", key, sh.Reason, sh.LeaseName, lease)
			}
			if args := sh.Deployment.Spec.Template.Spec.Containers[0].Args; !slices.Contains(args, "--watch-label-selector="+selector) {
				t.Errorf("%s has the arguments %q", key, args)
			}
		}
	}
}

func TestEventsSpeakOfTheProgramAndNeverOfHelm(t *testing.T) {
	c := newWidgets(t, false)
	c.put("data-a", "data-shard0", upgrading)
	c.down["data-shard0"] = true
	c.run(time.Minute)
	c.wantKey("data-a", "data-shard1")
	c.put("data-a", "data-shard1", idle)
	c.down["data-shard0"] = false
	c.run(2 * time.Minute)
	c.edit(c.main, func(d *appsv1.Deployment) { d.Spec.Template.Spec.PriorityClassName += "-changed" })
	c.run(2 * time.Minute)
	c.saturate("data-noisy", "data-shard0")
	c.saturate("data-loud", "data-shard1")
	c.run(10 * time.Second)
	c.edit(c.main, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
	c.run(time.Second)
	c.Deployments.Delete(c.main)
	c.settings.Namespace = "elsewhere"
	said := c.events
	c.start()
	c.run(time.Second)

	var all strings.Builder
	for _, text := range append(said, c.events...) {
		fmt.Fprintln(&all, text.Message, text.Fix)
	}
	if word := regexp.MustCompile(`(?i).*(helm|release|chart|[{}]|%!).*`).FindString(all.String()); word != "" {
		t.Errorf("an event says: %s", word)
	}
	for _, want := range []string{
		"created data-shard1 from", "data-shard0 has shown no sign of life for 45s: its widgets move away",
		"deployment/widget-controller-data-shard0", "this widget's parts", "the new pod of data-shard1",
		"no widget moves", "runs the main widget-controller",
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
				c, stays := newWidgets(t, adopt), object.Pool("data-")
				clear(c.changed)
				if leaving == stays {
					stays, c.settings.Named[0].Shards = object.DefaultPool, 0
				} else {
					c.settings.Shards = 0
				}
				c.start()
				c.run(time.Minute)
				want := []string{widgets.ServiceName(leaving)}
				for _, key := range []string{leaving.Key(0), leaving.Key(1)} {
					want = append(want, widgets.ShardName(key), widgets.LeaseName(object.Selector(key)))
				}
				slices.Sort(want)
				c.wantChanged(want...)
				if pool := c.last.Inventory.Pool(stays); len(c.last.Inventory.Shards) != 2 || pool.Name != stays || pool.Live() != 2 {
					t.Errorf("%d shards of the pool that stays take work, of %d in all", pool.Live(), len(c.last.Inventory.Shards))
				}

				// Without our marks a shard looks made by hand. Only its own pool may adopt it, and none retires it.
				theirs := widgets.ShardName(stays.Key(1))
				c.edit(theirs, func(d *appsv1.Deployment) { d.Labels, d.Annotations = nil, nil })
				c.run(time.Minute)
				c.wantChanged(map[bool][]string{true: {theirs}}[adopt]...)
				c.wantKey(string(stays)+"b", stays.Key(1))
			})
		}
	}
}
